"""Search a block of starts in lockstep, so that all share each batch of rendering and inference."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from idadv.errors import IdadvError
from idadv.search.finite import ENUMERATE, FiniteSpace, finite_strategy
from idadv.search.judge import Verdicts, judge
from idadv.search.protocols import Problem, Target, distance, starts_of
from idadv.search.strategies import CONTROL, STRATEGIES, Strategy

DRAWS_A_START = 1000  # set aside for each, so that no later block runs out by bad luck
_FIRST_BLOCK_DRAWS_A_START = 30  # a model that is right less often is refused at once


@dataclass(frozen=True)
class Plan:
    strategy: str
    offspring: int
    generations: int
    block: int
    seed: int
    control: bool = True


@dataclass(frozen=True)
class Failure:
    point: np.ndarray
    predicted: int
    queries: int


class Attack:
    """One strategy's search from one start."""

    def __init__(self, problem: Problem, strategy: str, plan: Plan, confirmable: bool) -> None:
        rng = np.random.default_rng([plan.seed, problem.draw, zlib.crc32(strategy.encode())])
        self.problem, self.confirmable = problem, confirmable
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

    def propose(self) -> np.ndarray:
        space = self.problem.space
        points = (space.start + self.strategy.ask() * space.steps).astype(np.float32)
        self.projected += int((~space.contains(points)).sum())
        return space.project(points)

    def hear(self, points: np.ndarray, verdicts: Verdicts) -> list[Failure]:
        """The generation's failures, in the order that they were proposed."""
        failures = [
            Failure(points[row], int(verdicts.predicted[row]), self.proposals + row + 1)
            for row in np.flatnonzero(verdicts.failed).tolist()
        ]
        self.first = self.first or next(iter(failures), None)
        self.proposals += len(points)
        return failures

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


def search_block(target: Target, plan: Plan, block: range, advance: Callable[[int], None]) -> list[dict[str, Any]]:
    """A line of results for each start. They depend on the target, the plan and the block alone."""
    problems, draws = find_starts(target, plan, block)
    confirmable = [bool(verdicts.right[0]) for verdicts in judge(target, starts_of(problems), confirming=True)]
    names = list(dict.fromkeys([plan.strategy, CONTROL] if plan.control else [plan.strategy]))
    attacks = [
        [Attack(problem, name, plan, good) for name in names]
        for problem, good in zip(problems, confirmable, strict=True)
    ]
    left = len(problems)
    for _ in range(plan.generations):
        _generation(target, [attack for pair in attacks for attack in pair if not attack.done])
        finished = left - sum(not all(attack.done for attack in pair) for pair in attacks)
        advance(finished)
        left -= finished
    advance(left)
    return [
        {
            "index": index,
            "draw": problem.draw,
            "draws": count,
            "mesh": problem.group,
            "label": problem.label,
            "start": target.record(problem, problem.space.start),
            "start_confirmed": good,
            **pair[0].outcome(target),
            "random": pair[-1].outcome(target) if plan.control else None,
        }
        for index, problem, count, good, pair in zip(block, problems, draws, confirmable, attacks, strict=True)
    ]


def find_starts(target: Target, plan: Plan, block: range) -> tuple[list[Problem], list[int]]:
    """The first correctly classified of the block's own draws, and how many draws each took."""
    first = block.start * DRAWS_A_START
    allowed = plan.block * (DRAWS_A_START if first else max(_FIRST_BLOCK_DRAWS_A_START, 300 // plan.block))
    problems: list[Problem] = []
    for chunk in range(first, first + allowed, plan.block):
        drawn = target.problems(range(chunk, chunk + plan.block))
        verdicts = judge(target, starts_of(drawn))
        problems += [problem for problem, verdict in zip(drawn, verdicts, strict=True) if verdict.right[0]]
        if len(problems) >= len(block):
            problems = problems[: len(block)]
            return problems, np.diff([first - 1, *(problem.draw for problem in problems)]).tolist()
    raise IdadvError(
        f"Too few correct starts: the model gets {len(problems)} of {allowed} fresh draws right; "
        "train it for longer, or check that its classes and class map fit."
    )


def _generation(target: Target, attacks: list[Attack]) -> None:
    proposed = {attack: points for attack in attacks if len(points := attack.propose())}  # a finite space runs out
    attacks, queries = list(proposed), [(attack.problem, points) for attack, points in proposed.items()]
    heard = judge(target, queries)
    unconfirmed = {
        attack: attack.hear(points, verdicts)
        for attack, (_, points), verdicts in zip(attacks, queries, heard, strict=True)
    }
    # The finer render is dear, so each attack's failures take turns, until one passes.
    while next_up := {attack: left.pop(0) for attack, left in unconfirmed.items() if left and not attack.done}:
        again = judge(target, [(each.problem, next_up[each].point[None]) for each in next_up], confirming=True)
        for (attack, failure), verdicts in zip(next_up.items(), again, strict=True):
            if verdicts.failed[0]:
                attack.confirmed = failure
    for attack, (problem, points), verdicts in zip(attacks, queries, heard, strict=True):
        if not attack.done:
            attack.strategy.tell((points - problem.space.start) / problem.space.steps, verdicts.scores)
