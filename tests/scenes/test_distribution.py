import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from idadv.config import load_config
from idadv.config.scene_parameters import columns_of
from idadv.scenes.distribution import Distribution
from idadv.scenes.parameters import Scenes, camera_axes, light_axes

PAPER, QUICK = (Distribution(config.camera, config.lights) for config in map(load_config, ("paper", "quick")))
SIGNIFICANCE = 0.01 / 60  # shared among the parameters tested


def on_the_unit_interval(rows, radii, look_at_bound, rest):
    """Each parameter, mapped so that the published distribution would make it uniform on [0, 1]."""
    radius = np.linalg.norm(rows[:, :3], axis=1)
    columns = [(radius - radii[0]) / (radii[1] - radii[0]), *((rows[:, :3] / radius[:, None] + 1) / 2).T]
    columns += list((rows[:, 3:6] / look_at_bound[:, None]).T)
    return columns + [(rows[:, 6 + i] - low) / (high - low) for i, (low, high) in enumerate(rest)]


@pytest.mark.parametrize(
    ("distribution", "radii", "factor", "rest", "counts"),
    [
        (PAPER, (0.5, 8), 0.3, [(-1, 1)] * 3 + [(35, 100)], [1, 2, 3, 4]),
        (QUICK, (1.1, 1.5), 0.075, [(-0.25, 0.25), (0.5, 1), (-0.25, 0.25), (38, 50)], [3, 4]),
    ],
)
def test_each_parameter_follows_its_distribution(distribution, radii, factor, rest, counts):
    scenes = distribution.sample(0, "train", 0, 20_000)
    radius = np.linalg.norm(scenes.camera[:, :3], axis=1)
    camera = on_the_unit_interval(scenes.camera, radii, factor * radius, rest)
    light_bound = np.repeat(0.3 * radius, scenes.light_count)
    lights = on_the_unit_interval(scenes.lights[scenes.used], (1, 8), light_bound, [(0.1, 5)] * 2 + [(0, 1)] * 3)
    for column in camera + lights:
        assert stats.kstest(column, "uniform").pvalue > SIGNIFICANCE
    for columns in (camera, lights):
        assert np.abs(np.corrcoef(columns) - np.eye(len(columns))).max() < 0.03
    values, frequencies = np.unique(scenes.light_count, return_counts=True)
    assert values.tolist() == counts
    assert stats.chisquare(frequencies).pvalue > SIGNIFICANCE
    assert distribution.contains(scenes).all()
    assert not scenes.lights[~scenes.used].any()


@given(st.integers(0, 2**40), st.integers(0, 10**9), st.integers(0, 9))
def test_a_scene_depends_on_seed_stream_and_index_alone(seed, start, offset):
    alone = PAPER.sample(seed, "train", start + offset, start + offset + 1).record(0)
    assert PAPER.sample(seed, "train", start, start + 10).record(offset) == alone
    assert PAPER.sample(seed, "seen starts", start, start + 10).record(offset) != alone
    assert PAPER.sample(seed + 1, "train", start, start + 10).record(offset) != alone


def scene(camera_z=4.0, **changes):
    camera, light = [0, 0, camera_z, 0.1, 0.1, 0.1, 0, 1, 0, 50], [0, 3, 0, 1.0, 0, 0, 1, 1, 0.5, 0.5, 0.5]
    for name, value in changes.items():
        (camera if name[0] == "c" else light)[int(name[1:])] = value
    return Scenes.from_records([{"camera": camera, "lights": [light]}])


def test_moving_the_camera_in_pushes_a_lights_look_at_out():
    assert PAPER.contains(scene(camera_z=3.4))[0]
    assert not PAPER.contains(scene(camera_z=3.3))[0]
    assert PAPER.project(scene(camera_z=3), keep_lights=True).camera[0, 2] == pytest.approx(1 / 0.3, rel=1e-5)
    assert PAPER.project(scene(camera_z=3)).lights[0, 0, 3] == pytest.approx(0.9, rel=1e-5)


@pytest.mark.parametrize(
    ("name", "edge", "outwards"),
    [
        ("c2", 8, 1),
        ("c3", 0, -1),
        ("c6", -1, -1),
        ("c9", 35, -1),
        ("c9", 100, 1),
        ("l1", 1, -1),
        ("l7", 5, 1),
        ("l10", 1, 1),
    ],
)
def test_membership_is_exact_to_one_float(name, edge, outwards):
    assert PAPER.contains(scene(**{name: edge}))[0]
    assert not PAPER.contains(scene(**{name: np.nextafter(np.float32(edge), np.float32(outwards * np.inf))}))[0]
    assert not PAPER.contains(scene(**{name: np.nan}))[0]


@given(st.integers(0, 1000), st.sampled_from([1e-6, 0.05, 1, 100]), st.booleans(), st.sampled_from([PAPER, QUICK]))
def test_projection_returns_to_the_support_and_leaves_its_members(seed, scale, keep_lights, distribution):
    rng, drawn = np.random.default_rng(seed), distribution.sample(seed, "train", 0, 64)
    lights = drawn.lights + rng.normal(0, scale, drawn.lights.shape) * drawn.used[..., None] * (not keep_lights)
    moved = Scenes(drawn.camera + rng.normal(0, scale, drawn.camera.shape), lights, drawn.light_count)
    projected, inside = distribution.project(moved, keep_lights=keep_lights), distribution.contains(moved)
    assert distribution.contains(projected).all()
    np.testing.assert_array_equal(projected.camera[inside], moved.camera[inside])
    np.testing.assert_array_equal(projected.lights[inside | keep_lights], moved.lights[inside | keep_lights])


def test_ranges_of_no_width_still_hold_their_draws():
    camera = PAPER.camera.model_copy(update={"radius": (2.1, 2.1), "fov": (40.1, 40.1), "look_at_factor": 0})
    fixed = Distribution(camera, PAPER.lights.model_copy(update={"size": (0.7, 0.7)}))
    assert fixed.contains(fixed.sample(0, "train", 0, 2000)).all()


def test_widths_are_those_of_the_design():
    np.testing.assert_allclose(PAPER.camera_widths, [16] * 3 + [2.4] * 3 + [2] * 3 + [65])
    light_widths = [PAPER.width(each) for each in columns_of("light") for _ in each.names]
    np.testing.assert_allclose(light_widths, [16] * 3 + [2.4] * 3 + [4.9] * 2 + [1] * 3)


def test_a_lights_axes_do_not_jump_where_it_turns_through_the_horizontal():
    above, below = (light_axes(np.array([0, 0, 0, 1, 2, z], float)) for z in (1e-6, -1e-6))
    np.testing.assert_allclose(above, below, atol=1e-5)
    np.testing.assert_allclose(light_axes(np.array([0, 0, 0, 0, 0, 1.0])), np.eye(3))
    np.testing.assert_allclose(
        light_axes(np.array([0, 0, 0, 1.0, 0, 0])), [[0, 0, -1], [0, 1, 0], [1, 0, 0]], atol=1e-15
    )


@pytest.mark.parametrize("up", [(0, 0, 1), (0, 0, -3), (0, 0, 0)])
def test_an_up_vector_along_the_view_still_gives_a_frame(up):
    axes = np.concatenate(camera_axes(np.array([[0, 0, 2, 0, 0, 0, *up, 50]], np.float32)))
    np.testing.assert_allclose(axes @ axes.T, np.eye(3), atol=1e-12)
