"""Rates and their intervals, as text for a page or a terminal."""

from collections.abc import Sequence


def points(change: float, interval: Sequence[float]) -> str:
    """A change in a rate. An end near zero keeps a digit, as its sign says whether the interval excludes no change."""
    low, high = (f"{100 * end:+z.0f}" if abs(end) > 0.005 else f"{round(100 * end, 3):+z.1g}" for end in interval)
    return f"{100 * change:+z.0f} ({low} to {high})"


def with_interval(rate: float, interval: Sequence[float], digits: int = 0) -> str:
    return f"{rate:.{digits}%} ({100 * interval[0]:.{digits}f}-{100 * interval[1]:.{digits}f})"
