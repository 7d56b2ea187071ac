"""Images in a NumPy file, for sets that live only as long as one job."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np


@dataclass(frozen=True)
class ArrayImages:
    """Item `i` is row `rows[i]` of the file, so a row may stand for several items. Only the path is pickled."""

    path: Path
    rows: np.ndarray
    labels: np.ndarray
    classes: Sequence[str]

    def __len__(self) -> int:
        return len(self.rows)

    def read(self, indices: np.ndarray) -> np.ndarray:
        return np.asarray(np.load(self.path, mmap_mode="r")[self.rows[indices]])
