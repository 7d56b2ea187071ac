"""`nearest`: go on after a failure, in search of one that looks more like the start.

A query costs a render, but a candidate's rough look costs almost nothing. So each generation makes many candidates that
look nearer than the best failure so far, and a Gaussian process of the margin picks the few to ask about, by Thompson
sampling. Lengths here are in the space's own units of nearness, where 1 is a modest move.
"""

from typing import cast

import numpy as np

from idadv.search.attack import Attack, Failure
from idadv.search.judge import Verdicts
from idadv.search.protocols import VisualSpace, strictly_inside
from idadv.search.strategies.surrogate import Surrogate

FIRST_REACH, GROWTH, FURTHEST = 0.4, 1.2, 12  # it grows each generation, until a failure is confirmed
SHORTEST, LONGEST = 0.55, 0.97  # a candidate's length, as a share of the reach
UNSEEN_STEP = 0.25  # of a width, along directions that change no picture but may lead away from the support's edge

CANDIDATES = 160
PARENTS = 8  # the best points so far, which most candidates lie near
FRESH_SHARE = 0.3  # of the candidates, which lie anywhere
MUTATIONS = 0.1, 1  # the least and the most, as a share of the reach
REMEMBERED = 150  # points that the surrogate is fitted to
DARING = 0.7  # times the surrogate's own doubt
_TINY = 1e-9


class WithinReach:
    """The control: random directions, as long as the search's would be. It learns only how long a move really looks."""

    def __init__(self, space: VisualSpace, offspring: int, rng: np.random.Generator) -> None:
        self.space, self.offspring, self.rng = space, offspring, rng
        self.reach, self.binding = FIRST_REACH, False  # once it is binding, a longer move is of no use
        self.spread, features = _even_spread(space)
        self.moves, self.looks = np.empty((0, len(space.start))), np.empty((0, features))
        self.margins, self.nearness = np.empty(0), np.empty(0)

    def ask(self) -> np.ndarray:
        stretch = np.median(self.stretches[-3 * self.offspring :]) if len(self.moves) else 1
        return self._offsets(self.candidates(self._noise(4 * self.offspring), self.reach / stretch))

    def tell(self, offsets: np.ndarray, scores: np.ndarray) -> None:
        """It needs more than scores, and has them from `observe`."""

    def observe(self, points: np.ndarray, margins: np.ndarray, nearness: np.ndarray) -> None:
        self.moves = np.vstack([self.moves, points - self.space.start])
        self.looks = np.vstack([self.looks, self.space.looks(points)])
        self.margins, self.nearness = np.append(self.margins, margins), np.append(self.nearness, nearness)

    @property
    def stretches(self) -> np.ndarray:
        """Each point's measured nearness, over what its rough look foretold."""
        return np.asarray((self.nearness + _TINY) / (np.linalg.norm(self.looks, axis=1) + _TINY)).clip(0.05, 20)

    def candidates(self, moves: np.ndarray, length: float) -> np.ndarray:
        """Points in those directions that look up to `length` away, and lie inside the support.

        One that leaves it bounces back by a random part of the way, so that none gathers on the edge.
        """
        space = self.space
        wanted = length * (LONGEST - (LONGEST - SHORTEST) * self.rng.random(len(moves)) ** 2)
        for _ in range(2):  # a look is only nearly in proportion to its move
            lengths = np.linalg.norm(space.looks(space.start + moves), axis=1)
            points = space.start + moves * (wanted / (lengths + _TINY)).clip(max=8)[:, None]
            edge = space.project(points)
            moves = edge + (edge - points) * self.rng.random(points.shape) / 2 - space.start
        points = (space.start + moves).astype(np.float32)
        inside = points[space.contains(points)]
        return np.asarray(inside if len(inside) > len(points) / 20 else space.project(points))  # as on a fixed radius

    def _noise(self, count: int) -> np.ndarray:
        return np.asarray(self.reach * self.rng.standard_normal((count, len(self.spread))) @ self.spread)

    def _offsets(self, points: np.ndarray) -> np.ndarray:
        """A whole generation, even in a corner so tight that too few candidates are left."""
        space = self.space
        chosen = np.resize(points if len(points) else space.start, (self.offspring, len(space.start)))
        return np.asarray((chosen.astype(np.float64) - space.start) / space.steps)


