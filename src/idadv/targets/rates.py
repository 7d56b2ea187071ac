"""A search's rates: their table, and their curves against distance and against queries."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from idadv.reports.style import BLUE, GREY, PLOT_WIDTH, Dashes, figure, png
from idadv.reports.tables import with_interval
from idadv.search.strategies import strategy_title
from idadv.search.summary import Tallies, Tally

_MARKS = 4  # on a curve
_LONGEST_NAME, _LONGEST_IN_TWO_COLUMNS = 40, 20
_LEGEND_ROW = 0.19  # inches


HEADINGS = (
    "Space",
    "Search",
    "Starts",
    "Clean accuracy",
    "Attack rate",
    "Confirmed rate",
    "Median distance",
    "Median queries",
    "Projected",
)


def rate_rows(summaries: Sequence[dict[str, Any]]) -> list[list[str]]:
    """Each search's strategy, then its control. Models are named where they differ."""
    several = len({summary["model"] for summary in summaries}) > 1
    return [
        [
            f"{summary['model']}: {summary['space']}" if several else summary["space"],
            name,
            f"{rates['starts']:,}",
            f"{rates['clean_accuracy']:.0%}",
            with_interval(rates["attack_rate"], rates["interval"]),
            with_interval(rates["confirmed_rate"], rates["confirmed_interval"]),
            *medians(rates),
            f"{rates['projected_share']:.0%}",
        ]
        for summary in summaries
        for name, rates in strategies(summary).items()
    ]


def medians(rates: dict[str, Any]) -> list[str]:
    """Of distance and of queries."""
    if rates["median_distance"] is None:
        return ["none", "none"]
    return [f"{rates['median_distance']:.2f}%", f"{rates['median_queries']:g}"]


def strategies(summary: dict[str, Any]) -> dict[str, dict[str, Any]]:
    if not summary["starts"]:
        return {}
    return {strategy_title(summary["strategy"]): summary, strategy_title("random"): summary["random"]}


class Curve(NamedTuple):
    """One of several is `Curve(name, tally, *look(number))`."""

    name: str
    tally: Tally
    colour: str
    dashes: Dashes
    marker: str = ""


def rate_curves(tallies: Tallies, strategy: str, budget: int) -> list[tuple[str, bytes]]:
    """A description and a PNG for each. Both count confirmed failures, over all starts."""
    curves = [Curve(strategy_title("random"), tallies.control, GREY, "--")]
    if strategy != "random":
        curves.insert(0, Curve(strategy_title(strategy), tallies.strategy, BLUE, "-"))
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
