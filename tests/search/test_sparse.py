"""The nearest failure of a half-space is known: move only the parameter that matters most for its width."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

import idadv
from idadv.search.engine import Plan, search_block
from idadv.search.protocols import Answers
from idadv.search.strategies.sparse import into_ball, pulled_in

WIDTHS = np.array([1, 10, 100, 1, 1, 1])
BOX = idadv.Box(0 * WIDTHS, WIDTHS)
SLOPES = np.array([0.3, 1, 0.2, 0.1, 0, 0]) / WIDTHS


def margin(points):
    return 0.95 - points @ SLOPES


TARGET = idadv.FunctionTarget(BOX, lambda points: np.column_stack([margin(points), 0 * points[:, 0]]))


def search(target, strategy, starts=20):
    return search_block(target, Plan(strategy, 10, 15, starts, 0), range(starts), lambda count: None)


def test_nearest_comes_close_to_the_true_nearest_failure_and_beats_cma_and_its_control():
    nearest, published = search(TARGET, "nearest"), search(TARGET, "cma")
    ratios = []
    for line, plain in zip(nearest, published, strict=True):
        start, failure = np.array(line["start"]), np.array(line["failure"])
        assert plain["start"] == line["start"]
        assert line["confirmed"] and BOX.contains(failure) and margin(failure) < 0
        assert line["proposals"] == line["random"]["proposals"] == 300
        if start[1] / 10 + margin(start) <= 1:  # the best move stays inside the box
            distances = [each["distance"] or np.inf for each in (line, line["random"], plain)]
            ratios.append(np.array(distances) / (100 * margin(start) / 6))
    ours, control, cma = np.median(ratios, axis=0)
    assert np.min(ratios) >= 1 - 1e-4
    assert ours < 1.15 < 2 < cma
    assert ours < control


def test_nearest_keeps_only_a_failure_that_is_confirmed():
    class Noisy(idadv.FunctionTarget):
        def answer(self, queries, *, confirming=False):
            x = np.concatenate([points for _, points in queries])[:, 0]
            return Answers(np.column_stack([(0.8 if confirming else 0.7) - x, 0 * x]), x == x)

    lines = search(Noisy(idadv.Box([0, 0], [1, 1]), None), "nearest", 6)
    assert all(line["confirmed"] and 0.8 < line["failure"][0] < 0.9 for line in lines)


@pytest.mark.parametrize("dim", [1, 2, 44])
def test_nearest_finds_the_one_parameter_that_matters(dim):
    target = idadv.FunctionTarget(
        idadv.Box([0] * dim, [1] * dim), lambda x: np.column_stack([0.9 - x[:, -1], 0 * x[:, 0]])
    )
    ratios = [line["distance"] / (100 * (0.9 - line["start"][-1]) / dim) for line in search(target, "nearest", 6)]
    assert 1 <= np.median(ratios) < 1.25


moves = st.lists(st.floats(-5, 5).map(lambda x: round(x, 2)), min_size=1, max_size=5).map(np.array)


@given(moves, st.floats(0.01, 8))
def test_moving_into_the_ball_is_the_projection_that_a_solver_finds(move, radius):
    sizes = np.abs(move)
    within = {"type": "ineq", "fun": lambda x: radius - x.sum()}
    best = minimize(lambda x: ((x - sizes) ** 2).sum(), 0 * sizes, bounds=[(0, None)] * len(move), constraints=within)
    np.testing.assert_allclose(into_ball(move[None], radius)[0], np.sign(move) * best.x, atol=5e-3)


@given(moves)
def test_pulled_in_moves_are_ever_shorter(move):
    lengths = np.abs(pulled_in(move, 5)).sum(axis=1)
    assert lengths == pytest.approx(np.abs(move).sum() * np.array([0.9, 0.7, 0.5, 0.3, 0.1]))