class ModelledSearch(WithinReach):
    def ask(self) -> np.ndarray:
        if len(self.moves) < self.offspring:
            return super().ask()
        promise = self._promise()
        parents = np.argsort(promise, kind="stable")[:PARENTS]
        length = self.reach / np.median(self.stretches[parents])
        points = self.candidates(self._mutants(self.moves[parents]), length)
        return self._offsets(points[self._choose(points, length, promise)] if len(points) > self.offspring else points)

    def _promise(self) -> np.ndarray:
        """The margin that each point would have within the reach. A longer move keeps only a part of its gain."""
        at_start = max(np.median(self.margins[: self.offspring]), 0.1)
        kept = np.minimum(1, self.reach / (self.nearness + _TINY)) ** 1.5
        return np.asarray(at_start + (self.margins - at_start) * kept)

    def _mutants(self, parents: np.ndarray) -> np.ndarray:
        rng = self.rng
        chosen = parents[(rng.random(CANDIDATES) ** 2 * len(parents)).astype(int)]  # the better, the likelier
        sizes = np.exp(rng.uniform(np.log(MUTATIONS[0]), np.log(MUTATIONS[1]), (CANDIDATES, 1)))
        return np.asarray(chosen * (rng.random((CANDIDATES, 1)) > FRESH_SHARE) + sizes * self._noise(CANDIDATES))

    def _choose(self, points: np.ndarray, length: float, promise: np.ndarray) -> list[int]:
        """For each guess at the margins: the nearest point that fails, or else the one that comes closest to it."""
        unlike = np.abs(np.log(self.nearness / self.reach + _TINY)) + 0.15 * promise / (promise.std() + _TINY)
        known, looks = np.argsort(unlike, kind="stable")[:REMEMBERED], self.space.looks(points)
        surrogate, margins = Surrogate(self.looks[known] / length, looks / length), self.margins[known]
        shares = np.linalg.norm(looks, axis=1) * np.exp(surrogate.mean(np.log(self.stretches[known]))) / self.reach
        useless, chosen = self.binding & (shares > 1), list[int]()
        for guess in surrogate.mean(margins) + DARING * surrogate.deviations(margins, self.offspring, self.rng):
            order = np.lexsort([np.where(guess < 0, shares, guess), guess >= 0, useless]).tolist()
            chosen.append(next(row for row in order if row not in chosen))
        return chosen


def _even_spread(space: VisualSpace) -> tuple[np.ndarray, int]:
    """What turns white noise into moves that change the look equally in all ways, by about 1; and a look's size."""
    step, probes = 0.01, np.diag(space.widths)
    slopes = (space.looks(space.start + step * probes) - space.looks(space.start - step * probes)) / (2 * step)
    strengths, directions = np.linalg.eigh(slopes @ slopes.T)
    spread = directions / np.sqrt(strengths.clip(min=0) + UNSEEN_STEP**-2) @ directions.T
    return spread * space.widths / max(float(np.linalg.norm(spread @ slopes)), 1), slopes.shape[1]


class NearestAttack(Attack):
    """It spends its whole budget, and keeps its nearest confirmed failure that is not on the edge of the support."""

    shrinks = True

    def domain(self) -> VisualSpace:
        return cast(VisualSpace, self.problem.space)

    def hear(self, points: np.ndarray, verdicts: Verdicts) -> list[Failure]:
        limit = self.confirmed.nearness if self.confirmed else np.inf
        nearer = [each for each in super().hear(points, verdicts) if each.nearness < limit]
        inside = [each for each in nearer if strictly_inside(self.domain().without_limit(), each.point)]
        return sorted(inside, key=lambda each: each.nearness)

    def learn(self, points: np.ndarray, verdicts: Verdicts) -> None:
        strategy = cast(WithinReach, self.strategy)
        if (judged := verdicts.inside & verdicts.visible).any():
            strategy.observe(points[judged], verdicts.scores[judged], verdicts.nearness[judged])
        if self.confirmed:
            strategy.reach, strategy.binding = max(self.confirmed.nearness, _TINY), True
        else:  # a limit, or the support, may stop the moves from growing
            strategy.reach = min(GROWTH * strategy.reach, FURTHEST, 2 * strategy.nearness.max(initial=FIRST_REACH))
