"""Props, and where they are placed."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import write_box

from idadv.config import load_config
from idadv.errors import IdadvError
from idadv.scenes.distribution import Distribution
from idadv.scenes.parameters import FOV, POSITION, camera_axes
from idadv.scenes.props import PROPS, build_prop, read_prop
from idadv.scenes.props.placement import Placements, place, sample_placements

DISTRIBUTIONS = {name: Distribution(load_config(name).camera, load_config(name).lights) for name in ("quick", "paper")}
APPLE = build_prop("apple")


@pytest.mark.parametrize("name", PROPS)
def test_variants_differ_repeat_and_fill_the_ball(name):
    variants = [build_prop(name, variant) for variant in range(6)]
    assert len({prop.digest for prop in variants}) == 6
    assert build_prop.__wrapped__(name, 3).digest == variants[3].digest
    for prop in variants:
        assert np.linalg.norm(prop.mesh.vertices, axis=1).max() == pytest.approx(0.5)
        assert prop.mesh.area_vectors.any(axis=1).all()
        assert np.unique(prop.parts).tolist() == list(range(len(prop.palette)))
        assert 0 <= prop.palette.min() <= prop.palette.max() <= 1


def test_a_users_mesh_keeps_its_proportions(tmp_path):
    write_box(tmp_path / "My Brick.OBJ", (2, 3, 6))
    prop = read_prop(tmp_path / "My Brick.OBJ", (0.1, 0.2, 0.3), up="z")
    assert prop.name == "My Brick"
    np.testing.assert_allclose(np.ptp(prop.mesh.vertices, axis=0), np.array([2, 6, 3]) / 7, 1e-6)
    np.testing.assert_allclose(prop.colour, (0.1, 0.2, 0.3))


def test_bad_props_are_refused_by_cause(tmp_path):
    (tmp_path / "empty.obj").touch()
    (tmp_path / "mug.blend").touch()
    for make, expected in (
        (lambda: build_prop("doughnut"), "nearest is 'donut'"),
        (lambda: build_prop("fork", -1), "0 or more"),
        (lambda: read_prop(tmp_path / "none.obj"), "no such file"),
        (lambda: read_prop(tmp_path), "one mesh file"),
        (lambda: read_prop(tmp_path / "mug.blend"), r"use \.glb"),
        (lambda: read_prop(tmp_path / "empty.obj"), "empty file"),
        (lambda: read_prop(tmp_path / "empty.obj", (255, 0, 0)), "from 0 to 1"),
    ):
        with pytest.raises(IdadvError, match=expected):
            make()


@given(st.sampled_from(list(DISTRIBUTIONS)), st.integers(0, 99), st.lists(st.floats(0, 1), min_size=6, max_size=6))
def test_any_pose_is_in_the_frame_and_neither_touches_nor_hides_behind_the_object(preset, seed, pose):
    scenes = DISTRIBUTIONS[preset].sample(seed, "train", 0, 50)
    placements = place(scenes, np.tile(pose, (50, 1)), np.ones((50, 3)))
    eye, radius = scenes.camera[:, POSITION], placements.scale / 2
    x, y, depth = (((placements.position - eye) * axis).sum(axis=1) for axis in camera_axes(scenes.camera))
    half_fov = np.radians(scenes.camera[:, FOV]) / 2
    to_nearest_side = depth * np.sin(half_fov) - np.maximum(abs(x), abs(y)) * np.cos(half_fov)
    assert (to_nearest_side >= radius * (1 - 1e-4)).all()
    assert (radius / (depth * np.tan(half_fov)) > 0.28).all()  # its diameter over the frame's side

    clear = np.linalg.norm(eye, axis=1) > 0.625
    assert (np.linalg.norm(placements.position, axis=1) >= radius + 0.5 - 1e-4)[clear].all()
    prop_tangent, object_tangent = x**2 + y**2 + depth**2 - radius**2, np.square(eye).sum(axis=1) - 0.25
    assert (prop_tangent <= object_tangent + 1e-3)[clear].all()


def test_the_middle_pose_faces_the_camera_upright():
    scenes = DISTRIBUTIONS["paper"].sample(0, "train", 0, 20)
    right, down, forward = camera_axes(scenes.camera)
    rotation = place(scenes, np.full((20, 6), 0.5), np.ones((20, 3))).rotation
    np.testing.assert_allclose(rotation, np.stack([right, -down, -forward], axis=2), atol=1e-6)


def test_a_sampled_placement_depends_on_its_scene_and_the_seed_alone():
    scenes = DISTRIBUTIONS["quick"].sample(0, "train", 0, 30)
    together = sample_placements(scenes, APPLE, 4)
    apart = sample_placements(scenes[[17, 3]], APPLE, 4)
    for name, values in vars(apart).items():
        np.testing.assert_array_equal(values, getattr(together, name)[[17, 3]])
    assert (sample_placements(scenes, APPLE, 5).position != together.position).all()
    assert len(sample_placements(scenes[:0], APPLE, 4)) == 0


@pytest.mark.parametrize(
    "wrong",
    [
        {"rotation": [2 * np.eye(3)]},
        {"rotation": [-np.eye(3)]},
        {"scale": [0]},
        {"scale": [1, 1]},
        {"colour": [[0, 0, 2]]},
        {"position": [[0, np.nan, 0]]},
    ],
)
def test_a_placement_that_cannot_be_rendered_is_refused(wrong):
    good = {"position": [[0, 0, 0]], "rotation": [np.eye(3)], "scale": [1], "colour": [[1, 1, 1]]}
    with pytest.raises(ValueError, match=next(iter(wrong))):
        Placements(**good | wrong)
