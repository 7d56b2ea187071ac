"""Whether two samples of points come from different distributions."""

import numpy as np

_FALSE_ALARMS = 1e-3


def differ(one: np.ndarray, other: np.ndarray, tests: int = 1) -> bool:
    """Kolmogorov-Smirnov tests, with Bonferroni's correction over them and over so many calls.

    Each coordinate is tested. Slight differences in many add up in a rare corner, so their best sum is tested too, and
    so are the distances from each sample's centre in its own metric, which show correlations. Those three are fitted on
    one half of the points and tested on the other.
    """
    from scipy.stats import ks_2samp

    halves = [np.array_split(sample, 2) for sample in (one, other)]
    fitted, tested = zip(*halves, strict=True)
    centre, scale = np.vstack(fitted).mean(axis=0), np.vstack(fitted).std(axis=0) + 1e-12

    def moments(points: np.ndarray) -> np.ndarray:
        return np.hstack([standard := (points - centre) / scale, np.square(standard)])

    gap = moments(fitted[0]).mean(axis=0) - moments(fitted[1]).mean(axis=0)
    metrics = [(each.mean(axis=0), np.linalg.pinv(np.atleast_2d(np.cov(each.T)), hermitian=True)) for each in fitted]

    def summed(points: np.ndarray) -> np.ndarray:
        distances = [((points - mean) @ metric * (points - mean)).sum(axis=1) for mean, metric in metrics]
        return np.column_stack([moments(points) @ gap, *distances])

    pairs = ((one, other), (summed(tested[0]), summed(tested[1])))
    chances = np.concatenate([ks_2samp(*pair, axis=0, method="asymp").pvalue for pair in pairs])
    return bool(chances.min() * len(chances) * tests < _FALSE_ALARMS)
