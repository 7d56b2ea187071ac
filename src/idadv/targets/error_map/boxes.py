"""Find boxes in which failures are dense, among points whose coordinates are ranks.

A box is scored by a likelihood ratio: its points fail at a rate of their own, against all points failing at the base
rate. A likelihood does not depend on how the points were chosen, so they may have been chosen adaptively. From it is
taken the box's cost: the logarithm of about how many boxes are as detailed.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import log
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

RANKS = 4096
MOST_RANGES = 3  # in a box, beside its class
SMALLEST_SHARE = 0.0005

_BINS = 32
_WIDTHS = (1, 2, 3, 4, 6, 8, 11, 16, 22, 27)  # of the beam's ranges, in bins
_LEAST_ODDS_RATIO = 5  # a box is scored as if it raised the odds of failure at least so much, which keeps it sharp
_LEAST_STEP = 1.4  # the same, for a box that the beam may go on from
_SHARP_RATE = 0.75  # at which exact ranges are sought, too narrow for the beam's bins
_WIDEST = 0.9  # a range that keeps more of the scenes says too little
_EDGE_COST = 2.0
_LOOSENED = 5  # of the beam's best boxes have each range sought again, exactly
_POLISHES = 4
_TRIED = 3  # of the columns' best ranges, in each move of a polish


class Range(NamedTuple):
    """From `low` up to but without `high`. If `high` is the lower, it goes round through 0."""

    column: int
    low: int
    high: int

    def holds(self, ranks: np.ndarray) -> np.ndarray:
        """`ranks` has a row for each column."""
        above, below = ranks[self.column] >= self.low, ranks[self.column] < self.high
        return np.asarray(above & below if self.low < self.high else above | below)

    @property
    def width(self) -> int:
        return (self.high - self.low - 1) % RANKS + 1


Box = tuple[Range, ...]  # in the order of their columns


def inside(box: Box, ranks: np.ndarray) -> np.ndarray:
    held = np.ones(ranks.shape[1], bool)
    for each in box:
        held &= each.holds(ranks)
    return held


class Grid:
    """The columns, and the coarse ranges that the beam tries. Column 0 is the class, and the others are ranks."""

    def __init__(self, ranks: np.ndarray, wraps: Sequence[bool]) -> None:
        """`ranks` are those of many plain draws. `wraps` has an entry for each column after the class."""
        self.wraps, self.classes = np.array([False, *wraps]), int(ranks[0].max()) + 1
        size = max(RANKS, self.classes)
        self._below = [np.r_[0, np.bincount(row, minlength=size).cumsum()] / len(row) for row in ranks]
        self.first_bin = np.r_[0, self.classes + _BINS * np.arange(len(ranks))]
        ranges = [Range(0, label, label + 1) for label in range(self.classes)]
        for column in range(1, len(ranks)):
            below = self._below[column]  # ties make some ranges the same
            ranges += {(below[each.low], below[each.high]): each for each in self._coarse(column)}.values()
        self.ranges = [each for each in ranges if 0 < self.share((each,)) <= _WIDEST]
        self.columns, lows, highs = np.array(self.ranges, int).reshape(-1, 3).T
        step = np.where(self.columns == 0, 1, RANKS // _BINS)
        self.lows, self.highs = (self.first_bin[self.columns] + ends // step for ends in (lows, highs))
        self.shares = np.array([self.share((each,)) for each in self.ranges])
        self.costs = np.array([self.cost((each,)) for each in self.ranges])

    def share(self, box: Box) -> float:
        """Of all scenes, were the columns independent."""
        share = 1.0
        for column, low, high in box:
            share *= self._below[column][high] - self._below[column][low] + (high < low)
        return share

    def cost(self, box: Box) -> float:
        cost = 0.0
        for each in box:
            if each.column == 0:
                cost += log(self.classes)
            elif not self.wraps[each.column] and (each.low == 0 or each.high == RANKS):
                cost += log(len(self.wraps)) + _EDGE_COST
            else:
                cost += log(len(self.wraps) / max(min(share := self.share((each,)), 1 - share), 1 / RANKS)) + _EDGE_COST
        return float(cost)

    def widened(self, each: Range, by: float) -> Range:
        """With so many of its widths added at each end."""
        more = round(by * each.width)
        if each.column == 0:
            return Range(0, 0, self.classes)
        if self.wraps[each.column] and each.width + 2 * more < RANKS:
            return Range(each.column, (each.low - more) % RANKS, (each.high + more - 1) % RANKS + 1)
        if self.wraps[each.column]:
            return Range(each.column, 0, RANKS)
        return Range(each.column, max(each.low - more, 0), min(each.high + more, RANKS))

    def bins(self, ranks: np.ndarray) -> np.ndarray:
        """(points, columns), numbered through all the columns."""
        return np.ascontiguousarray(np.vstack([ranks[:1], ranks[1:] // (RANKS // _BINS)]).T + self.first_bin[:-1])

    def _coarse(self, column: int) -> list[Range]:
        step, ranges = RANKS // _BINS, []
        for width in _WIDTHS:
            last = _BINS - 1 if self.wraps[column] else _BINS - width
            for low in sorted({*range(0, last, max(width // 3, 1)), last}):
                ranges.append(Range(column, low * step, ((low + width - 1) % _BINS + 1) * step))
        return ranges


@dataclass(frozen=True)
class Evidence:
    """Points that have been answered."""

    grid: Grid
    ranks: np.ndarray  # (columns, points)
    failed: np.ndarray
    base: float  # the rate of failure among plain draws

    def without(self, box: Box) -> "Evidence":
        rest = ~inside(box, self.ranks)
        return Evidence(self.grid, self.ranks.compress(rest, axis=1), self.failed[rest], self.base)

    def score(self, box: Box) -> float:
        """Above 0, it is more than chance would give among the boxes of its kind."""
        failed = self.failed[inside(box, self.ranks)]
        return float(self._ratio(failed.sum(), len(failed), self._least_rate)) - self.grid.cost(box)

    def beam(self, width: int) -> list[tuple[float, Box]]:
        """Boxes with their scores, best first. Each step adds a coarse range to the `width` best of the step before."""
        grid, bins = self.grid, self.grid.bins(self.ranks)
        found: list[tuple[float, Box]] = []
        parents: dict[Box, np.ndarray] = {(): np.arange(len(self.failed))}
        while parents and grid.ranges:
            boxes = list(parents)
            wrong, count = self._counts(bins, list(parents.values()))
            allowed = (wrong > self._raised(_LEAST_STEP) * count) & (
                count < np.array([[len(each)] for each in parents.values()])
            )
            for row, box in zip(allowed, boxes, strict=True):
                row &= self._free(box)[grid.columns] & (grid.shares * grid.share(box) >= SMALLEST_SHARE)
            parent, added = np.nonzero(allowed)
            wrong, count = wrong[allowed], count[allowed]
            costs = np.array([grid.cost(box) for box in boxes])[parent] + grid.costs[added]
            # A box on its way to a sharp one is not yet sharp, so the beam asks for no least rate.
            promise = self._ratio(wrong, count, self.base) - costs / 2
            best = np.argpartition(-promise, min(2 * width, len(promise) - 1))[: 2 * width] if len(promise) else parent
            best = best[np.lexsort((best, -promise[best]))]
            scores = self._ratio(wrong[best], count[best], self._least_rate) - costs[best]
            children: dict[Box, np.ndarray] = {}
            for place, score in zip(best.tolist(), scores.tolist(), strict=True):
                box, new = boxes[parent[place]], grid.ranges[added[place]]
                if len(children) < width and (child := tuple(sorted((*box, new)))) not in children:
                    children[child] = parents[box][new.holds(self.ranks).take(parents[box])]
                    found.append((score, child))
            parents = children
        found.sort(reverse=True)
        loosened = [tuple(each for each in box if each != side) for _, box in found[:_LOOSENED] for side in box]
        sharp = max(_SHARP_RATE, self._least_rate)
        exact = {new for box in {(), *loosened} for new in self._narrowed(box, sharp)}
        return sorted(found + [(self.score(box), box) for box in exact], reverse=True)

    def polish(self, box: Box) -> Box:
        """Move, drop, add or exchange one range at a time, while the score rises."""
        score = self.score(box := self._pruned(box))
        for _ in range(_POLISHES):
            before, failed = box, self.failed[inside(box, self.ranks)]
            rate = max((failed.sum() + 1) / (len(failed) + 2), self._least_rate)
            for column in [*(each.column for each in box), None]:
                rest = tuple(each for each in box if each.column != column)
                for other in (rest, *self._narrowed(rest, rate)):
                    if other and other != box and (now := self.score(other)) >= score and self._pruned(other) == other:
                        box, score = other, now
            if box == before:
                break
        return box

    def _pruned(self, box: Box) -> Box:
        """Without the ranges whose inside fails no more often than their outside, beyond what chance would give.

        The score alone would keep them, where it gains by cutting a chance piece off a region of middling rate.
        """

        def fit(failed: np.ndarray) -> float:
            counts = np.array([failed.sum(), len(failed) - failed.sum()])
            return float(xlogy(counts, counts / max(len(failed), 1)).sum())

        def worth(side: Range) -> float:
            rest = inside(tuple(each for each in box if each != side), self.ranks)
            failed, kept = self.failed[rest], side.holds(self.ranks)[rest]
            return fit(failed[kept]) + fit(failed[~kept]) - fit(failed) - self.grid.cost((side,))

        while len(box) > 1 and (least := min((worth(side), side) for side in box))[0] <= 0:
            box = tuple(each for each in box if each != least[1])
        return box

    @property
    def _least_rate(self) -> float:
        return self._raised(_LEAST_ODDS_RATIO)

    def _raised(self, odds_ratio: float) -> float:
        return odds_ratio * self.base / (1 + (odds_ratio - 1) * self.base)

    def _ratio(self, wrong: np.ndarray, count: np.ndarray | int, least: float) -> np.ndarray:
        rate = np.maximum(wrong / np.maximum(count, 1), least)
        return np.asarray(xlogy(wrong, rate / self.base) + xlogy(count - wrong, (1 - rate) / (1 - self.base)))

    def _free(self, box: Box) -> np.ndarray:
        """Which columns may be added to it."""
        free = np.full(len(self.ranks), sum(each.column > 0 for each in box) < MOST_RANGES)
        free[0] = True
        free[[each.column for each in box]] = False
        return free

    def _counts(self, bins: np.ndarray, members: list[np.ndarray]) -> np.ndarray:
        """(2, boxes, ranges): the failures and the points that each box would keep, with each coarse range added."""
        grid, size = self.grid, self.grid.first_bin[-1]
        below = np.zeros((2, len(members), size + 1), np.int32)
        for place, rows in enumerate(members):
            below[0, place, 1:] = np.bincount(bins[rows[self.failed[rows]]].ravel(), minlength=size)
            below[1, place, 1:] = np.bincount(bins.take(rows, axis=0).ravel(), minlength=size)
        below = below.cumsum(axis=2, dtype=np.int32)
        counts = below.take(grid.highs, axis=2) - below.take(grid.lows, axis=2)
        return np.asarray(counts + (grid.highs < grid.lows) * below[..., grid.classes, None])

    def _narrowed(self, box: Box, rate: float) -> list[Box]:
        """The box with one more range, in a few ways: those that keep most evidence for `rate`, by maximum subarray."""
        rows = np.flatnonzero(inside(box, self.ranks))
        weights = np.where(self.failed[rows], np.log(rate / self.base), np.log((1 - rate) / (1 - self.base)))
        found = []
        for column in np.flatnonzero(self._free(box)).tolist() if len(rows) else ():
            sums = np.bincount(self.ranks[column].take(rows), weights)
            if column == 0:
                found.append((sums.max(), Range(0, int(sums.argmax()), int(sums.argmax()) + 1)))
                continue
            taken = np.flatnonzero(sums)
            # An edge lies midway between the last point inside and the first outside.
            edges, below = np.r_[0, (taken[:-1] + taken[1:]) // 2 + 1, RANKS], np.r_[0, sums[taken].cumsum()]
            high = int((below - np.minimum.accumulate(below)).argmax())
            ends = [(int(below[: high + 1].argmin()), high)]
            if self.grid.wraps[column]:
                low = int((np.maximum.accumulate(below) - below).argmax())
                ends.append((low, int(below[: low + 1].argmax())))
            else:
                ends += [(0, int(below.argmax())), (int(below.argmin()), len(taken))]
            for low, high in dict.fromkeys(ends):
                if low != high and abs(high - low) < len(taken):
                    gain = below[high] - below[low] + below[-1] * (high < low)
                    found.append((gain, Range(column, int(edges[low]) % RANKS, int(edges[high]) or RANKS)))
        room = SMALLEST_SHARE / self.grid.share(box)
        fitting = [
            (self.grid.cost((new,)) - gain, new) for gain, new in found if room <= self.grid.share((new,)) <= _WIDEST
        ]
        return [tuple(sorted((*box, new))) for _, new in sorted(fitting)[:_TRIED]]
