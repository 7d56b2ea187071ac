"""Compare searches on the starts that all of their models get right."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from idadv.search.stored import Run
from idadv.search.summary import Tallies
from idadv.stats import difference_interval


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


def paired_tallies(contenders: Sequence[Contender]) -> list[Tallies]:
    """Searches of one space with one seed draw the same points, and each keeps those that its model gets right."""
    shared: dict[tuple[str, int], list[set[int]]] = defaultdict(list)

    def key(run: Run) -> tuple[str, int]:
        return run.summary["space"], run.provenance["identity"]["plan"]["seed"]

    for run in (run for contender in contenders for run in contender.runs):
        shared[key(run)].append({line["draw"] for line in run.results()})
    common = {name: set.intersection(*draws) for name, draws in shared.items()}
    return [
        Tallies(
            line for run in each.runs for draws in [common[key(run)]] for line in run.results() if line["draw"] in draws
        )
        for each in contenders
    ]


def paired_rates(contenders: Sequence[Contender], tallies: Sequence[Tallies]) -> list[dict[str, Any]]:
    """Each one's summary over the common starts, with its confirmed rate less that of the first model."""
    rows, references = [], {}
    for contender, tally in zip(contenders, tallies, strict=True):
        summaries = [run.summary for run in contender.runs]
        row = {"model": contender.model, "space": contender.space, "strategy": contender.strategy}
        rates = {name: value for name, value in tally.summary().items() if not name.startswith("clean_")}
        rates["clean_accuracy"] = float(np.mean([summary["clean_accuracy"] for summary in summaries]))
        found = np.isfinite(tally.strategy.distance)
        reference = references.setdefault((contender.space, contender.strategy), found)
        if len(found):
            rates["random"] = {name: value for name, value in rates["random"].items() if not name.startswith("clean_")}
            if reference is not found:
                rates["change"] = float(found.mean() - reference.mean())
                rates["change_interval"] = list(difference_interval(found, reference, tally.groups))
        rows.append(row | {"seeds": len(summaries), "caveat": summaries[0]["caveat"]} | rates)
    return rows
