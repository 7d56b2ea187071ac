"""A triangle mesh, and its preparation for a scene."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np


@dataclass(frozen=True, eq=False)
class Mesh:
    """Geometry only: `vertices` (V, 3) floats and `faces` (F, 3) indices into them."""

    vertices: np.ndarray
    faces: np.ndarray

    @cached_property
    def digest(self) -> str:
        """SHA-256 of the geometry as it is rendered."""
        return hashlib.sha256(self.vertices.astype("<f4").tobytes() + self.faces.astype("<u4").tobytes()).hexdigest()

    @property
    def area_vectors(self) -> np.ndarray:
        """Each face's normal, as long as the face's area."""
        a, b, c = np.asarray(self.vertices, np.float64)[self.faces.T]
        return np.asarray(np.cross(b - a, c - a) / 2)


def prepare(mesh: Mesh, up: Literal["y", "z"] = "y") -> Mesh:
    """Turn Y up, centre, scale to a bounding-box diagonal of 1, weld, and drop doubled and zero-area faces."""
    corners = np.asarray(mesh.vertices, np.float64)[mesh.faces[mesh.area_vectors.any(axis=1)]].reshape(-1, 3)
    if up == "z":
        corners = corners[:, [0, 2, 1]] * [1, 1, -1]
    low, high = corners.min(axis=0), corners.max(axis=0)
    corners = ((corners - (low + high) / 2) / np.linalg.norm(high - low)).astype(np.float32) + 0.0  # no -0.0
    vertices, index = np.unique(corners, axis=0, return_inverse=True)
    # Shading is two-sided, so winding carries nothing, and sorting makes opposite twins equal.
    faces = np.unique(np.sort(index.reshape(-1, 3), axis=1), axis=0).astype(np.uint32)
    return Mesh(vertices, faces[Mesh(vertices, faces).area_vectors.any(axis=1)])
