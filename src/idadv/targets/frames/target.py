"""The frames of real videos. A point is a frame's number, and a start's space is the frames near it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from cachetools import LRUCache

from idadv.data.sequences import Frames
from idadv.errors import IdadvError
from idadv.runs.execution import Advance, blocks
from idadv.search.engine import DRAWS_A_START
from idadv.search.protocols import Answers, Problem, Query

if TYPE_CHECKING:
    from idadv.models.classifier import Classifier

_BYTES_AT_ONCE = 1 << 24
_ANSWERS_KEPT = 20_000
_DEALT_AT_ONCE = 64


@dataclass
class FrameSpace:
    start: np.ndarray
    members: np.ndarray
    widths: np.ndarray  # the video's length
    rows: dict[int, int]  # from the number of the start, and of each member, to its row among all frames
    steps: np.ndarray = field(default_factory=lambda: np.ones(1))

    def contains(self, points: np.ndarray) -> np.ndarray:
        return np.isin(points[:, 0], list(self.rows))

    def project(self, points: np.ndarray) -> np.ndarray:
        numbers = np.array(list(self.rows), np.float32)
        return np.asarray(numbers[np.abs(points - numbers).argmin(axis=1), None])


class FrameTarget:
    """Frames are few, so starts are dealt without replacement: a frame drawn twice would be no more evidence.

    Call `deal` before searching. `labels` are the frames' classes among the model's `classes`.
    """

    def __init__(
        self,
        frames: Frames,
        classes: Sequence[str],
        labels: np.ndarray,
        model: Callable[[], "Classifier"],
        window: int,
        ignore_gaps: bool = False,
    ) -> None:
        self.frames, self.classes, self.labels, self.model, self.window = frames, classes, labels, model, window
        self.ignore_gaps, videos = ignore_gaps, frames.source.videos
        self.numbers = np.concatenate([video.ranks if ignore_gaps else video.numbers for video in videos])
        self._lengths = [video.files_span if ignore_gaps else video.span for video in videos]
        close = (np.diff(frames.video) == 0) & (np.abs(np.diff(self.numbers)) <= window)
        self.candidates = np.flatnonzero(np.r_[False, close] | np.r_[close, False])  # those with a neighbour
        self._deck, self._cuts = self.candidates, np.zeros(1, int)
        self._logits: LRUCache[int, np.ndarray] = LRUCache(_ANSWERS_KEPT)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_logits": LRUCache(_ANSWERS_KEPT)}

    def deal(self, starts: int, seed: int, advance: Advance = lambda count: None) -> int:
        """Shuffle the frames, and find where each start's draws begin. Returns how many of `starts` there are."""
        deck = np.random.default_rng(seed).permutation(self.candidates)
        right: list[int] = []
        for some in blocks(range(len(deck)), _DEALT_AT_ONCE):
            rows = deck[some.start : some.stop]
            found = some.start + np.flatnonzero(self._classify(rows.tolist()).argmax(axis=1) == self.labels[rows])
            advance(min(len(found), starts - len(right)))
            right += found.tolist()
            if len(right) > starts:
                break
        # If every right frame is a start, the wrong ones after the last must count against the accuracy too.
        trailing = len(deck) - 1 - right[-1] if 0 < len(right) <= starts else 0
        self._deck = np.roll(deck, trailing)
        self._cuts = np.array([0, *(place + trailing + 1 for place in right[:starts])])
        return len(self._cuts) - 1

    def problems(self, draws: range) -> list[Problem]:
        """The engine gives a block the draws from `DRAWS_A_START` times its first start's index onwards."""
        return [self._problem(draw, int(self._deck[self._place(draw) % len(self._deck)])) for draw in draws]

    def answer(self, queries: Sequence[Query], *, confirming: bool = False) -> Answers:
        """Always in float32. A frame has no noise and no finer version, so confirming asks the same again."""
        rows = [self.row(problem, point) for problem, points in queries for point in points]
        return Answers(self._classify(rows), np.ones(len(rows), bool))

    def record(self, problem: Problem, point: np.ndarray) -> dict[str, Any]:
        return {"file": self.frames.names[self.row(problem, point)], "frame": int(point[0])}

    def restore(self, line: dict[str, Any], record: Any) -> tuple[Problem, np.ndarray]:
        if (row := self.frames.rows.get(line["start"]["file"])) is None:
            raise IdadvError(f"{line['start']['file']} is not among the frames that were searched; search again.")
        problem, named = self._problem(line["draw"], row), self.frames.rows.get(record["file"])
        agrees = space_of(problem).rows.get(record["frame"], -1) == named
        return problem, np.array([record["frame"] if agrees else -1], np.float32)

    def measure(self, problem: Problem, point: np.ndarray) -> dict[str, float]:
        return {"frames apart": abs(float(point[0] - problem.space.start[0]))}

    def row(self, problem: Problem, point: np.ndarray) -> int:
        """A point outside the space has no frame. It is given the start's, and the judge counts it for nothing."""
        rows = space_of(problem).rows
        return rows.get(int(point[0]), rows[int(problem.space.start[0])])

    def _place(self, draw: int) -> int:
        start, offset = divmod(draw, DRAWS_A_START)
        return int(self._cuts[min(start, len(self._cuts) - 1)]) + offset

    def _problem(self, draw: int, row: int) -> Problem:
        video, here = int(self.frames.video[row]), int(self.numbers[row])
        around = range(max(row - self.window, 0), min(row + self.window + 1, len(self.frames)))
        rows = {
            int(self.numbers[other]): other
            for other in around
            if self.frames.video[other] == video and abs(self.numbers[other] - here) <= self.window
        }
        members = sorted(rows.keys() - {here}, key=lambda number: (abs(number - here), number))
        space = FrameSpace(
            start=np.array([here], np.float32),
            members=np.array(members, np.float32).reshape(-1, 1),
            widths=np.array([max(self._lengths[video], 1)], float),
            rows=rows,
        )
        return Problem(draw, int(self.labels[row]), space, self.frames.source.videos[video].name)

    def _classify(self, rows: list[int]) -> np.ndarray:
        found = {row: self._logits[row] for row in rows if row in self._logits}
        new = sorted(set(rows) - found.keys())
        for some in blocks(range(len(new)), max(_BYTES_AT_ONCE // (3 * self.frames.size**2), 1)):
            batch = new[some.start : some.stop]
            found |= zip(batch, self.model().logits(self.frames.read(np.array(batch)), exact=True), strict=True)
        self._logits.update(found)
        return np.stack([found[row] for row in rows])


def space_of(problem: Problem) -> FrameSpace:
    assert isinstance(problem.space, FrameSpace)
    return problem.space
