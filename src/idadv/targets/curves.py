"""Attack rate against distance, and against queries. Both count confirmed failures, over all starts."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from idadv.reports.style import BLUE, GREY, PLOT_WIDTH, STRATEGY_NAMES, Dashes, figure, png
from idadv.search.summary import Tallies, Tally

_MARKS = 4  # on a curve
_LONGEST_NAME, _LONGEST_IN_TWO_COLUMNS = 40, 20
_LEGEND_ROW = 0.19  # inches


class Curve(NamedTuple):
    """One of several is `Curve(name, tally, *look(number))`."""

    name: str
    tally: Tally
    colour: str
    dashes: Dashes
    marker: str = ""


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
    columns = 2 if max(len(curve.name) for curve in curves) <= _LONGEST_IN_TWO_COLUMNS else 1
    with figure(PLOT_WIDTH, 3.2 + _LEGEND_ROW * -(-len(curves) // columns)) as drawn:
        axes = drawn.subplots()
        for number, curve in enumerate(curves):
            values = np.sort(getattr(curve.tally, measure))
            # Each curve has its marks at places of its own, so that curves which coincide all show.
            marks = end * (np.arange(_MARKS) + (number + 0.5) / len(curves)) / _MARKS
            places = np.unique([0, *values[np.isfinite(values)], *marks, end])
            axes.step(
                places,
                100 * np.searchsorted(values, places, side="right") / len(values),
                where="post",
                color=curve.colour,
                linestyle=curve.dashes,
                marker=curve.marker,
                markersize=5,
                markevery=np.searchsorted(places, marks).tolist(),
            )
        axes.set(xlabel=label, ylabel="Confirmed attack rate (%)", xlim=(0, end), ylim=(-2, 102))
        axes.locator_params(axis="x", integer=measure == "queries", steps=[1, 2, 5, 10])
        names = [curve.name[-_LONGEST_NAME:] for curve in curves]  # as labels, those that begin with _ would be hidden
        drawn.legend(axes.get_lines(), names, loc="outside lower center", ncols=columns, handlelength=4)
        return png(drawn)
