"""A camera's offset from where a photo was taken, as a vector to search, in units of the nearest depth."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from idadv.targets.function import Box

AXES = ("x (right)", "y (up)", "z (forwards)")
GRID_SHARES = (0.25, 0.5, 1.0)  # of the reach, along each axis

_STEP = 1 / 3  # of the reach: nearly all of the first generation lies inside it, and the control covers it

Reach = tuple[float, float, float]


class ViewSpace:
    """Offsets of up to `reach` either way. Distances are measured against `widest`, so a grid's levels compare."""

    def __init__(self, reach: Sequence[float], widest: Reach) -> None:
        self.reach = np.array(reach)
        self.start, self.steps, self.widths = np.zeros(3, np.float32), _STEP * self.reach, 2 * np.array(widest)
        self._box = Box(-self.reach, self.reach)

    def contains(self, points: np.ndarray) -> np.ndarray:
        return self._box.contains(points)

    def project(self, points: np.ndarray) -> np.ndarray:
        return self._box.project(points)


def reaches(reach: Reach, grid: bool) -> list[tuple[float, ...]]:
    return list(product(*([share * end for share in GRID_SHARES] for end in reach))) if grid else [reach]
