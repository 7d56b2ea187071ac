"""Whether the failures found for one model fool another."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import compress, islice
from typing import Any

import numpy as np

from idadv.search.judge import judge
from idadv.search.protocols import Query, Space, Target
from idadv.search.results import Line
from idadv.stats import rate_interval

_LINES_AT_ONCE = 64
_DECOY_DRAWS = 64


@dataclass
class Transfer:
    """For each confirmed failure, the other model's answers: at its start, at the failure, and at a decoy."""

    start_right: list[bool] = field(default_factory=list)
    fooled: list[bool] = field(default_factory=list)
    decoy_fooled: list[bool | None] = field(default_factory=list)  # None where there is no decoy
    groups: list[str | None] = field(default_factory=list)

    def add(self, lines: Iterable[Line], other: Target, seed: int) -> None:
        failures = (line for line in lines if line["confirmed"])
        while some := list(islice(failures, _LINES_AT_ONCE)):
            for line, verdicts in zip(some, judge(other, [_query(line, other, seed) for line in some]), strict=True):
                self.start_right.append(bool(verdicts.right[0]))
                self.fooled.append(bool(verdicts.failed[1]))
                self.decoy_fooled.append(bool(verdicts.failed[2]) if len(verdicts.failed) > 2 else None)
                self.groups.append(line["mesh"])

    def summary(self) -> dict[str, Any]:
        """`rate` counts only starts that the other model gets right, so that a weak model is no easy catch."""
        counted, fooled = np.array(self.start_right, bool), np.array(self.fooled, bool)
        decoys = [each for each in compress(self.decoy_fooled, self.start_right) if each is not None]
        groups = None if None in self.groups else np.array(self.groups)[counted]
        some = bool(counted.any())
        return {
            "failures": len(fooled),
            "share_of_all": float(fooled.mean()) if len(fooled) else None,
            "starts_right": int(counted.sum()),
            "rate": float(fooled[counted].mean()) if some else None,
            "interval": list(rate_interval(fooled[counted], groups)) if some else None,
            "decoys": len(decoys),
            "decoy_rate": float(np.mean(decoys)) if decoys else None,
        }


def decoy_for(space: Space, failure: np.ndarray, rng: np.random.Generator) -> np.ndarray | None:
    """The failure's move with random signs: how often a step of that size fools by chance.

    It is never the failure or the start. In a finite space it is the member on the start's other side that best
    mirrors the failure.
    """
    start = space.start
    mirrored = 2 * start - failure
    if (members := getattr(space, "members", None)) is not None:
        opposite = members[(members - start) @ (failure - start) < 0]
        return min(opposite, key=lambda member: float(np.abs(member - mirrored).sum()), default=None)
    for _ in range(_DECOY_DRAWS):
        (decoy,) = space.project(np.where(rng.random(len(start)) < 0.5, mirrored, failure)[None])
        if (decoy != failure).any() and (decoy != start).any():
            return np.asarray(decoy)
    return None


def _query(line: Line, target: Target, seed: int) -> Query:
    problem, failure = target.restore(line, line["failure"])
    rng = np.random.default_rng([seed, line["draw"], zlib.crc32(b"decoy")])  # not the one that drew the start
    decoy = decoy_for(problem.space, failure, rng)
    return problem, np.stack([problem.space.start, failure, *([] if decoy is None else [decoy])])
