"""Compare searches on the starts that all of their models get right."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from idadv.runs.files import value_digest
from idadv.search.results import Line, Run
from idadv.search.summary import Tallies
from idadv.stats import difference_interval

Key = tuple[str, int]


@dataclass(frozen=True)
class Contender:
    """One model under one strategy in one space, with a run for each seed."""

    model: str
    runs: Sequence[Run]

    @property
    def space(self) -> str:
        return str(self.runs[0].summary["space"])

    @property
    def strategy(self) -> str:
        return str(self.runs[0].summary["strategy"])


def seed_of(run: Run) -> int:
    return int(run.provenance["identity"]["plan"]["seed"])


def paired_tallies(contenders: Sequence[Contender]) -> list[Tallies]:
    """Of the starts that all searches of one space with one seed have, in one order, so that their rows line up."""
    shared: dict[Key, list[set[Key]]] = defaultdict(list)

    def group(run: Run) -> Key:
        return run.summary["space"], seed_of(run)

    for run in (run for contender in contenders for run in contender.runs):
        shared[group(run)].append(set(_by_start(run)))
    common = {name: sorted(set.intersection(*starts)) for name, starts in shared.items()}

    def lines(contender: Contender) -> Iterator[Line]:
        for run in sorted(contender.runs, key=group):
            yield from map(_by_start(run).__getitem__, common[group(run)])

    return [Tallies(lines(each)) for each in contenders]


def _by_start(run: Run) -> dict[Key, Line]:
    """By what a start is, and which time it is drawn. The number of a frame's or photo's draw depends on the model."""
    lines, seen = {}, Counter[str]()
    for line in run.results():
        start = value_digest([line["mesh"], line["start"]])
        lines[start, seen[start]] = line
        seen[start] += 1
    return lines


def paired_rates(contenders: Sequence[Contender], tallies: Sequence[Tallies]) -> list[dict[str, Any]]:
    """Each one's summary over the common starts, with its confirmed rate less that of the first model."""
    rows, references = [], dict[tuple[str, str], np.ndarray]()
    for contender, tally in zip(contenders, tallies, strict=True):
        summaries = [run.summary for run in contender.runs]
        row = {"model": contender.model, "space": contender.space, "strategy": contender.strategy}
        rates = {name: value for name, value in tally.summary().items() if not name.startswith("clean_")}
        rates["clean_accuracy"] = float(np.mean([summary["clean_accuracy"] for summary in summaries]))
        found = np.isfinite(tally.strategy.distance)
        reference = references.setdefault((contender.space, contender.strategy), found)
        if len(found):
            rates["random"] = {name: value for name, value in rates["random"].items() if not name.startswith("clean_")}
            for control in rates.get("controls", {}).values():
                del control["clean_accuracy"], control["clean_interval"]
            if reference is not found:
                rates["change"] = float(found.mean() - reference.mean())
                rates["change_interval"] = list(difference_interval(found, reference, tally.groups))
        rows.append(row | {"seeds": len(summaries), "caveat": summaries[0]["caveat"]} | rates)
    return rows
