import numpy as np
import pytest

from idadv.config import load_config
from idadv.renderer.backends import choose_backend
from idadv.scenes.collection import MeshSource, open_collection
from idadv.scenes.distribution import Distribution
from idadv.scenes.parameters import Scenes
from idadv.scenes.pool import MeshPool
from idadv.search.engine import Plan, search_block
from idadv.search.judge import judge
from idadv.search.protocols import Answers
from idadv.search.summary import Tallies
from idadv.targets.scenes.space import SPACES, SceneSpace
from idadv.targets.scenes.target import SceneTarget

PAPER = load_config("paper")
DISTRIBUTION = Distribution(PAPER.camera, PAPER.lights)


def target_of(kind, space, config=PAPER, model=None):
    pool = MeshPool(open_collection(MeshSource(classes=("car", "table")), config.meshes))
    return kind(space, config, pool, lambda: model, choose_backend(), 0)


@pytest.mark.parametrize("name", SPACES)
def test_a_space_moves_its_own_parameters_and_projects_into_the_support(name):
    for index in range(12):
        scene = DISTRIBUTION.sample(0, "seen starts", index, index + 1)
        space, lights = SceneSpace(name, scene, DISTRIBUTION, PAPER.search, None), 11 * int(scene.light_count[0])
        assert len(space.start) == len(space.names) == {"camera": 10, "light": lights, "both": 10 + lights}[name]
        np.testing.assert_array_equal(space.project(space.start[None]), space.start[None])
        moved = space.scenes(
            space.project(space.start + np.random.default_rng(index).normal(0, 9, (99, len(space.start))))
        )
        assert DISTRIBUTION.contains(moved).all()
        assert (moved.camera == scene.camera).all() == (name == "light")
        assert (moved.lights == scene.lights).all() == (name == "camera")


def test_steps_and_percentages_are_the_published_ones():
    target = target_of(SceneTarget, "camera")
    (problem,) = target.problems(range(1))
    np.testing.assert_allclose(problem.space.steps, [0.05] * 6 + [0.005] * 3 + [0.5])
    moved = problem.space.start + np.array([0.3, -0.3, 0, 0.036, 0, 0, 0, 0, 0, 0])
    assert target.measure(problem, moved) == pytest.approx({"camera position %": 5, "camera look-at %": 1}, rel=1e-4)


@pytest.mark.parametrize("space", SPACES)
def test_a_classifier_that_fails_only_outside_the_support_gives_rate_zero(space):
    class WrongOutside(SceneTarget):
        def answer(self, queries, *, confirming=False):
            scenes = self._scenes(queries)[1]
            labels = np.concatenate([[problem.label] * len(points) for problem, points in queries])
            lure = 1e-3 + scenes.camera[:, 3] + scenes.lights[:, 0, 8]  # falls towards two edges
            margin = np.where(DISTRIBUTION.contains(scenes), lure, -1)
            return Answers(np.eye(2)[labels] * margin[:, None], np.ones(len(scenes), bool))

    lines = search_block(target_of(WrongOutside, space), Plan("cma", 10, 15, 8, 0), range(8), lambda count: None)
    summary = Tallies(lines).summary()
    assert summary["attack_rate"] == summary["random"]["attack_rate"] == 0
    assert summary["projected_share"] > 0.2


class AlwaysWrong:
    classes = "ab"

    def logits(self, images, **options):
        return np.tile([0.0, 1.0], (len(images), 1))


def test_a_black_frame_is_no_failure_and_a_speck_is_not_confirmed():
    config = load_config("paper", flags={"render": {"size": 32}})
    target = target_of(SceneTarget, "camera", config, AlwaysWrong())

    def failed(distance, light_at, confirming):
        scene = {
            "camera": [0, 0, distance, 0, 0, 0, 0, 1, 0, 90],
            "lights": [[*light_at, 1, 1, 1, 1, 1]],
        }
        problem, point = target.restore({"mesh": target.pool.collection.ids[0], "draw": 0, "start": scene}, scene)
        assert DISTRIBUTION.contains(Scenes.from_records([scene]))[0]
        return judge(target, [(problem, point[None])], confirming=confirming)[0].failed[0]

    shining, turned_away = (0, 0, 3, 0, 0, 0), (0, 0, 1, 0, 0, 2)
    assert [failed(1, shining, False), failed(1, shining, True)] == [True, True]
    assert [failed(8, shining, False), failed(8, shining, True)] == [True, False]
    assert not failed(8, turned_away, False)
