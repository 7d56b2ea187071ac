"""`sparse`: go on after a failure, and give every later proposal a smaller `distance` than the nearest failure so far.

Distance sums the parameters' changes, so the nearest failure usually moves only the few that matter most. CMA-ES
moves them all, and spends a small budget on learning which to leave alone. This strategy moves few at a time.
It is also what `nearest` does on a target that has no measure but `distance`.
"""

import numpy as np

from idadv.search.attack import Attack, Failure
from idadv.search.judge import Verdicts
from idadv.search.protocols import distance

FIRST_STEP = 0.2  # of each parameter's width, so that no parameter costs more distance than another
SHRINK = 0.85  # of the nearest failure's distance

MAX_PROBING_GENERATIONS = 6
PARENTS = 4
GUIDES = 10  # the best moves, whose parameters are the likeliest to be changed
KEPT = 300
EVEN_SHARE = 0.3  # of the choice of parameters, so that none is ever ruled out
LENGTH_PENALTY = 0.2  # of the start's score, for a move as long as the reach
MUTATION = 0.45  # of the parent's length
DROP_CHANCE = 0.35
FRESH_CHANCE = 0.15  # twice that before the first failure
GROWTH = 1.4  # the most that a child outgrows its parent before the first failure
FRESH_GROWTH, LONGEST_FRESH, TYPICAL_LENGTH = 1.15, 7.5, 3.0  # in first steps


def into_ball(moves: np.ndarray, radius: float) -> np.ndarray:
    """The nearest rows whose absolute values sum to at most `radius` (Duchi et al. 2008). Small moves become none."""
    sizes = np.abs(moves)
    excess = np.sort(sizes, axis=1)[:, ::-1].cumsum(axis=1) - radius
    cut = (excess / np.arange(1, moves.shape[1] + 1)).max(axis=1, keepdims=True).clip(min=0)
    return np.asarray(np.sign(moves) * (sizes - cut).clip(min=0))


def pulled_in(move: np.ndarray, count: int) -> np.ndarray:
    """Ever shorter versions of a failure's move: by turns scaled down, and with its small parts dropped."""
    length, shares = np.abs(move).sum(), np.linspace(0.9, 0.1, count)
    return np.array([into_ball(move[None], s * length)[0] if i % 2 else s * move for i, s in enumerate(shares)])


class SparseSearch:
    """It first steps along single parameters. Then it mutates its best moves: outwards, until it is given a `reach`."""

    def __init__(self, dim: int, offspring: int, rng: np.random.Generator) -> None:
        self.reach: float | None = None  # the length that moves should have, as a sum of absolute offsets
        self._dim, self._offspring, self._rng = dim, offspring, rng
        self._probing = min(-(-2 * dim // offspring), MAX_PROBING_GENERATIONS)
        self._probes = rng.permutation(2 * dim)
        self._moves, self._scores = np.empty((0, dim)), np.empty(0)
        self._generation, self._start_score = 0, 0.0

    def ask(self) -> np.ndarray:
        self._generation += 1
        if self._generation <= self._probing:
            return self._probe()
        best = np.argsort(self._fitness(), kind="stable")[:KEPT]
        self._moves, self._scores = self._moves[best], self._scores[best]
        usage = np.abs(self._moves[:GUIDES]).sum(axis=0) + 1e-9
        chances = (1 - EVEN_SHARE) * usage / usage.sum() + EVEN_SHARE / self._dim
        fresh = self._rng.random(self._offspring) < FRESH_CHANCE * (2 if self.reach is None else 1)
        return np.array([self._fresh(chances) if is_fresh else self._child(chances) for is_fresh in fresh])

    def tell(self, offsets: np.ndarray, scores: np.ndarray) -> None:
        self._moves = np.vstack([self._moves, np.where(np.abs(offsets) < 5e-4, 0, offsets)])  # rounding is no move
        self._scores = np.concatenate([self._scores, scores])
        if self._generation <= self._probing:
            self._start_score = max(float(np.median(self._scores)), 1e-3)

    def _probe(self) -> np.ndarray:
        """A step each way along each parameter, and shorter ones once those run out."""
        laps, places = np.divmod((self._generation - 1) * self._offspring + np.arange(self._offspring), 2 * self._dim)
        axes, backwards = np.divmod(self._probes[places], 2)
        moves = np.zeros((self._offspring, self._dim))
        moves[np.arange(self._offspring), axes] = (1 - 2 * backwards) / (1 + laps)
        return moves

    def _fitness(self) -> np.ndarray:
        """A move beyond the reach keeps only a part of its gain, as it will have to be shortened."""
        lengths, start = np.abs(self._moves).sum(axis=1), self._start_score
        kept = 1.0 if self.reach is None else (self.reach / np.maximum(lengths, self.reach)) ** 2
        penalty = LENGTH_PENALTY * start * lengths / (self.reach or TYPICAL_LENGTH)
        return np.asarray(start + (self._scores - start) * kept + penalty)

    def _child(self, chances: np.ndarray) -> np.ndarray:
        rng = self._rng
        move = self._moves[rng.integers(min(PARENTS, len(self._moves)))].copy()
        length, moved = np.abs(move).sum() or 1.0, np.flatnonzero(move)
        if len(moved) > 1 and rng.random() < DROP_CHANCE:
            move[rng.choice(moved)] = 0
        move += MUTATION * length * self._noise(chances, most=max(2, self._dim // 5))
        return np.asarray(move * (rng.uniform(1, GROWTH) if self.reach is None else self.reach / np.abs(move).sum()))

    def _fresh(self, chances: np.ndarray) -> np.ndarray:
        move = self._noise(chances, most=max(3, self._dim // 3))
        growing = min(FRESH_GROWTH ** min(self._generation, 100), LONGEST_FRESH)
        return np.asarray(move * (self.reach or growing) / np.abs(move).sum())

    def _noise(self, chances: np.ndarray, most: int) -> np.ndarray:
        count = self._rng.integers(1, min(most, self._dim) + 1)
        noise = np.zeros(self._dim)
        noise[self._rng.choice(self._dim, count, replace=False, p=chances)] = self._rng.standard_normal(count)
        return noise


class ShrinkingAttack(Attack):
    """It spends its whole budget, and keeps its nearest confirmed failure. The control shrinks in the same way.

    A generation after a find tries shorter versions of it. The others are the strategy's, moved into a ball.
    """

    shrinks, first_step = True, FIRST_STEP
    _pulled: Failure | None = None
    _pulling = False

    def moves(self) -> np.ndarray:
        if self.confirmed is None:
            return super().moves()
        space = self.problem.space
        nearest = (self.confirmed.point - space.start) / space.widths
        self._pulling, self._pulled = self.confirmed is not self._pulled and not self._pulling, self.confirmed
        if self._pulling:
            return np.asarray(pulled_in(nearest, self.offspring) * space.widths)
        radius = SHRINK * np.abs(nearest).sum()
        if isinstance(self.strategy, SparseSearch):
            self.strategy.reach = radius / FIRST_STEP
        return np.asarray(into_ball(super().moves() / space.widths, radius) * space.widths)

    def hear(self, points: np.ndarray, verdicts: Verdicts) -> list[Failure]:
        def length(failure: Failure) -> float:
            return distance(self.problem.space, failure.point)

        limit = length(self.confirmed) if self.confirmed else np.inf  # the support's projection may lengthen a move
        return sorted((each for each in super().hear(points, verdicts) if length(each) < limit), key=length)
