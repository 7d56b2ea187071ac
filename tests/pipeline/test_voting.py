import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

import idadv
from idadv.config import load_config
from idadv.pipeline.inputs import Moved
from idadv.pipeline.voting import Vote
from idadv.scenes.distribution import Distribution
from idadv.targets.scenes.run import restore_scenes


@given(st.sampled_from(["paper", "quick"]), st.integers(0, 1000), st.integers(2, 7))
def test_nearby_views_lie_in_the_support_and_begin_with_the_scene_itself(preset, seed, views):
    config = load_config(preset)
    distribution = Distribution(config.camera, config.lights)
    scenes = distribution.sample(seed, "seen", 0, 4)
    nearby = Vote(distribution, views).nearby(scenes)
    assert distribution.contains(nearby).all()
    assert len(np.unique(nearby.camera, axis=0)) == 4 * views
    np.testing.assert_array_equal(nearby.camera[::views], scenes.camera)
    np.testing.assert_array_equal(nearby.lights, scenes.lights.repeat(views, axis=0))


def test_a_vote_is_the_mean_probability_of_its_views_and_replays(tiny_model):
    run = idadv.search_scenes("camera", tiny_model, starts=2, vote=3)
    target = restore_scenes(run, Moved())
    (problem,) = target.problems(range(1))
    views = target.vote.nearby(problem.space.scene)
    each = target.classifier.logits(target.studio.render(np.full(3, target.pool.numbers[problem.group]), views).pixels)
    voted = target.answer([(problem, problem.space.start[None])]).logits[0]
    np.testing.assert_allclose(np.exp(voted), softmax(each, axis=1).mean(axis=0), atol=1e-5)
    assert (run.summary["model"], idadv.replay_run(run)["reproduced"]) == ("resnet18, vote of 3", 2)
