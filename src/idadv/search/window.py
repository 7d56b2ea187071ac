"""The church-window plot's grid: a plane through a start and its failure."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from idadv.runs.execution import blocks
from idadv.runs.progress import progress
from idadv.search.judge import judge
from idadv.search.protocols import Problem, Space, Target

_POINTS_AT_ONCE = 256
_DIRECTIONS_TRIED = 32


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
    space = problem.space
    start = space.start.astype(np.float64)
    towards = failure - start
    across = _across(space, towards, np.random.default_rng(seed))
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


def _across(space: Space, towards: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A random direction, orthogonal to `towards` and as long, in units of each parameter's width.

    Near an edge most directions leave the support at once, so the roomiest of several is taken. The model has no say.
    """
    scaled = towards / space.widths
    others = rng.standard_normal((_DIRECTIONS_TRIED, len(towards)))
    others -= np.outer(others @ scaled, scaled) / (scaled @ scaled)
    others *= np.linalg.norm(scaled) / np.linalg.norm(others, axis=1, keepdims=True) * space.widths
    along, up = np.mgrid[0:1:8j, 0:1:8j].reshape(2, -1, 1)
    room = [space.contains((space.start + along * towards + up * other).astype(np.float32)).sum() for other in others]
    return np.asarray(others[np.argmax(room)])
