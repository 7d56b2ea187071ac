"""A second object for a scene: a mesh in coloured parts."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from idadv.scenes.mesh import Mesh
from idadv.scenes.shapes.solids import join

Colour = tuple[float, float, float]  # linear albedo
Part = tuple[Colour, Mesh]

BODY = 0  # the part that takes a placement's colour


@dataclass(frozen=True, eq=False)
class Prop:
    """It fills a ball of diameter 1 about the origin. Y is up, and +Z is the side that it shows to the camera."""

    name: str
    mesh: Mesh
    parts: np.ndarray  # (F,) each face's row of `palette`
    palette: np.ndarray  # (P, 3)

    @property
    def colour(self) -> np.ndarray:
        """The body's own."""
        return np.asarray(self.palette[BODY])

    @cached_property
    def digest(self) -> str:
        """SHA-256 of the geometry and the colours."""
        colours = self.parts.astype("<u4").tobytes() + self.palette.astype("<f4").tobytes()
        return hashlib.sha256(self.mesh.digest.encode() + colours).hexdigest()


def assemble(name: str, parts: Sequence[Part]) -> Prop:
    """Centre and scale the parts together. The first is the body."""
    colours, meshes = zip(*parts, strict=True)
    whole = join(*meshes)
    points = whole.vertices - (whole.vertices.min(axis=0) + whole.vertices.max(axis=0)) / 2
    points = (points / (2 * np.linalg.norm(points, axis=1).max())).astype(np.float32)
    has_area = Mesh(points, whole.faces).area_vectors.any(axis=1)
    part_of_face = np.repeat(np.arange(len(meshes)), [len(mesh.faces) for mesh in meshes])
    mesh = Mesh(points, whole.faces[has_area].astype(np.uint32))
    return Prop(name, mesh, part_of_face[has_area], np.array(colours, np.float32))
