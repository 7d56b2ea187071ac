"""Intervals for rates."""

from statistics import NormalDist

import numpy as np

Interval = tuple[float, float]

_Z = NormalDist().inv_cdf(0.975)
_RESAMPLES = 2000


def wilson(successes: float, trials: int) -> Interval:
    """Wilson's 95% score interval."""
    centre = (successes + _Z**2 / 2) / (trials + _Z**2)
    half = _Z * np.sqrt(successes * (trials - successes) / trials + _Z**2 / 4) / (trials + _Z**2)
    return (float(centre - half) if successes else 0.0), (float(centre + half) if successes < trials else 1.0)


def rate_interval(outcomes: np.ndarray, groups: np.ndarray | None = None) -> Interval:
    """A 95% interval for the mean of booleans: a bootstrap over groups, never narrower than Wilson's.

    Views of one mesh succeed or fail together, so meshes are what is resampled. A bootstrap alone would give no
    width at a rate of 0 or 1.
    """
    low, high = wilson(int(outcomes.sum()), len(outcomes))
    if groups is None:
        return low, high
    group = np.unique(groups, return_inverse=True)[1]
    successes, trials = np.bincount(group, outcomes), np.bincount(group)
    rng = np.random.default_rng(0)
    picks = (rng.integers(len(trials), size=len(trials)) for _ in range(_RESAMPLES))
    ends = np.quantile([successes[pick].sum() / trials[pick].sum() for pick in picks], [0.025, 0.975])
    return min(low, float(ends[0])), max(high, float(ends[1]))
