"""Random search, which runs beside every strategy."""

import numpy as np


class RandomSearch:
    """The control: CMA-ES's first generation, drawn again and again."""

    def __init__(self, dim: int, offspring: int, rng: np.random.Generator) -> None:
        self._shape, self._rng = (offspring, dim), rng

    def ask(self) -> np.ndarray:
        return self._rng.standard_normal(self._shape)

    def tell(self, offsets: np.ndarray, scores: np.ndarray) -> None:
        """It learns nothing."""
