"""A failure of any target. All that a target tells of its distribution is fresh draws, and which points lie inside."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from idadv.runs.files import write_json
from idadv.search.protocols import Problem, Space
from idadv.targets.draws.subject import Subject
from idadv.targets.draws.table import Draws
from idadv.targets.function import Box, FunctionTarget, SupportSpace
from idadv.targets.risk.event import single
from idadv.targets.risk.two_samples import differ

_BLOCKS = 10  # of parameters, which move one after the other, so that one at an edge does not hold up the rest
_CHAINS_TO_CHECK, _STEPS_TO_CHECK = 8000, 12
_CHAINS_IN_SPACES_OF_THEIR_OWN = 1500  # each costs a call at every move
_LEAST_TRAVEL = 0.25  # squared, as a share of that between two independent draws


@dataclass(frozen=True)
class OwnEvent:
    subject: Subject
    first: int  # the target's number for draw 0, as its own seed is not ours to set

    def draws_for(self, queries: int) -> int:
        return queries

    def classify(self, draws: range) -> Draws:
        return single(self.subject.classify(self._theirs(draws))).adding(draw=np.arange(draws.start, draws.stop))

    def obstacle(self, draws: range) -> str | None:
        """A walk keeps a uniform distribution on each draw's space. So with no level, it must end among fresh draws."""
        alike = type(self.subject.target) is FunctionTarget
        spaces = [each.space for each in self._problems(draws[: 1 if alike else _CHAINS_IN_SPACES_OF_THEIR_OWN])]
        if all(type(each) is SupportSpace and type(each.support) is Box for each in spaces):
            return None
        few = alike or len(set(map(_shared, spaces))) < len(spaces) / 10
        count = _CHAINS_TO_CHECK if few else _CHAINS_IN_SPACES_OF_THEIR_OWN
        kinds: dict[tuple[int, int], list[Problem]] = defaultdict(list)
        for each in self._problems(range(draws.start, draws.start + 2 * count)):
            kinds[each.label, len(each.space.start)].append(each)
        rng = np.random.default_rng(0)
        for problems in kinds.values():
            walk = SupportWalk(self.subject, problems[: (len(problems) + 1) // 2])
            if len(fresh := [each.space.start / each.space.widths for each in problems[len(walk.starts) :]]) < 20:
                continue
            points, roots = walk.starts, np.arange(len(walk.starts))
            for size in np.resize([0.4, 0.1, 0.2], _STEPS_TO_CHECK):
                points = walk.move(roots, points, size * rng.standard_normal(points.shape), rng)
            if differ(points, np.array(fresh), len(kinds)):
                return "the target's draws are not uniform on their spaces"
            if np.square(points - walk.starts).mean() <= _LEAST_TRAVEL * 2 * walk.starts.var(axis=0).mean():
                return "random steps do not get far in the target's spaces"
        return None

    def walk(self, roots: range) -> "SupportWalk":
        return SupportWalk(self.subject, self._problems(roots))

    def save(self, stem: Path, draw: int, point: np.ndarray | None) -> None:
        walk = self.walk(range(draw, draw + 1))
        (problem,) = walk.problems
        place = problem.space.start if point is None else walk.in_world(0, point[: len(problem.space.start)])
        write_json(stem.with_suffix(".json"), {"failure": self.subject.target.record(problem, place)})

    def _problems(self, draws: range) -> list[Problem]:
        return self.subject.target.problems(self._theirs(draws))

    def _theirs(self, draws: range) -> range:
        return range(self.first + draws.start, self.first + draws.stop)


class SupportWalk:
    """Metropolis for a uniform distribution, in units of each parameter's width. A chain keeps its label and space."""

    cost = 1

    def __init__(self, subject: Subject, problems: Sequence[Problem]) -> None:
        self.subject, self.problems = subject, problems
        self._dims = np.array([len(each.space.start) for each in problems])
        self.starts = np.zeros((len(problems), self._dims.max()))  # a space with fewer parameters leaves the rest 0
        self._widths = np.zeros_like(self.starts)
        for start, widths, dim, each in zip(self.starts, self._widths, self._dims, problems, strict=True):
            widths[:dim], start[:dim] = each.space.widths, each.space.start / each.space.widths
        self.parts = [np.arange(self.starts.shape[1])]
        self._spaces = np.unique([_shared(each.space) for each in problems], return_inverse=True)[1]

    def in_world(self, root: int | np.ndarray, points: np.ndarray) -> np.ndarray:
        """Of one root, or of several in one space."""
        return np.asarray((points * self._widths[root])[..., : self._dims[root].max()], np.float32)

    def move(self, roots: np.ndarray, points: np.ndarray, steps: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Blocks are taken in a random order, which is as likely as its reverse."""
        order = np.argsort(self._spaces[roots], kind="stable")
        together = np.split(order, np.flatnonzero(np.diff(self._spaces[roots][order])) + 1)
        points, steps, dim = points.copy(), steps * (self._widths[roots] > 0), points.shape[1]
        blocks = np.arange(dim) % _BLOCKS
        for block in rng.permuted(np.tile(np.unique(blocks), (len(roots), 1)), axis=1).T:
            moved, inside = points + steps * (blocks == block[:, None]), np.empty(len(roots), bool)
            for rows in together:
                inside[rows] = self.problems[roots[rows[0]]].space.contains(self.in_world(roots[rows], moved[rows]))
            points[inside] = moved[inside]
        return points

    def ask(self, roots: np.ndarray, points: np.ndarray) -> Draws:
        if type(self.subject.target) is FunctionTarget:  # its problems differ only in their starts, so one will do
            return single(self.subject.judged([(self.problems[0], self.in_world(roots, points))]))
        pairs = zip(roots.tolist(), points, strict=True)
        return single(self.subject.judged([(self.problems[root], self.in_world(root, at)[None]) for root, at in pairs]))


def _shared(space: Space) -> int:
    """The same for spaces that are known to hold the same points, so that one call serves them all."""
    return id(space.support if type(space) is SupportSpace else space)
