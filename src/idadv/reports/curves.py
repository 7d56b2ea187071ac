"""Attack rate against distance, and against queries. Both count confirmed failures, over all starts."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from idadv.reports.style import BLUE, GREY, STRATEGY_NAMES, figure, png
from idadv.search.summary import Tallies, Tally


class Curve(NamedTuple):
    name: str
    tally: Tally
    colour: str
    dashes: str


def rate_curves(tallies: Tallies, strategy: str, budget: int) -> list[tuple[str, bytes]]:
    """A description and a PNG for each."""
    curves = [Curve(STRATEGY_NAMES["random"], tallies.control, GREY, "--")]
    if strategy != "random":
        curves.insert(0, Curve(STRATEGY_NAMES[strategy], tallies.strategy, BLUE, "-"))
    return [
        ("Confirmed attack rate against distance", distance_plot(curves)),
        ("Confirmed attack rate against queries", _plot(curves, "queries", "Queries", budget)),
    ]


def distance_plot(curves: Sequence[Curve]) -> bytes:
    distances = np.concatenate([curve.tally.distance for curve in curves])
    furthest = 1.05 * distances[np.isfinite(distances)].max(initial=0.1)
    return _plot(curves, "distance", "Distance from the start (% of the ranges)", furthest)


def _plot(curves: Sequence[Curve], measure: str, label: str, end: float) -> bytes:
    with figure(4.8, 3.2) as drawn:
        axes = drawn.subplots()
        for name, tally, colour, dashes in curves:
            values = np.sort(getattr(tally, measure))
            found = values[np.isfinite(values)]
            rates = 100 * np.arange(len(found) + 1) / len(values)
            axes.step([0, *found, end], [*rates, rates[-1]], dashes, where="post", color=colour, label=name[-40:])
        axes.set(xlabel=label, ylabel="Confirmed attack rate (%)", xlim=(0, end), ylim=(0, 102))
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
        axes.legend(loc="best", fontsize=9)
        return png(drawn)
