"""What training, evaluation and the benchmarks ask of a data set."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import numpy as np


class Images(Protocol):
    """Labelled 8-bit images of one size. Several threads may call `read` at once."""

    @property
    def classes(self) -> Sequence[str]: ...

    @property
    def labels(self) -> np.ndarray:
        """(N,) integers, indices into `classes`."""

    def __len__(self) -> int: ...

    def read(self, indices: np.ndarray) -> np.ndarray:
        """uint8 (n, H, W, 3), in the order asked for."""


class StoredImages(Images, Protocol):
    """Square images that were opened from a file or folder."""

    @property
    def path(self) -> Path: ...

    @property
    def size(self) -> int: ...

    @property
    def digest(self) -> str:
        """Tells these images from others, wherever they lie."""
