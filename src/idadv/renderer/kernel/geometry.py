"""What the kernel keeps of one mesh."""

from dataclasses import dataclass
from itertools import product
from typing import Any

import mitsuba as mi
import numpy as np

from idadv.renderer.kernel.arrays import Array, table
from idadv.renderer.variant import mitsuba_mesh
from idadv.scenes.mesh import Mesh

_HULL_TESTS = 1 << 21  # pairs of a face and a vertex


@dataclass(frozen=True)
class Geometry:
    scene: Any  # Mitsuba's, with no camera and no lights
    planes: Array  # for each face: unit normal, offset
    open_sides: Array  # for each face: 1 or -1 if nothing can shadow that side of it, else 0
    edge_ends: Array  # for each edge that can be on an outline: one end, 0, the other end, 0
    edge_planes: Array  # the planes of the two faces that meet there
    edge_count: int
    corners: np.ndarray  # (8, 3), of the bounding box


def build_geometry(mesh: Mesh) -> Geometry:
    vertices = mesh.vertices.astype(np.float32).astype(np.float64)
    planes = _planes(*vertices[mesh.faces.T])
    ends, edge_planes = _edges(mesh.faces.astype(np.int64), planes, len(vertices))
    return Geometry(
        scene=mi.load_dict({"type": "scene", "object": mitsuba_mesh(mesh)}, parallel=False),
        planes=table(planes),
        open_sides=table(_open_sides(mesh, vertices, planes)),
        edge_ends=table(np.pad(vertices, ((0, 0), (0, 1)))[ends]),
        edge_planes=table(edge_planes),
        edge_count=len(ends),
        corners=np.array(list(product(*zip(vertices.min(axis=0), vertices.max(axis=0), strict=True)))),
    )


def _planes(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> np.ndarray:
    normal = np.cross(b - a, c - a)
    normal /= np.maximum(np.linalg.norm(normal, axis=1, keepdims=True), 1e-300)
    return np.column_stack([normal, (normal * a).sum(axis=1)]).astype(np.float32)


def _open_sides(mesh: Mesh, vertices: np.ndarray, planes: np.ndarray) -> np.ndarray:
    """Faces of the convex hull have nothing in front of them. Only the largest faces are worth testing."""
    tested = np.argsort(-np.square(mesh.area_vectors).sum(axis=1), kind="stable")[: _HULL_TESTS // len(vertices)][:512]
    heights = np.einsum("fi,iv->fv", planes[tested, :3], vertices.T.astype(np.float32, order="C")) - planes[tested, 3:]
    sides = np.zeros(len(planes))
    sides[tested] = np.select([(heights < 1e-5).all(axis=1), (heights > -1e-5).all(axis=1)], [1, -1])
    return sides


def _edges(faces: np.ndarray, planes: np.ndarray, vertex_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each edge with two of its faces' planes, signed so that an eye on the same side of both sees an outline.

    A border edge gets its one face twice. Where three faces meet, any two of them err on the safe side.
    """
    tail, head = faces.ravel(), np.roll(faces, -1, axis=1).ravel()
    key = np.minimum(tail, head) * vertex_count + np.maximum(tail, head)
    order = np.argsort(key, kind="stable")
    begins = np.flatnonzero(np.diff(key[order], prepend=-1))
    pair = np.column_stack([order[begins], order[np.append(begins[1:], len(key)) - 1]])
    sides = planes[pair // 3] * np.where(tail < head, 1, -1).astype(np.float32)[pair][..., None]
    bends = np.abs(sides[:, 0] + sides[:, 1]).max(axis=1) > 1e-6
    return np.column_stack([tail, head])[pair[bends, 0]], sides[bends]
