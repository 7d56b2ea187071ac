"""One strategy's search from one start."""

import zlib
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from idadv.search import shrinking
from idadv.search.finite import ENUMERATE, FiniteSpace, finite_strategy
from idadv.search.judge import Verdicts
from idadv.search.protocols import Problem, Target, distance
from idadv.search.sparse import SparseSearch
from idadv.search.strategies import STRATEGIES, Strategy


@dataclass(frozen=True)
class Plan:
    strategy: str
    offspring: int
    generations: int
    block: int
    seed: int
    control: bool = True
    drawn_together: int | None = None  # starts that share one run of draws; by default, a block

    @property
    def rounds(self) -> int:
        return self.generations * (shrinking.BUDGET_FACTOR if self.strategy == shrinking.NEAREST else 1)


@dataclass(frozen=True)
class Failure:
    point: np.ndarray
    predicted: int
    queries: int


class Attack:
    """It ends at its first confirmed failure."""

    def __init__(self, problem: Problem, strategy: str, plan: Plan, confirmable: bool) -> None:
        rng = np.random.default_rng([plan.seed, problem.draw, zlib.crc32(strategy.encode())])
        self.problem, self.confirmable, self.offspring = problem, confirmable, plan.offspring
        self.strategy: Strategy
        if plan.strategy == ENUMERATE:
            self.strategy = finite_strategy(strategy, cast(FiniteSpace, problem.space), plan.offspring, rng)
        else:
            self.strategy = STRATEGIES[strategy](len(problem.space.start), plan.offspring, rng)
        self.first: Failure | None = None
        self.confirmed: Failure | None = None
        self.proposals = self.projected = 0

    @property
    def done(self) -> bool:
        """From a start that fails confirmation, no failure can pass it."""
        return (self.confirmed if self.confirmable else self.first) is not None

    @property
    def steps(self) -> np.ndarray:
        return self.problem.space.steps

    def moves(self) -> np.ndarray:
        return np.asarray(self.strategy.ask() * self.steps)

    def propose(self) -> np.ndarray:
        space = self.problem.space
        points = (space.start + self.moves()).astype(np.float32)
        self.projected += int((~space.contains(points)).sum())
        return space.project(points)

    def hear(self, points: np.ndarray, verdicts: Verdicts) -> list[Failure]:
        """The generation's failures, in the order in which to try confirming them."""
        failures = [
            Failure(points[row], int(verdicts.predicted[row]), self.proposals + row + 1)
            for row in np.flatnonzero(verdicts.failed).tolist()
        ]
        self.first = self.first or next(iter(failures), None)
        self.proposals += len(points)
        return failures

    def learn(self, points: np.ndarray, scores: np.ndarray) -> None:
        self.strategy.tell((points - self.problem.space.start) / self.steps, scores)

    def outcome(self, target: Target) -> dict[str, Any]:
        failure = self.confirmed or self.first
        return {
            "failure": failure and target.record(self.problem, failure.point),
            "predicted": failure and failure.predicted,
            "queries": failure.queries if failure else self.proposals,
            "distance": failure and distance(self.problem.space, failure.point),
            "confirmed": self.confirmed is not None,
            "first_failure_queries": self.first and self.first.queries,
            "measures": failure and target.measure(self.problem, failure.point),
            "proposals": self.proposals,
            "projected": self.projected,
        }


class ShrinkingAttack(Attack):
    """It spends its whole budget, and keeps its nearest confirmed failure. The control shrinks in the same way.

    A generation after a find tries shorter versions of it. The others are the strategy's, moved into a ball.
    """

    _pulled: Failure | None = None
    _pulling = False

    @property
    def done(self) -> bool:
        return not self.confirmable and self.first is not None

    @property
    def steps(self) -> np.ndarray:
        return np.asarray(shrinking.FIRST_STEP * self.problem.space.widths)

    def moves(self) -> np.ndarray:
        if self.confirmed is None:
            return super().moves()
        space = self.problem.space
        nearest = (self.confirmed.point - space.start) / space.widths
        self._pulling, self._pulled = self.confirmed is not self._pulled and not self._pulling, self.confirmed
        if self._pulling:
            return np.asarray(shrinking.pulled_in(nearest, self.offspring) * space.widths)
        radius = shrinking.SHRINK * np.abs(nearest).sum()
        if isinstance(self.strategy, SparseSearch):
            self.strategy.reach = radius / shrinking.FIRST_STEP
        return np.asarray(shrinking.into_ball(super().moves() / space.widths, radius) * space.widths)

    def hear(self, points: np.ndarray, verdicts: Verdicts) -> list[Failure]:
        def length(failure: Failure) -> float:
            return distance(self.problem.space, failure.point)

        limit = length(self.confirmed) if self.confirmed else np.inf  # the support's projection may lengthen a move
        return sorted((each for each in super().hear(points, verdicts) if length(each) < limit), key=length)


def create_attack(problem: Problem, strategy: str, plan: Plan, confirmable: bool) -> Attack:
    return (ShrinkingAttack if plan.strategy == shrinking.NEAREST else Attack)(problem, strategy, plan, confirmable)
