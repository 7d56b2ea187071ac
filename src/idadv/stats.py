"""Intervals for rates, ratios and differences."""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

Interval = tuple[float, float]

_Z = NormalDist().inv_cdf(0.975)
_RESAMPLES = 2000
_LEAST_FREEDOM = 3  # with fewer, a fit that is exact by chance gives an interval of no width


def wilson(successes: float, trials: int) -> Interval:
    """Wilson's 95% score interval."""
    centre = (successes + _Z**2 / 2) / (trials + _Z**2)
    half = _Z * np.sqrt(successes * (trials - successes) / trials + _Z**2 / 4) / (trials + _Z**2)
    return (float(centre - half) if successes else 0.0), (float(centre + half) if successes < trials else 1.0)


def rate_interval(outcomes: np.ndarray, groups: np.ndarray | None = None, trials: int | None = None) -> Interval:
    """A 95% interval for the mean of booleans: a bootstrap over groups, never narrower than Wilson's.

    Views of one mesh succeed or fail together, so meshes are what is resampled. A bootstrap alone would give no
    width at a rate of 0 or 1. Shares in [0, 1] vary no more than booleans, so for their mean it errs on the wide side.
    Where outcomes repeat a trial, `trials` counts the distinct ones.
    """
    trials = trials or len(outcomes)
    low, high = wilson(float(outcomes.sum()) * trials / len(outcomes), trials)
    if groups is None:
        return low, high
    ends = _bootstrap(outcomes, groups)
    return min(low, ends[0]), max(high, ends[1])


