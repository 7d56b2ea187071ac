"""How many samples a pixel gets, and where they lie."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from idadv.config.schema import Quality

RENDERER_VERSION = 1  # raise it when any image changes, so that old and new work are never joined

LANES = 8  # samples of one pixel that run side by side: a SIMD packet of near-identical rays
STAGES = (8, 32, 128, 512, 2048)  # a pixel's total after each stage
_PRIME_SQUARES = (49, 121, 289, 961, 4489, 17161)  # counts that stock Mitsuba's best sampler takes

# An extensible rank-1 lattice over (pixel x, pixel y, light u, light v). Found by searching for the
# largest smallest distance at every stage, in the pixel, on the light, and in all four together.
_GENERATOR = (1, 1779, 125, 1191)


@dataclass(frozen=True)
class Sampling:
    """A pixel goes on to the next stage while its estimated error is over `tolerance`."""

    tolerance: float  # in 8-bit levels; below zero, every pixel gets `most`
    most: int  # one of STAGES
    stock_samples: int  # what the reference backend takes at every pixel
    noise_seed: int = 0
    least: int = STAGES[0]  # more finds slivers of light that no estimate can foresee

    def finer(self) -> "Sampling":
        """For confirming a failure: a quarter of the tolerance, and independent noise."""
        stock_samples = next(count for count in _PRIME_SQUARES if count > 2 * self.stock_samples)
        return Sampling(
            self.tolerance / 4, min(4 * self.most, STAGES[-1]), stock_samples, self.noise_seed + 1, self.least
        )


QUALITIES: dict[Quality, Sampling] = {
    "draft": Sampling(tolerance=24, most=32, stock_samples=49),
    "low": Sampling(tolerance=8, most=32, stock_samples=121),
    "standard": Sampling(tolerance=4, most=512, stock_samples=289),
    "high": Sampling(tolerance=2, most=512, stock_samples=961, least=32),
    "best": Sampling(tolerance=0.75, most=2048, stock_samples=4489, least=128),
}


@cache
def lattice() -> np.ndarray:
    """(2048, 4) points in the unit cube. Each stage's total is a whole lattice."""
    stages = []
    for before, total in zip((0, *STAGES), STAGES, strict=False):
        index = np.arange(total)
        new = index[index % (total // before) != 0] if before else index
        stages.append(_bundled(new[:, None] * np.array(_GENERATOR) % total / total))
    return np.concatenate(stages).astype(np.float32)


def _bundled(points: np.ndarray) -> np.ndarray:
    """Order points so that each packet's lie together on the light, which keeps its shadow rays together."""
    if len(points) <= LANES:
        return points
    axis = 2 + np.ptp(points[:, 2:], axis=0).argmax()
    points = points[np.argsort(points[:, axis], kind="stable")]
    half = len(points) // LANES // 2 * LANES
    return np.concatenate([_bundled(points[:half]), _bundled(points[half:])])
