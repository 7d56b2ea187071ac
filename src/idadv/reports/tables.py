"""The table of rates, as text for a page or a terminal."""

from collections.abc import Sequence
from typing import Any

from idadv.reports.style import STRATEGY_NAMES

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


def points(change: float, interval: Sequence[float]) -> str:
    """A change in a rate. An end near zero keeps a digit, as its sign says whether the interval excludes no change."""
    low, high = (f"{100 * end:+z.0f}" if abs(end) > 0.005 else f"{round(100 * end, 3):+z.1g}" for end in interval)
    return f"{100 * change:+z.0f} ({low} to {high})"


def medians(rates: dict[str, Any]) -> list[str]:
    """Of distance and of queries."""
    if rates["median_distance"] is None:
        return ["none", "none"]
    return [f"{rates['median_distance']:.2f}%", f"{rates['median_queries']:g}"]


def strategies(summary: dict[str, Any]) -> dict[str, dict[str, Any]]:
    if not summary["starts"]:
        return {}
    return {STRATEGY_NAMES[summary["strategy"]]: summary, STRATEGY_NAMES["random"]: summary["random"]}


def with_interval(rate: float, interval: Sequence[float], digits: int = 0) -> str:
    return f"{rate:.{digits}%} ({100 * interval[0]:.{digits}f}-{100 * interval[1]:.{digits}f})"
