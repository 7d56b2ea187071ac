import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import kstest

from idadv.search.engine import Plan, search_block
from idadv.targets.uniform.mlp import Mlp
from idadv.targets.uniform.target import Stream, UniformTarget, ground_truth, sample, support


def threshold(dim, mean):
    """Class 1 wherever the coordinates' mean is over `mean`."""
    layers = [(np.full((dim, 1), 1 / dim), [20]), ([[0, 1]], [0, -20 - mean])]
    return Mlp([(np.float32(weights), np.float32(biases)) for weights, biases in layers])


def search(mlp, strategy, generations, first_step=1.0):
    plan = Plan(strategy, 20, generations, block=2, seed=0)
    return search_block(UniformTarget(mlp, first_step, 0), plan, range(2), lambda _: None)


@pytest.mark.parametrize(("label", "low"), [(0, -10), (1, 20)])
def test_training_points_and_starts_are_uniform_on_their_class_cube(label, low):
    points, labels = sample(10, range(400), 0, Stream.TRAINING)
    problems = UniformTarget(threshold(10, 15), 1, 0).problems(range(400))
    starts = np.array([each.space.start for each in problems if each.label == label])
    for drawn in (points[labels == label], starts):
        assert drawn.shape == (200, 10)
        assert support(10, label).contains(drawn).all()
        assert kstest(drawn.ravel(), "uniform", (low, 20)).pvalue > 0.001
    assert not np.isin(starts[:, 0], points[:, 0]).any()


@given(st.integers(0, 40), st.integers(0, 20))
def test_a_point_depends_on_its_row_alone(first, count):
    whole, part = sample(7, range(60), 3, Stream.TRAINING), sample(7, range(first, first + count), 3, Stream.TRAINING)
    for all_rows, some in zip(whole, part, strict=True):
        np.testing.assert_array_equal(all_rows[first : first + count], some)


def test_diagonal_cma_finds_a_failure_planted_in_500_dimensions():
    """A mean of 3 is 11 deviations from class 0's, so chance never gets there. Class 1's cube has no failure."""
    planted, safe = search(threshold(500, 3), "cma-diagonal", 150)
    assert (planted["label"], planted["confirmed"], planted["random"]["failure"]) == (0, True, None)
    assert np.mean(planted["failure"]) > 3
    assert np.abs(planted["failure"]).max() <= 10
    assert (safe["label"], safe["failure"]) == (1, None)


def test_a_boundary_just_outside_the_cube_gives_no_failure():
    for line in search(threshold(5, 10.01), "cma", 40, first_step=10):
        assert line["failure"] is line["random"]["failure"] is None
        assert line["projected"]


@pytest.mark.parametrize(("mean", "fails"), [(9, [True, False]), (15, [False, False]), (21, [False, True])])
def test_the_ground_truth_of_a_threshold(mean, fails):
    truths = [ground_truth(threshold(50, mean), label) for label in (0, 1)]
    assert [truth["fails"] for truth in truths] == fails
    for truth, lowest in zip(truths, (mean - 10, 20 - mean), strict=True):
        assert [truth["lower_bound"], truth["lowest_found"]] == pytest.approx([lowest, lowest], abs=1e-4)
