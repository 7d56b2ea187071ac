"""The church-window plot's grid: a plane through a start and its failure."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from idadv.runs.execution import blocks
from idadv.runs.progress import progress
from idadv.search.judge import judge
from idadv.search.protocols import Problem, Target

_POINTS_AT_ONCE = 256


class Cell(IntEnum):
    CORRECT = 0
    MISCLASSIFIED = 1
    OUTSIDE = 2
    EMPTY = 3  # inside the support, but a black frame, which is neither right nor a failure


@dataclass(frozen=True)
class Window:
    """`cells[j, i]` is the point `start + steps[i] * towards + steps[j] * across`."""

    cells: np.ndarray
    steps: np.ndarray
    start: np.ndarray
    towards: np.ndarray
    across: np.ndarray


def church_window(target: Target, problem: Problem, failure: np.ndarray, steps: np.ndarray, seed: int) -> Window:
    """`across` is random, and orthogonal to `towards` and as long, in units of each parameter's width."""
    space = problem.space
    start = space.start.astype(np.float64)
    towards = failure - start
    scaled = towards / space.widths
    other = np.random.default_rng(seed).standard_normal(len(start))
    other -= scaled * (other @ scaled) / (scaled @ scaled)
    across = other * np.linalg.norm(scaled) / np.linalg.norm(other) * space.widths

    up, along = (axis.ravel() for axis in np.meshgrid(steps, steps, indexing="ij"))
    cells = np.full(len(up), Cell.OUTSIDE, np.uint8)
    with progress("Classifying the plane", len(cells)) as advance:
        for rows in map(np.array, blocks(range(len(cells)), _POINTS_AT_ONCE)):
            points = (start + along[rows, None] * towards + up[rows, None] * across).astype(np.float32)
            if (inside := space.contains(points)).any():
                (verdicts,) = judge(target, [(problem, points[inside])])
                kinds = [Cell.CORRECT, Cell.MISCLASSIFIED]
                cells[rows[inside]] = np.select([verdicts.right, verdicts.failed], kinds, Cell.EMPTY)
            advance(len(rows))
    return Window(cells.reshape(len(steps), len(steps)), steps, start, towards, across)
