import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from idadv.scenes.mesh import Mesh, prepare


def test_it_centres_scales_welds_and_drops_twins_and_slivers():
    vertices = np.array([[1, 1, 1], [4, 1, 1], [1, 5, 1], [1, 1, 1], [99, 99, 99]], float)
    mesh = prepare(Mesh(vertices, np.array([[0, 1, 2], [2, 1, 3], [0, 3, 4]])))
    np.testing.assert_allclose(mesh.vertices, [[-0.3, -0.4, 0], [-0.3, 0.4, 0], [0.3, -0.4, 0]])
    assert mesh.faces.tolist() == [[0, 1, 2]]
    assert (mesh.vertices.dtype, mesh.faces.dtype) == (np.float32, np.uint32)


def test_z_up_is_a_rotation_and_not_a_mirror():
    faces = np.array([[0, 1, 2]])
    z_up, y_up = np.diag([1.0, 2, 3]), np.array([[1.0, 0, 0], [0, 0, -2], [0, 3, 0]])
    assert prepare(Mesh(z_up, faces), "z").digest == prepare(Mesh(y_up, faces)).digest


def test_a_mesh_with_no_area_has_no_faces():
    assert prepare(Mesh(np.ones((3, 3)), np.array([[0, 1, 2]]))).faces.shape == (0, 3)


@settings(derandomize=True, database=None, deadline=None, max_examples=40)
@given(st.integers(0, 2**32))
def test_order_winding_sharing_and_units_change_nothing(seed):
    rng = np.random.default_rng(seed)
    vertices, faces = rng.integers(-2, 3, (30, 3)).astype(float), rng.integers(0, 30, (40, 3))
    soup = vertices[rng.permuted(rng.permutation(faces), axis=1)].reshape(-1, 3) * 4 + 7
    assert prepare(Mesh(soup, np.arange(120).reshape(-1, 3))).digest == prepare(Mesh(vertices, faces)).digest
