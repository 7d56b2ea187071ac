"""Compare two repairs on the same scenes, with intervals that cover both the scenes and the seeds.

Outcomes are booleans with a row for each seed and a column for each scene. A model that was not trained again has one
row. As in `stats.interval_over_seeds`, two errors add in quadrature: Student's, from how the seeds disagree, and that
of a bootstrap over meshes. All seeds see the same scenes, so the second does not shrink with more of them.
"""

import numpy as np
from scipy.special import stdtrit

from idadv.stats import Interval, difference_interval, interval_over_seeds, rate_interval, resampled_means

_Z = 1.96


def mean_rate(outcomes: np.ndarray, meshes: np.ndarray) -> tuple[float, Interval]:
    return float(outcomes.mean()), interval_over_seeds([(row.mean(), *rate_interval(row, meshes)) for row in outcomes])


def risk_ratio(failed: np.ndarray, control: np.ndarray, meshes: np.ndarray) -> tuple[float, Interval] | None:
    """The ratio of the mean risks, with its 95% interval. It is None where too few scenes fail to bound it."""
    failed, control = np.broadcast_arrays(failed, control)
    above, below = (resampled_means(each.mean(axis=0), meshes) for each in (failed, control))
    if not all(each.all() for each in (above, below, failed.any(axis=1), control.any(axis=1))):
        return None
    centre = np.log(failed.mean() / control.mean())
    ends = np.quantile(np.log(above / below), [0.025, 0.975])
    # With few meshes, or models that seldom disagree, a bootstrap is too narrow. This is the error of paired counts.
    disagreements = np.square(failed.mean(axis=0) - control.mean(axis=0)).sum() + 1
    least = _Z * np.sqrt(disagreements / (failed.mean() * control.mean())) / len(meshes)
    seeds = _between_seeds(np.log(failed.mean(axis=1) / control.mean(axis=1)))
    down, up = np.hypot(seeds, np.maximum([centre - ends[0], ends[1] - centre], least))
    return float(np.exp(centre)), (float(np.exp(centre - down)), float(np.exp(centre + up)))


def mean_change(outcomes: np.ndarray, control: np.ndarray, meshes: np.ndarray) -> tuple[float, Interval]:
    """The mean rate less the control's, with its 95% interval."""
    outcomes, control = np.broadcast_arrays(outcomes, control)
    changes = outcomes.mean(axis=1) - control.mean(axis=1)
    low, high = np.mean([difference_interval(*pair, meshes) for pair in zip(outcomes, control, strict=True)], axis=0)
    change = float(changes.mean())
    down, up = np.hypot(_between_seeds(changes), [change - low, high - change])
    return change, (max(change - float(down), -1.0), min(change + float(up), 1.0))


def _between_seeds(values: np.ndarray) -> float:
    count = len(values)
    return float(stdtrit(count - 1, 0.975) * values.std(ddof=1) / np.sqrt(count)) if count > 1 else 0.0
