"""Two classes, each uniform on a cube, with a wide gap between them."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any

import numpy as np

from idadv.search.protocols import Answers, Problem, Query
from idadv.targets.function import Box, FunctionTarget
from idadv.targets.uniform.bounds import lower_bound, lowest_found
from idadv.targets.uniform.mlp import Mlp

LOWS = (-10.0, 20.0)  # of each class's every coordinate
WIDTH = 20.0
CLASSES = ("class 0", "class 1")


class Stream(IntEnum):
    TRAINING = 1
    TEST = 2
    WEIGHTS = 3
    ORDER = 4
    EXTRA = 5


def generator(seed: int, stream: Stream, *position: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(stream, *position)))


def support(dim: int, label: int) -> Box:
    return Box(np.full(dim, LOWS[label]), np.full(dim, LOWS[label] + WIDTH))


def sample(dim: int, rows: range, seed: int, stream: Stream, variant: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Points and labels of an endless set whose classes alternate. Any rows can be drawn alone, so none is stored."""
    bits = np.random.PCG64(np.random.SeedSequence(seed, spawn_key=(stream, variant))).advance(rows.start * dim)
    labels = np.arange(rows.start, rows.stop, dtype=np.int64) % 2
    points = WIDTH * np.random.Generator(bits).random((len(rows), dim)) + np.take(LOWS, labels)[:, None]
    return points.astype(np.float32), labels


class UniformTarget:
    """Draws alternate between the classes, and each stays in its own cube. `first_step` is in the data's units."""

    classes = CLASSES

    def __init__(self, mlp: Mlp, first_step: float, seed: int) -> None:
        self.mlp = mlp
        self._cubes = [
            FunctionTarget(support(mlp.dim, label), mlp, label, first_step / WIDTH, seed) for label in (0, 1)
        ]

    def problems(self, draws: range) -> list[Problem]:
        return [problem for draw in draws for problem in self._cubes[draw % 2].problems(range(draw, draw + 1))]

    def answer(self, queries: Sequence[Query], *, confirming: bool = False) -> Answers:
        """There is no noise to draw afresh. Confirming is in float64, so that rounding alone makes no failure."""
        points = np.concatenate([points for _, points in queries], dtype=np.float64 if confirming else np.float32)
        return Answers(self.mlp(points), np.ones(len(points), bool))

    def record(self, problem: Problem, point: np.ndarray) -> Any:
        return self._cubes[problem.label].record(problem, point)

    def restore(self, line: dict[str, Any], record: Any) -> tuple[Problem, np.ndarray]:
        return self._cubes[int(line["draw"]) % 2].restore(line, record)

    def measure(self, problem: Problem, point: np.ndarray) -> dict[str, float]:
        return self._cubes[problem.label].measure(problem, point)


def ground_truth(mlp: Mlp, label: int) -> dict[str, Any]:
    """Whether the class's cube holds any failure: True with a point to show it, False with a proof, else None."""
    cube = support(mlp.dim, label)
    found, point = lowest_found(mlp, label, cube.low, cube.high)
    bound = lower_bound(mlp, label, cube.low, cube.high)
    fails = True if found < 0 else False if bound > 0 else None
    return {"fails": fails, "lowest_found": found, "lower_bound": bound, "point": point.tolist()}
