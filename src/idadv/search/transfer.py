"""Whether the failures found for one model fool another."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np

from idadv.search.judge import judge
from idadv.search.protocols import Query, Target
from idadv.search.stored import Line
from idadv.stats import rate_interval

_LINES_AT_ONCE = 64


@dataclass
class Transfer:
    """For each confirmed failure, the other model's answers: at its start, at the failure, and at a decoy."""

    start_right: list[bool] = field(default_factory=list)
    fooled: list[bool] = field(default_factory=list)
    decoy_fooled: list[bool] = field(default_factory=list)
    groups: list[str | None] = field(default_factory=list)

    def add(self, lines: Iterable[Line], other: Target, seed: int) -> None:
        failures = (line for line in lines if line["confirmed"])
        while some := list(islice(failures, _LINES_AT_ONCE)):
            for line, verdicts in zip(some, judge(other, [_query(line, other, seed) for line in some]), strict=True):
                self.start_right.append(bool(verdicts.right[0]))
                self.fooled.append(bool(verdicts.failed[1]))
                self.decoy_fooled.append(bool(verdicts.failed[2]))
                self.groups.append(line["mesh"])

    def summary(self) -> dict[str, Any]:
        """`rate` counts only starts that the other model gets right, so that a weak model is no easy catch."""
        counted, fooled, decoys = (np.array(each, bool) for each in (self.start_right, self.fooled, self.decoy_fooled))
        groups = None if None in self.groups else np.array(self.groups)[counted]
        some = bool(counted.any())
        return {
            "failures": len(fooled),
            "share_of_all": float(fooled.mean()) if len(fooled) else None,
            "starts_right": int(counted.sum()),
            "rate": float(fooled[counted].mean()) if some else None,
            "interval": list(rate_interval(fooled[counted], groups)) if some else None,
            "decoy_rate": float(decoys[counted].mean()) if some else None,
        }


def _query(line: Line, target: Target, seed: int) -> Query:
    """The decoy makes the failure's move with random signs: how often a step of that size fools by chance."""
    problem, failure = target.restore(line, line["failure"])
    start = problem.space.start
    signs = np.random.default_rng([seed, line["draw"]]).choice([-1, 1], len(start))
    decoy = problem.space.project((start + signs * (failure - start))[None].astype(np.float32))[0]
    return problem, np.stack([start, failure, decoy])
