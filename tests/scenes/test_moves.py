"""Motion and the move in people's words, against closed forms."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from idadv.config import load_config
from idadv.errors import IdadvError
from idadv.scenes.distribution import Distribution
from idadv.scenes.limits import Limit
from idadv.scenes.mesh import Mesh
from idadv.scenes.moves import CAMERA_MOVES, Motion, Pose, camera_move, landmarks_of, light_move, on_screen

SQUARE = Mesh(0.3 * np.array([[-1.0, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0]]), np.array([[0, 1, 2], [0, 2, 3]]))
MEAN_RADIUS = (np.sqrt(2) + np.arcsinh(1)) / 6 / np.sqrt(2)  # of a square's points, over its diagonal
PAPER = Distribution.of(load_config("paper"))


def camera(position=(0, 0, 2), look_at=(0, 0, 0), up=(0, 1, 0), fov=90):
    return np.array([*position, *look_at, *up, fov], float)


@pytest.mark.parametrize(
    ("moved", "motion", "move"),
    [
        (camera((0.06, 0, 2), (0.06, 0, 0)), 10 / np.sqrt(2), {"shift_pixels": 1.5}),
        (camera((0, 0, 1.6)), 25 * MEAN_RADIUS, {"zoom_percent": 25, "orbit_degrees": 0}),
        (camera(fov=2 * np.degrees(np.arctan(0.8))), 25 * MEAN_RADIUS, {"zoom_percent": 25}),
        (camera(up=(np.sqrt(3), 1, 0)), 100 * MEAN_RADIUS, {"roll_degrees": 60, "shift_pixels": 0}),
        (camera(look_at=(0, 0, 1), up=(0, 3, 1)), 0, {"roll_degrees": 0}),  # other numbers for the same camera
    ],
)
def test_moves_of_a_square(moved, motion, move):
    assert Motion(SQUARE, camera())(moved[None])[0] == pytest.approx(motion, rel=0.01, abs=1e-9)
    assert camera_move(camera(), moved, 100) == pytest.approx(camera_move(camera(), moved, 100) | move, rel=1e-3)


def test_landmarks_follow_area_and_not_the_number_of_faces():
    slivers = np.array([[[5, 0, 0], [5, 1e-3, 0], [5, 0, 1e-3]]] * 50).reshape(-1, 3)
    mesh = Mesh(np.vstack([SQUARE.vertices, slivers]), np.vstack([SQUARE.faces, 4 + np.arange(150).reshape(-1, 3)]))
    points = landmarks_of(mesh).points
    assert np.abs(points).max() <= 0.3
    np.testing.assert_allclose(points.var(axis=0), [0.03, 0.03, 0], atol=0.002)


@given(st.integers(0, 10**6))
def test_each_move_changes_its_own_thing_and_all_together_give_the_other_camera(draw):
    one, other = PAPER.sample(0, "seen", draw, draw + 2).camera
    start, end = Pose.of(one), Pose.of(other)
    whole = start.towards(end, CAMERA_MOVES).camera
    np.testing.assert_allclose(*on_screen(np.stack([whole, other]), SQUARE.vertices), atol=1e-5)
    full = camera_move(one, other, 1)
    for name, key in (("orbit", "orbit_degrees"), ("roll", "roll_degrees")):
        alone = camera_move(one, start.towards(end, [name]).camera, 1)
        assert alone == pytest.approx(dict.fromkeys(full, 0) | {key: full[key]}, abs=1e-4)


def test_a_lights_move_is_in_degrees_and_stops():
    start = np.array([[0, 0, 4, 0, 0, 0, 1, 1, 0.2, 0.2, 0.2]] * 2)
    moved = np.array([[4, 0, 0, 0, 0, 0, 1, 1, 0.4, 0.4, 0.4], [0, 0, 4, 0, 0, 0, 1, 1, 0.05, 0.05, 0.05]])
    assert light_move(start, moved) == pytest.approx({"light_degrees": 90, "light_stops": -2})


@pytest.mark.parametrize(("text", "limit"), [("2%", "2%"), (" .50 % ", "0.5%"), ("5 Degrees", "5deg"), ("5°", "5deg")])
def test_a_limit_is_read_as_people_write_it(text, limit):
    assert str(Limit.parse(text)) == limit


@pytest.mark.parametrize("text", ["2", 0.02, "0%", "-1%", "2,5%", "3px", "nan%", ""])
def test_an_unclear_limit_is_refused(text):
    with pytest.raises(IdadvError, match="such as 2%"):
        Limit.parse(text)
