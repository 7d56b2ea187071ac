"""Adaptive multilevel splitting, in the form that Au and Beck (2001) call subset simulation.

A rare failure's probability is a product of common ones: that the margin is below a first level, that it is then below
a second, and so on down to 0. The tenth of the points with the lowest margins set the next level, and each starts
a Markov chain that stays below it. Every state of every chain counts, where Webb et al. (2019) keep only the last.

It gives too low an answer where the margin does not lead to the failures, as at a cliff.
"""

import hashlib
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import numpy as np

from idadv.runs.execution import Advance
from idadv.runs.store import Arrays, WorkUnit
from idadv.search import journal
from idadv.targets.draws.table import Draws

SURVIVING = 0.1  # the share of one level's points that go on to the next
ROOTS_SHARE = 0.2  # of the budget, for the fresh draws that all chains descend from

_LEVEL_SHARE, _SHARE_OF_WHAT_IS_LEFT = 0.18, 0.45  # a level spends the less of the two, so there is always a next
_FEWEST_STEPS, _MOST_STEPS = 4, 400  # of a chain, at one level
_FEWEST_CHAINS = 5
_ACCEPTED = 0.35  # the share of proposals that the steps are sized for
_SPREAD_OF_STEPS = 0.5  # of their logarithm, as separate regions want different ones
_SHUFFLES = 8
_LOWER_QUARTILE_OF_GAPS = 0.45  # between draws of the standard normal distribution
_ANSWERED = ("predicted", "margin", "visible", "right", "failed", "counted", "cost")


