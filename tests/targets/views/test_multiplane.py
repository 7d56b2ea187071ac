import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from idadv.targets.views.multiplane import Multiplane, Synthesis

SYNTHESES = [Synthesis(5), Synthesis(5).finer()]
SIDE = 32
PIXEL = 2 / SIDE  # the offset that moves the nearest plane by a pixel, at a field of view of 90 degrees


def noise(height=SIDE, width=SIDE, seed=0):
    return np.random.default_rng(seed).integers(256, size=(height, width, 3), dtype=np.uint8)


def view(photo, disparity, offset, synthesis=SYNTHESES[0]):
    return Multiplane.of(photo, disparity, synthesis, fov=90).views(np.array([offset]))[0].numpy()


@given(st.integers(1, 40), st.integers(1, 40), st.integers(2, 9), st.booleans(), st.integers(0, 99))
def test_a_zero_offset_returns_the_photo(height, width, planes, fine, seed):
    photo, disparity = noise(height, width, seed), np.random.default_rng(seed).random((height, width)) ** 4
    synthesis = Synthesis(planes).finer() if fine else Synthesis(planes)
    np.testing.assert_array_equal(view(photo, disparity, (0, 0, 0), synthesis), photo)


@pytest.mark.parametrize("synthesis", SYNTHESES)
def test_a_plane_moves_against_the_camera_in_proportion_to_its_disparity(synthesis):
    photo = noise(24, SIDE)
    moved = view(photo, np.full((24, SIDE), 0.5), (6 * PIXEL, 4 * PIXEL, 0), synthesis)
    np.testing.assert_array_equal(moved[2:, :-3], photo[:-2, 3:])  # three to the left, and two down


def test_moving_half_way_to_a_plane_doubles_its_size():
    ramp = np.broadcast_to(8 * np.arange(SIDE, dtype=np.uint8)[:, None], (SIDE, SIDE, 3))
    moved = view(ramp, np.ones((SIDE, SIDE)), (0, 0, 0.5))
    np.testing.assert_array_equal(moved[0, :, 0], 124 + 4 * (np.arange(SIDE) - 15.5))


@pytest.mark.parametrize("synthesis", SYNTHESES)
def test_a_near_thing_slides_over_a_far_one_and_leaves_no_trail(synthesis):
    photo, disparity = noise(), np.zeros((SIDE, SIDE))
    photo[..., 0] = 0  # only the near thing has any red
    photo[8:24, 16:19], disparity[8:24, 16:19] = (255, 0, 0), 1
    moved = view(photo, disparity, (10 * PIXEL, 0, 0), synthesis)
    red = np.zeros((SIDE, SIDE))
    red[8:24, 6:9] = 255
    np.testing.assert_array_equal(moved[..., 0], red)
    for seen_in_both in (slice(0, 5), slice(10, 15), slice(20, SIDE)):
        np.testing.assert_array_equal(moved[:, seen_in_both], photo[:, seen_in_both])
    assert np.abs(moved[10:22, 16:19, 1:].mean() - 127) < 30  # filled from around it


@given(st.lists(st.floats(-0.5, 0.5), min_size=3, max_size=3), st.sampled_from(SYNTHESES))
def test_no_view_has_holes(offset, synthesis):
    photo = np.full((12, 12, 3), (10, 128, 250), np.uint8)
    disparity = np.random.default_rng(0).random((12, 12)) ** 8
    np.testing.assert_array_equal(view(photo, disparity, offset, synthesis), photo)


def test_a_view_does_not_depend_on_its_batch():
    planes = Multiplane.of(noise(), np.random.default_rng(0).random((SIDE, SIDE)), SYNTHESES[0])
    offsets = np.random.default_rng(1).uniform(-0.1, 0.1, (140, 3))
    together = planes.views(offsets)
    for row in (0, 77, 139):
        np.testing.assert_array_equal(planes.views(offsets[[row]])[0], together[row])
