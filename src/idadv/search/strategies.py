"""Strategies propose steps and hear their scores. They know nothing of supports, models or failures."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Protocol

import numpy as np

from idadv.errors import IdadvError
from idadv.search.shrinking import NEAREST
from idadv.search.sparse import SparseSearch


class Strategy(Protocol):
    def ask(self) -> np.ndarray:
        """(offspring, dim) offsets from the start, in units of each parameter's first step."""

    def tell(self, offsets: np.ndarray, scores: np.ndarray) -> None:
        """Where the proposals ended up, once inside the support, and their scores. Lower is nearer to a failure."""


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


class RandomSearch:
    """The control: CMA-ES's first generation, drawn again and again."""

    def __init__(self, dim: int, offspring: int, rng: np.random.Generator) -> None:
        self._shape, self._rng = (offspring, dim), rng

    def ask(self) -> np.ndarray:
        return self._rng.standard_normal(self._shape)

    def tell(self, offsets: np.ndarray, scores: np.ndarray) -> None:
        """It learns nothing."""


CONTROL = "random"
STRATEGIES: dict[str, Callable[[int, int, np.random.Generator], Strategy]] = {
    "cma": CmaEs,
    "cma-diagonal": partial(CmaEs, diagonal=True),
    NEAREST: SparseSearch,
    CONTROL: RandomSearch,
}


def check_strategy(name: str) -> None:
    if name not in STRATEGIES:
        raise IdadvError(f"There is no strategy {name!r}; use one of {', '.join(STRATEGIES)}.")
