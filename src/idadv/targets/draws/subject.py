"""A target, with all that a stored result must say of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from idadv.errors import IdadvError
from idadv.runs.files import value_digest
from idadv.runs.jobs import Identity
from idadv.search.judge import judge
from idadv.search.protocols import Query, Target, starts_of
from idadv.targets.draws.table import Draws, joined
from idadv.targets.job import Facts

BLOCK = 250  # draws; a shard takes whole blocks


@dataclass(frozen=True)
class Subject:
    """Any target. Rendered scenes override the hooks."""

    target: Target
    name: str
    inputs: Identity  # all that decides its draws and answers
    provenance: dict[str, Any]  # with its `classes`
    labels: dict[str, Any]  # for a summary: `model`, `in_distribution`, `caveat`

    def classify(self, draws: range) -> Draws:
        return self.judged(starts_of(self.target.problems(draws)))

    def judged(self, queries: Sequence[Query]) -> Draws:
        """A row for each point."""
        counts = [len(points) for _, points in queries]
        numbers, labels = np.repeat([(problem.draw, problem.label) for problem, _ in queries], counts, axis=0).T
        groups = [problem.group for problem, points in queries for _ in range(len(points))]
        return Draws.of(numbers, labels, groups, joined(judge(self.target, queries)))

    def at_once(self, ray: bool) -> int:
        """How many draws fill the device. No result may depend on it."""
        return 8 * BLOCK

    def diagnose(self) -> list[str]:
        """Warnings about the model, before any work is spent on it."""
        return []

    def facts(self, draws: Draws) -> Facts:
        """Asked in the process that classified them."""
        return {}

    def verify(self, facts: Facts) -> None:
        """Refuse to build on earlier work if what it rested on has changed."""


def own_subject(target: Target, name: str, probes: int = 256) -> Subject:
    """Code cannot be hashed, so a target is known again by its name and its answers to its first `probes` draws."""
    if not all(hasattr(target, each) for each in ("problems", "answer")):
        raise IdadvError(f"The target is a {type(target).__name__}; give a Target, such as an idadv.FunctionTarget.")
    problems = target.problems(range(probes))
    spaces = [[each.label, each.space.start.tolist(), each.space.widths.tolist()] for each in problems]
    inputs = {"name": name, "target": value_digest([spaces, target.answer(starts_of(problems)).logits.tolist()])}
    provenance = {"target": "own", "classes": list(target.classes)}
    return Subject(target, name, inputs, provenance, {"model": name, "in_distribution": None, "caveat": None})