def curve_band(
    values: np.ndarray, limits: np.ndarray, groups: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The share of `values` that are at most each of the sorted limits, and the ends of its 95% interval there.

    As in `rate_interval`, a bootstrap over groups widens Wilson's interval.
    """
    counts = np.searchsorted(np.sort(values), limits, side="right")
    low, high = np.transpose([wilson(count, len(values)) for count in counts])
    if groups is not None:
        group = np.unique(groups, return_inverse=True)[1]
        tables = np.zeros((group.max() + 1, len(limits) + 1))
        np.add.at(tables, (group, np.searchsorted(limits, values)), 1)
        tables, rng = tables.cumsum(axis=1), np.random.default_rng(0)
        picks = (np.bincount(rng.integers(len(tables), size=len(tables)), minlength=len(tables)) for _ in range(500))
        sums = np.array([pick @ tables for pick in picks])
        ends = np.quantile(sums[:, :-1] / sums[:, -1:], [0.025, 0.975], axis=0)
        low, high = np.minimum(low, ends[0]), np.maximum(high, ends[1])
    return counts / len(values), low, high


def mean_interval(values: np.ndarray, low: float, high: float) -> list[float]:
    """Wilson's for a rate, else Student's, cut to the range that the values can have."""
    from scipy.special import stdtrit

    if values.dtype == bool:
        return list(wilson(int(values.sum()), len(values)))
    half = stdtrit(len(values) - 1, 0.975) * values.std(ddof=1) / np.sqrt(len(values))
    return [max(low, float(values.mean() - half)), min(high, float(values.mean() + half))]


def interval_over_seeds(measured: Sequence[tuple[float, ...]]) -> Interval:
    """A 95% interval for the mean of rates, each given with its own low and high end.

    Two errors add in quadrature: Student's, from how the seeds disagree, and that of the sample. Seeds share meshes or
    photos, so the second may not show in the first, and is not taken to shrink with more seeds.
    """
    from scipy import stats

    rates = [rate for rate, _, _ in measured]
    mean, low, high = np.mean(measured, axis=0)
    if len(rates) == 1:
        return float(low), float(high)
    between = stats.t.ppf(0.975, len(rates) - 1) * stats.sem(rates)
    return max(float(mean - np.hypot(between, mean - low)), 0), min(float(mean + np.hypot(between, high - mean)), 1)


def difference_interval(one: np.ndarray, other: np.ndarray, groups: np.ndarray | None = None) -> Interval:
    """A 95% interval for `one.mean() - other.mean()`, on paired booleans.

    It is Agresti and Min's (2005), which has width even where no pair disagrees, widened by a bootstrap over groups.
    """
    gains, losses, pairs = (one & ~other).sum() + 0.5, (other & ~one).sum() + 0.5, len(one) + 2
    centre = (gains - losses) / pairs
    half = _Z * np.sqrt(gains + losses - (gains - losses) ** 2 / pairs) / pairs
    low, high = max(float(centre - half), -1.0), min(float(centre + half), 1.0)
    ends = (low, high) if groups is None else _bootstrap(one.astype(int) - other, groups)
    return min(low, ends[0]), max(high, ends[1])


def ratio_interval(one: np.ndarray, other: np.ndarray, groups: np.ndarray | None = None) -> tuple[float, Interval]:
    """The geometric mean of paired ratios of positive numbers, with a 95% bootstrap interval over groups or pairs."""
    logs = np.log(one / other)
    low, high = _bootstrap(logs, np.arange(len(logs)) if groups is None else groups)
    return float(np.exp(logs.mean())), (float(np.exp(low)), float(np.exp(high)))


def cost_ratio(costs: np.ndarray, successes: np.ndarray, groups: np.ndarray | None) -> tuple[float, Interval] | None:
    """One method's cost for each success over another's, with a 95% bootstrap interval, if enough succeed for one.

    Both arrays have a row for each method, and a column for each of the trials that they share.
    """
    groups = np.arange(costs.shape[1]) if groups is None else groups
    spent, won = (np.array([resampled_means(row, groups) for row in each]) for each in (costs, successes))
    unbounded = (won == 0).any(axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = np.divide(*(spent / won))
    low = np.quantile(np.where(unbounded, 0, ratios), 0.025, method="lower")
    high = np.quantile(np.where(unbounded, np.inf, ratios), 0.975, method="higher")
    if np.isinf(high):
        return None
    return float(np.divide(*(costs.sum(axis=1) / successes.sum(axis=1)))), (float(low), float(high))


def regress(columns: np.ndarray, values: np.ndarray) -> list[tuple[float, Interval]] | None:
    """Each column's least-squares coefficient with Student's 95% interval, if there are rows to spare for one."""
    from scipy import stats

    freedom = len(values) - columns.shape[1]
    if freedom < _LEAST_FREEDOM or np.linalg.matrix_rank(columns) < columns.shape[1]:
        return None
    solver = np.linalg.pinv(columns)
    fitted = solver @ values
    variance = np.square(values - columns @ fitted).sum() / freedom
    halves = stats.t.ppf(0.975, freedom) * np.sqrt(variance * np.square(solver).sum(axis=1))
    return [(float(each), (float(each - half), float(each + half))) for each, half in zip(fitted, halves, strict=True)]


def rank_correlation(one: Sequence[float], other: Sequence[float]) -> tuple[float, float] | None:
    """Spearman's, and its two-sided p-value by permutation, which is exact for up to seven pairs."""
    from scipy import stats

    if len(one) < 3 or len(set(one)) < 2 or len(set(other)) < 2:
        return None
    shuffles = stats.PermutationMethod(random_state=0)
    found = stats.pearsonr(stats.rankdata(one), stats.rankdata(other), method=shuffles)
    return float(found.statistic), float(found.pvalue)


def _bootstrap(values: np.ndarray, groups: np.ndarray) -> Interval:
    low, high = np.quantile(resampled_means(values, groups), [0.025, 0.975])
    return float(low), float(high)


def resampled_means(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The mean in each bootstrap resample of the groups. Calls with the same groups are paired."""
    group = np.unique(groups, return_inverse=True)[1]
    sums, counts = np.bincount(group, values), np.bincount(group)
    rng = np.random.default_rng(0)
    batches = np.array_split(np.arange(_RESAMPLES), min(1 + len(counts) // 500, _RESAMPLES))  # to bound memory
    picks = (rng.integers(len(counts), size=(len(batch), len(counts))) for batch in batches)
    return np.concatenate([sums[pick].sum(axis=1) / counts[pick].sum(axis=1) for pick in picks])
