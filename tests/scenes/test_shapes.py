import hashlib
import random
from functools import cache

import numpy as np
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from idadv.scenes.mesh import Mesh, prepare
from idadv.scenes.shapes import SHAPE_CLASSES, SHAPES_PER_CLASS, SHAPES_VERSION, build_shape
from idadv.scenes.shapes.solids import box, cushion, extrusion, hoop, snapped, tube, turned

# Stored models and runs replay on these shapes: add a line for a new version, and never edit one.
DIGESTS = {1: "4b13089bc5a4c38ddfab4048089ae8b60eb9e268fe853ce52a5b6e1e4ce0d883"}

each_class = pytest.mark.parametrize("name", SHAPE_CLASSES)


@cache
def shapes(name):
    return [build_shape(name, index) for index in range(SHAPES_PER_CLASS)]


def stretched_occupancy(mesh, cells=12):
    """The cells that the surface touches, once each axis is stretched to fill a unit box."""
    rng = np.random.default_rng(0)
    unit = Mesh((mesh.vertices - mesh.vertices.min(axis=0)) / np.ptp(mesh.vertices, axis=0), mesh.faces)
    area = np.linalg.norm(unit.area_vectors, axis=1).cumsum()
    corners = unit.vertices[unit.faces[np.searchsorted(area, np.linspace(0, area[-1], 8000, endpoint=False))]]
    points = np.einsum("nk,nkd->nd", rng.dirichlet([1, 1, 1], len(corners)), corners)
    grid = np.zeros((cells,) * 3, np.float32)
    grid[tuple(np.clip(points * cells, 0, cells - 1).astype(int).T)] = 1
    return grid.ravel()


def test_labels_keep_their_order():
    assert " ".join(SHAPE_CLASSES) == "airplane bed car chair guitar knife motorcycle piano pistol sofa table"
    assert SHAPES_PER_CLASS == 50


def test_geometry_is_pinned():
    digests = "".join(mesh.digest for name in SHAPE_CLASSES for mesh in shapes(name))
    assert hashlib.sha256(digests.encode()).hexdigest() == DIGESTS[SHAPES_VERSION]


@each_class
def test_another_platforms_sines_give_the_same_shapes(name, monkeypatch):
    expected = [mesh.digest for mesh in shapes(name)]
    sin, cos = np.sin, np.cos
    # Dozens of times the last-bit disagreements between maths libraries.
    monkeypatch.setattr(np, "sin", lambda angle: sin(angle) + 1e-14)
    monkeypatch.setattr(np, "cos", lambda angle: cos(angle) - 1e-14)
    assert [build_shape(name, index).digest for index in range(SHAPES_PER_CLASS)] == expected


def test_a_shape_ignores_global_state_and_earlier_calls():
    expected, state = shapes("chair")[7].digest, random.getstate()
    build_shape("chair", 7).vertices[:] = 0
    assert build_shape("chair", np.int64(7)).digest == expected
    assert random.getstate() == state


@each_class
def test_shapes_are_light_and_sound(name):
    for mesh in shapes(name):
        assert np.isfinite(mesh.vertices).all()
        assert 40 <= len(mesh.faces) <= 2500
        assert np.linalg.norm(mesh.area_vectors, axis=1).min() > 1e-9
        ready = prepare(mesh)
        assert len(ready.faces) > 0.9 * len(mesh.faces)
        assert np.ptp(ready.vertices, axis=0).min() > 0.04


@each_class
def test_no_part_floats(name):
    allowed = 2 if name == "piano" else 1  # the bench
    for index, mesh in enumerate(shapes(name)):
        edges = mesh.faces.ravel(), np.roll(mesh.faces, 1, axis=1).ravel()
        _, part = connected_components(coo_array((np.ones(mesh.faces.size), edges), (len(mesh.vertices),) * 2))
        solids = [mesh.vertices[part == label] for label in np.unique(part[mesh.faces])]
        low, high = np.array([(solid.min(axis=0), solid.max(axis=0)) for solid in solids]).transpose(1, 0, 2)
        touching = (low[:, None] <= high + 1e-3).all(axis=2)
        assert connected_components(touching & touching.T)[0] <= allowed, index


@each_class
def test_a_class_has_many_topologies(name):
    assert len({mesh.faces.tobytes() for mesh in shapes(name)}) >= 35


@each_class
def test_shapes_are_not_rescaled_copies(name):
    grids = np.array([stretched_occupancy(mesh) for mesh in shapes(name)])
    shared, sizes = grids @ grids.T, grids.sum(axis=1)
    overlap = (shared / (sizes[:, None] + sizes - shared))[np.triu_indices(len(grids), 1)]
    assert overlap.max() < 0.97
    assert np.median(overlap) < 0.7


@pytest.mark.parametrize(
    ("name", "index", "remedy"), [("boat", 0, "airplane, bed"), ("car", 50, "0 to 49"), ("car", -1, "0 to 49")]
)
def test_an_unknown_shape_is_refused_with_the_choices(name, index, remedy):
    with pytest.raises(ValueError, match=remedy):
        build_shape(name, index)


@pytest.mark.parametrize("direction", [1, -1])
def test_a_concave_extrusion_has_its_true_area(direction):
    ell = [(0, 0), (1, 0), (2, 0), (2, 1), (1, 1), (1, 2), (0, 2)][::direction]
    area = np.linalg.norm(extrusion(ell, "z", (0, 0.5)).area_vectors, axis=1).sum()
    assert area == pytest.approx(2 * 3 + 8 * 0.5)


@pytest.mark.parametrize(
    "solid",
    [
        box((0, 1), (0, 2), (0, 3)),
        cushion((0, 1), (0, 2), (0, 3)),
        turned(hoop(1, 2, "x", 0.3), "y", 30),
        tube([(0, 0, 0), (1, 0, 0), (1, 1, 1)], 0.1),
    ],
    ids=["box", "cushion", "hoop", "tube"],
)
def test_solids_are_closed(solid):
    faces = prepare(snapped(solid)).faces
    _, uses = np.unique(faces[:, [0, 1, 1, 2, 0, 2]].reshape(-1, 2), axis=0, return_counts=True)
    assert (uses == 2).all()
