"""CMA-ES, the strategy of the published CMA-Search."""

import warnings

import numpy as np


class CmaEs:
    """pycma's CMA-ES, on a generator of its own. The engine decides when to stop, so pycma's rules are never asked."""

    def __init__(self, dim: int, offspring: int, rng: np.random.Generator, *, diagonal: bool = False) -> None:
        options = {
            "popsize": offspring,
            "seed": np.nan,
            "randn": lambda *shape: rng.standard_normal(shape),
            "CMA_mirrors": 0,  # small populations would mirror samples, using NumPy's global generator
            "CMA_diagonal": diagonal,
            "verbose": -9,
        }
        with warnings.catch_warnings(action="ignore"):
            import cma

            options["AdaptSigma"] = cma.sigma_adaptation.CMAAdaptSigmaCSA  # as would the default from 300 dimensions
            self._cma = cma.CMAEvolutionStrategy(np.zeros(dim), 1.0, options)

    def ask(self) -> np.ndarray:
        return np.array(self._cma.ask())

    def tell(self, offsets: np.ndarray, scores: np.ndarray) -> None:
        """Told its own proposals, the mean would drift outside the support, where scores are flat, and stay."""
        with warnings.catch_warnings(action="ignore"):  # of flat scores, which are common and harmless
            self._cma.tell(list(offsets), scores.tolist(), check_points=True)
