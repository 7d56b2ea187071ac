"""Bins of equal width in people's units, so that a rare end of a range, such as the view from below, has its own."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from idadv.scenes.coordinates import Coordinate
from idadv.targets.error_map.rules import Population

_BINS = {1: 12, 2: 9}  # at most about so many along each, by the number of coordinates


def edges_of(scenes: Population, by: Sequence[Coordinate]) -> list[np.ndarray]:
    return [_edges(each, scenes.column(each), _BINS[len(by)]) for each in by]


def cells(scenes: Population, by: Sequence[Coordinate]) -> Iterator[tuple[list[float], list[float], np.ndarray]]:
    """Each cell's low and high ends, and which scenes it holds. A count's ends are both that count."""
    sides = []
    for each, edges in zip(by, edges_of(scenes, by), strict=True):
        places, inset = np.digitize(scenes.column(each), edges[1:-1]), 0.5 * each.whole
        ends = zip((edges[:-1] + inset).tolist(), (edges[1:] - inset).tolist(), strict=True)
        sides.append([(low, high, places == place) for place, (low, high) in enumerate(ends)])
    for cell in product(*sides):
        lows, highs, held = zip(*cell, strict=True)
        yield list(lows), list(highs), np.logical_and.reduce(held)


def _edges(coordinate: Coordinate, values: np.ndarray, count: int) -> np.ndarray:
    if coordinate.span:
        return np.linspace(*coordinate.span, count + 1)
    low, high = float(values.min()), float(values.max())
    if coordinate.whole:
        return np.arange(low - 0.5, high + 1)
    least = (high - low) / count or 1
    step = next(step for each in (1, 2, 2.5, 5, 10) if (step := each * 10 ** np.floor(np.log10(least))) >= least)
    return np.asarray(np.round(step * np.arange(np.floor(low / step), np.floor(high / step) + 2), 10) + 0.0)
