"""One strategy's search from one start."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from idadv.search.judge import Verdicts
from idadv.search.protocols import Problem, Strategy, Target, distance

CreateStrategy = Callable[[Any, int, np.random.Generator], Strategy]  # from a domain, the offspring and a generator


@dataclass(frozen=True)
class Failure:
    point: np.ndarray
    predicted: int
    queries: int
    nearness: float = np.nan


class Attack:
    """It ends at its first confirmed failure."""

    shrinks = False  # whether it goes on after a confirmed failure, in search of a nearer one
    first_step: float | None = None  # as a share of each parameter's width, in place of the space's own steps
    rejects = False  # whether proposals outside the support stay there, where they are scored but are no failures

    def __init__(
        self, problem: Problem, create: CreateStrategy, offspring: int, rng: np.random.Generator, confirmable: bool
    ) -> None:
        self.problem, self.confirmable, self.offspring = problem, confirmable, offspring
        self.strategy = create(self.domain(), offspring, rng)
        self.first: Failure | None = None
        self.confirmed: Failure | None = None
        self.proposals = self.projected = 0
        self.budget: int | None = None  # queries, if it may not finish its last generation
        self.last_moves = np.empty((0, len(problem.space.start)))

    @property
    def done(self) -> bool:
        """From a start that fails confirmation, no failure can pass it."""
        if not self.confirmable:
            return self.first is not None
        return self.confirmed is not None and not self.shrinks

    @property
    def steps(self) -> np.ndarray:
        space = self.problem.space
        return space.steps if self.first_step is None else self.first_step * space.widths

    def domain(self) -> Any:
        """All that the strategy is told of the space: its number of parameters."""
        return len(self.problem.space.start)

    def moves(self) -> np.ndarray:
        return np.asarray(self.strategy.ask() * self.steps)

    def propose(self) -> np.ndarray:
        space, self.last_moves = self.problem.space, self.moves()
        left = None if self.budget is None else self.budget - self.proposals
        points = (space.start + self.last_moves[:left]).astype(np.float32)
        self.projected += int((~space.contains(points)).sum())
        return points if self.rejects else space.project(points)

    def hear(self, points: np.ndarray, verdicts: Verdicts) -> list[Failure]:
        """The generation's failures, in the order in which to try confirming them."""
        failures = [
            Failure(points[row], int(verdicts.predicted[row]), self.proposals + row + 1, verdicts.nearness[row])
            for row in np.flatnonzero(verdicts.failed).tolist()
        ]
        self.first = self.first or next(iter(failures), None)
        self.proposals += len(points)
        return failures

    def learn(self, points: np.ndarray, verdicts: Verdicts) -> None:
        scores = verdicts.margins if self.rejects else verdicts.scores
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
