"""A neighbour follows the distribution's own conditional, as rejection from whole fresh scenes finds it."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import ks_2samp

from idadv.config import load_config
from idadv.scenes.distribution import Distribution
from idadv.scenes.limits import Limit
from idadv.scenes.mesh import Mesh
from idadv.scenes.moves import Motion, orbit_degrees
from idadv.scenes.parameters import POSITION
from idadv.targets.risk.neighbours import neighbours

MESH = Mesh(np.array([[0.3, 0, 0], [0, 0.3, 0], [-0.2, -0.2, 0.3]], np.float32), np.array([[0, 1, 2]], np.uint32))
QUICK = Distribution.of(load_config("quick"))
WIDE = Distribution(
    QUICK.camera.model_copy(update={"radius": (1.0, 2.5), "fov": (20.0, 120.0), "up_spread": 0.6}),
    QUICK.lights.model_copy(update={"count": (1, 1)}),
)
FIXED = replace(
    QUICK, camera=QUICK.camera.model_copy(update={"radius": (1.5, 1.5), "up_spread": 0.0, "look_at_factor": 0.0})
)


def radii(rows):
    return np.linalg.norm(rows[..., POSITION], axis=-1)


@pytest.fixture(scope="module")
def fresh_scenes():
    return WIDE.sample(0, "train", 0, 30_000)


@pytest.mark.parametrize(
    ("within", "groups"), [("20%", ["camera"]), ("60deg", ["camera"]), ("70deg", ["camera", "light"])]
)
def test_neighbours_are_what_rejection_gives(within, groups, fresh_scenes):
    limit, cube, count = Limit.parse(within), WIDE.cube(3, "seen", 0, 1), 400
    start, rng, drawn = WIDE.from_cube(cube), np.random.default_rng(0), fresh_scenes
    motion = Motion(MESH, start.camera[0])
    if "light" not in groups:  # Bayes' rule: a look-at is uniform in a cube whose side grows with the camera's radius
        drawn = replace(drawn, lights=np.repeat(start.lights, len(drawn), axis=0))
        drawn = drawn[WIDE.contains(drawn)]
        drawn = drawn[rng.random(len(drawn)) < (radii(drawn.camera).min() / radii(drawn.camera)) ** 3]
    kept = drawn[limit.used(motion, start, drawn) <= 1]
    fresh = WIDE.cube(0, "seen", 0, count, purpose="test")
    found = neighbours(WIDE, limit, groups, [MESH] * count, np.repeat(cube, count, axis=0), fresh)
    assert len(kept) > 500 and WIDE.contains(found).all() and 0.95 < limit.used(motion, start, found).max() <= 1 + 1e-5

    def measures(scenes):
        lights = [scenes.lights[:, 0], orbit_degrees(start.lights, scenes.lights)[:, 0]]
        return np.column_stack([scenes.camera, radii(scenes.camera), motion(scenes.camera), *lights])

    assert ks_2samp(measures(found), measures(kept), method="asymp").pvalue.min() > 1e-3


@pytest.mark.parametrize("distribution", [QUICK, FIXED], ids=["quick", "fixed"])
@pytest.mark.parametrize(("within", "group"), [("0.01%", "camera"), ("2deg", "camera"), ("2deg", "light")])
def test_each_is_near_its_own_start_whatever_its_batch(distribution, within, group):
    limit, cube = Limit.parse(within), distribution.cube(0, "seen", 0, 6)
    starts, fresh = distribution.from_cube(cube), distribution.cube(0, "seen", 0, 6, purpose="test")
    found = neighbours(distribution, limit, [group], [MESH] * 6, cube, fresh, steps=40)
    used = [limit.used(Motion(MESH, starts.camera[row]), starts[[row]], found[[row]])[0] for row in range(6)]
    assert min(used) > 0.05 and max(used) <= 1 + 1e-4 and distribution.contains(found).all()
    held = "lights" if group == "camera" else "camera"
    np.testing.assert_array_equal(getattr(found, held), getattr(starts, held))
    alone = neighbours(distribution, limit, [group], [MESH], cube[4:5], fresh[4:5], steps=40)
    assert alone.record(0) == found.record(4)
