"""A Gaussian process with fixed scales. scikit-learn's costs more for each fit than the renders that it would save."""

import numpy as np
from scipy.linalg import solve_triangular

LENGTH = 0.7  # over which values stay alike, where the inputs of interest lie about 1 from the origin
NOISE = 0.06  # of a value, over the deviation of the smooth part


class Surrogate:
    """A constant, a slope and a Matérn 3/2 term, at given new inputs. Only its amplitude is fitted."""

    def __init__(self, known: np.ndarray, new: np.ndarray) -> None:
        self._factor = np.linalg.cholesky(_covariance(known, known) + NOISE**2 * np.eye(len(known)))
        self._weights, self._new = self._whitened(_covariance(known, new)), new

    def mean(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(values.mean() + self._whitened(values - values.mean()) @ self._weights)

    def deviations(self, values: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        """(count, new): joint draws from the posterior, less its mean."""
        amplitude = np.sqrt(np.square(self._whitened(values - values.mean())).mean())
        left = _covariance(self._new, self._new) - self._weights.T @ self._weights + NOISE**2 * np.eye(len(self._new))
        return np.asarray(amplitude * rng.standard_normal((count, len(left))) @ np.linalg.cholesky(left).T)

    def _whitened(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(solve_triangular(self._factor, values, lower=True, check_finite=False))


def _covariance(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    products = one @ other.T
    squares = np.square(one).sum(axis=1, keepdims=True) + np.square(other).sum(axis=1) - 2 * products
    apart = np.sqrt(3 * squares.clip(min=0)) / LENGTH
    return np.asarray(1 + products + (1 + apart) * np.exp(-apart))
