"""Any function from points to logits, on any support."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from idadv.errors import IdadvError
from idadv.search.protocols import Answers, Problem, Query


class Support(Protocol):
    """Where a model's training points come from. Points are rows of shape (n, dim)."""

    @property
    def widths(self) -> np.ndarray:
        """(dim,) each parameter's range."""

    def sample(self, rng: np.random.Generator) -> np.ndarray:
        """(dim,) one fresh point."""

    def contains(self, points: np.ndarray) -> np.ndarray:
        """(n,) bool."""

    def project(self, points: np.ndarray) -> np.ndarray:
        """The points, moved inside if they are not."""


class Box:
    """A uniform distribution between two corners."""

    def __init__(self, low: ArrayLike, high: ArrayLike) -> None:
        self.low, self.high = np.asarray(low, np.float64), np.asarray(high, np.float64)
        same_shape = self.low.ndim == 1 and self.low.size and self.low.shape == self.high.shape
        if not (same_shape and np.isfinite(self.widths).all() and (self.widths > 0).all()):
            raise IdadvError("A Box takes two lists of finite numbers, equally long, with each low below its high.")
        # The float32 corners that lie inside: 0.1 rounds up, and 0.7 down.
        low32, high32 = self.low.astype(np.float32), self.high.astype(np.float32)
        self._inner_low = np.where(low32 < self.low, np.nextafter(low32, high32), low32)
        self._inner_high = np.where(high32 > self.high, np.nextafter(high32, low32), high32)

    @property
    def widths(self) -> np.ndarray:
        return self.high - self.low

    def sample(self, rng: np.random.Generator) -> np.ndarray:
        return self.project(rng.uniform(self.low, self.high))

    def contains(self, points: np.ndarray) -> np.ndarray:
        return np.asarray(((points >= self.low) & (points <= self.high)).all(axis=-1))

    def project(self, points: np.ndarray) -> np.ndarray:
        return np.clip(points.astype(np.float32), self._inner_low, self._inner_high)


@dataclass
class SupportSpace:
    """The whole of a support, as the space around one start."""

    support: Support
    start: np.ndarray
    steps: np.ndarray
    widths: np.ndarray

    def contains(self, points: np.ndarray) -> np.ndarray:
        return self.support.contains(points)

    def project(self, points: np.ndarray) -> np.ndarray:
        return np.asarray(self.support.project(points), np.float32)


@dataclass(frozen=True)
class FunctionTarget:
    """`function` maps float32 points (n, dim) to logits (n, classes), and `label` is right all over the support.

    `step` is the deviation of the first step, as a share of each width. To confirm, the function is asked again.
    """

    support: Support
    function: Callable[[np.ndarray], ArrayLike]
    label: int = 0
    step: float = 0.05
    seed: int = 0

    @property
    def classes(self) -> Sequence[str]:
        (problem,) = self.problems(range(1))
        return [f"class {number}" for number in range(self.answer([(problem, problem.space.start[None])]).logits.size)]

    def problems(self, draws: range) -> list[Problem]:
        return [self._problem(draw, self.support.sample(np.random.default_rng([self.seed, draw]))) for draw in draws]

    def answer(self, queries: Sequence[Query], *, confirming: bool = False) -> Answers:
        points = np.concatenate([points for _, points in queries])
        logits = np.asarray(self.function(points), np.float32)
        if (
            logits.ndim != 2
            or len(logits) != len(points)
            or logits.shape[1] < 2
            or not 0 <= self.label < logits.shape[1]
        ):
            raise IdadvError(
                f"The function gave shape {logits.shape} for {len(points)} points; "
                f"return a row for each, with a logit for class {self.label} and at least one other."
            )
        if not np.isfinite(logits).all():
            raise IdadvError("The function gives NaN or infinite logits; make it finite all over the support.")
        return Answers(logits, np.ones(len(points), bool))

    def record(self, problem: Problem, point: np.ndarray) -> Any:
        return point.tolist()

    def restore(self, line: dict[str, Any], record: Any) -> tuple[Problem, np.ndarray]:
        return self._problem(line["draw"], line["start"]), np.asarray(record, np.float32)

    def measure(self, problem: Problem, point: np.ndarray) -> dict[str, float]:
        return {"Euclidean distance": float(np.linalg.norm(point - problem.space.start))}

    def _problem(self, draw: int, start: ArrayLike) -> Problem:
        widths = np.asarray(self.support.widths, np.float64)
        return Problem(
            draw, self.label, SupportSpace(self.support, np.asarray(start, np.float32), self.step * widths, widths)
        )