class Walk(Protocol):
    """How the roots of one population move. A point is a row, and `roots` says which root each descends from."""

    @property
    def starts(self) -> np.ndarray:
        """(roots, dim)."""

    @property
    def parts(self) -> Sequence[np.ndarray]:
        """Sets of columns. They take turns to move, each with a size of step of its own."""

    @property
    def cost(self) -> int:
        """The most queries that one point takes."""

    def move(self, roots: np.ndarray, points: np.ndarray, steps: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """It asks the model nothing, and given symmetric `steps` it is reversible under the true distribution."""

    def ask(self, roots: np.ndarray, points: np.ndarray) -> Draws: ...


def split(
    walk: Walk, roots: Draws, budget: int, rng: np.random.Generator, advance: Advance, memory: Path | None = None
) -> tuple[Draws, np.ndarray]:
    """The roots and each point that a chain moved to, with their `level` and `weight`, and the points themselves.

    The weights of a root's descendants, itself included, add up to 1 on average. So the failures' weights over the
    number of roots is the probability. With the roots' own cost, at most `budget` queries are made.
    """
    population = _Population(walk, roots, budget, rng, advance, _Memory(walk, memory))
    states, weight = np.flatnonzero(roots["counted"]), 1.0  # a level's points, as rows, and what each stands for
    settled = []
    while (threshold := _next_level(population.scores[states])) is not None:
        allowance = min(_LEVEL_SHARE * budget, _SHARE_OF_WHAT_IS_LEFT * population.left)
        if (room := int(allowance / (_FEWEST_STEPS * walk.cost))) < _FEWEST_CHAINS:
            break
        below = population.scores[states] < threshold
        settled.append((states[~below], weight))
        seeds = states[below]
        if len(seeds) > room:
            seeds, weight = rng.choice(seeds, room, replace=False), weight * len(seeds) / room
        states = population.run_chains(seeds, threshold, allowance)
        weight *= len(seeds) / len(states)
    return population.table([*settled, (states, weight)]), population.points


def scores_of(draws: Draws) -> np.ndarray:
    """What levels are set on. Only the judge says what fails, so a failure is below every level."""
    return np.where(draws["counted"], np.where(draws["failed"], -np.inf, draws["margin"].astype(np.float64)), np.inf)


def _next_level(scores: np.ndarray) -> float | None:
    """None if failures are common by now, or if all margins are the same."""
    ordered = np.sort(scores)
    if not len(ordered) or (level := ordered[int(SURVIVING * len(ordered))]) == -np.inf:
        return None
    if level > ordered[0]:
        return float(level)
    return float(above[0]) if len(above := ordered[ordered > level]) else None  # a plateau goes on whole


class _Population:
    """Every point that was reached, as a row."""

    def __init__(
        self, walk: Walk, roots: Draws, budget: int, rng: np.random.Generator, advance: Advance, memory: "_Memory"
    ) -> None:
        self.walk, self.roots, self.rng, self.advance, self.memory = walk, roots, rng, advance, memory
        self.points, self.scores, self.root = walk.starts, scores_of(roots), np.arange(len(roots))
        self.answers = [{name: roots[name] for name in _ANSWERED} | {"level": np.zeros(len(roots), np.int32)}]
        self.spent = roots["cost"].astype(np.int64)  # by root
        self.budget, self.level, self.scales = budget, 0, np.full(len(walk.parts), 0.5)

    @property
    def left(self) -> int:
        return self.budget - int(self.spent.sum())

    def run_chains(self, seeds: np.ndarray, threshold: float, allowance: float) -> np.ndarray:
        """All their states. The last level, at which failures are common, gets what is left of the budget."""
        self.level += 1
        roots, points, scores, rows = self.root[seeds], self.points[seeds], self.scores[seeds], seeds.copy()
        spread = self._spread(roots, points)
        visited, failures, until = [seeds], int((scores == -np.inf).sum()), self.left - allowance
        reached, count = [(self.root, self.points, self.scores)], len(self.root)
        for step in range(_MOST_STEPS):
            is_last = failures > SURVIVING * len(seeds) * len(visited)
            if self.left < len(seeds) * self.walk.cost or (self.left <= until and not is_last):
                break
            part = step % len(self.scales)
            proposed = self.walk.move(roots, points, self._steps(part, spread, len(seeds)), self.rng)
            accepted = asked = np.flatnonzero((proposed != points).any(axis=1))
            if len(asked):
                answers = self.memory.ask(roots[asked], proposed[asked])
                np.add.at(self.spent, roots[asked], answers["cost"])
                self.advance(int(answers["cost"].sum()))
                good = (found := scores_of(Draws(answers))) < threshold
                accepted, level = asked[good], np.full(good.sum(), self.level, np.int32)
                points[accepted], scores[accepted] = proposed[accepted], found[good]
                rows[accepted] = np.arange(count, count := count + len(accepted))
                reached.append((roots[accepted], points[accepted], scores[accepted]))
                self.answers.append({name: column[good] for name, column in answers.items()} | {"level": level})
            self.scales[part] = min(self.scales[part] * np.exp(len(accepted) / len(seeds) - _ACCEPTED), 4)
            visited.append(rows.copy())
            failures += int((scores == -np.inf).sum())
        self.root, self.points, self.scores = map(np.concatenate, zip(*reached, strict=True))
        return np.concatenate(visited)

    def table(self, settled: list[tuple[np.ndarray, float]]) -> Draws:
        """A root's `cost` is that of all its descendants too."""
        columns = {name: np.concatenate([each[name] for each in self.answers]) for name in self.answers[0]}
        columns["cost"] = np.pad(self.spent, (0, len(self.root) - len(self.spent)))
        weights = np.sum([weight * np.bincount(rows, minlength=len(self.root)) for rows, weight in settled], axis=0)
        return self.roots.rows(self.root).adding(**columns, weight=weights)

    def _spread(self, roots: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Along each column, from the nearer pairs of one class. A deviation would span the gap between two regions."""
        labels = self.roots["label"][roots]
        order = np.concatenate([np.lexsort([self.rng.random(len(roots)), labels]) for _ in range(_SHUFFLES)])
        one, other = order[:-1], order[1:]
        gaps = np.abs(points[one] - points[other])
        unrelated = (labels[one] == labels[other]) & (roots[one] != roots[other])
        if len(gaps := gaps[unrelated] if unrelated.any() else gaps[gaps.any(axis=1)]):
            spread = np.quantile(gaps, 0.25, axis=0) / _LOWER_QUARTILE_OF_GAPS
            return np.asarray(np.where(spread > 0, spread, gaps.mean(axis=0)))
        return np.asarray(0.01 * self.walk.starts.std(axis=0))

    def _steps(self, part: int, spread: np.ndarray, count: int) -> np.ndarray:
        columns, steps = self.walk.parts[part], np.zeros((count, len(spread)))
        sizes = self.scales[part] * self.rng.lognormal(0, _SPREAD_OF_STEPS, (count, 1))
        steps[:, columns] = sizes * spread[columns] * self.rng.standard_normal((count, len(columns)))
        return steps


class _Memory:
    """Answers that outlive the process. A population that is begun again asks the same again."""

    def __init__(self, walk: Walk, path: Path | None) -> None:
        self._walk, self._saved_at = walk, time.monotonic()
        self._unit = path and WorkUnit(path, "delete it, and type the same command again")
        self._known: Arrays = {}
        if self._unit and self._unit.done:
            with self._unit.arrays() as file:
                self._known = dict(file)

    def ask(self, roots: np.ndarray, points: np.ndarray) -> Arrays:
        key = hashlib.sha256(roots.tobytes() + points.tobytes()).hexdigest()
        if key not in self._known:
            found = self._walk.ask(roots, points)
            kinds = [(name, found[name].dtype) for name in _ANSWERED]
            self._known[key] = np.rec.fromarrays([found[name] for name in _ANSWERED], kinds)
            if self._unit and time.monotonic() - self._saved_at >= journal.SAVE_SECONDS:
                self._unit.write_arrays(self._known, compressed=False)
                self._saved_at = time.monotonic()
        return {name: np.asarray(self._known[key][name]) for name in _ANSWERED}
