"""Run a grid of trainings and searches from one file, and compare them on one page."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import groupby, product
from pathlib import Path
from typing import Any, TypeVar

from idadv.config.study import Study, read_study
from idadv.errors import Busy
from idadv.pipeline.inputs import Moved, PathLike
from idadv.runs.progress import say
from idadv.runs.shards import Shard
from idadv.runs.workspace import Workspace
from idadv.search.protocols import Target
from idadv.search.results import Run
from idadv.studies.comparison import Comparison, Findings, by_split, require_same_inputs, results_of, write_comparison
from idadv.studies.contrasts import gain_records, size_records, training_record
from idadv.studies.paired import Contender
from idadv.studies.steps import Cell, Outcome, Steps, cells_of
from idadv.studies.transfer import transfer_records
from idadv.targets.kinds import restore_target
from idadv.targets.scenes.audit import Audit, audit_records

Result = TypeVar("Result")

WAIT_SECONDS = 5
_SAME_INPUTS = "a study compares models on the same inputs, so set those in its [search], or give each its own study"


def run_study(
    file: PathLike,
    *,
    meshes: PathLike | None = None,
    data: PathLike | None = None,
    backend: str | None = None,
    shard: str | None = None,
    ray: str | None = None,
    out: PathLike | None = None,
    workspace: PathLike | None = None,
    force: bool = False,
) -> Comparison | None:
    """Every finished set, model and search in the workspace is reused; `force` replaces only the comparison.

    A `shard` does its share of the models and of each uniform experiment, and returns None. Shards share a workspace,
    and the same call without `shard` then compares them.
    """
    given = {key: str(Path(path).expanduser().resolve()) for key, path in (("meshes", meshes), ("data", data)) if path}
    study, part = read_study(Path(file).expanduser(), given), Shard.parse(shard)
    steps = Steps(study, Workspace.at(workspace), backend, ray)
    steps.check()
    cells, outcomes, sweeps = cells_of(study)[part.number :: part.of], dict[Cell, Outcome](), []
    count, firsts = len(cells) + len(study.uniform), dict[tuple[str, str], Run]()
    for number, cell in enumerate(cells, 1):
        say(f"Step {number}/{count}: {cell.title}, seed {cell.seed}")
        outcomes[cell] = _when_free(partial(steps.run, cell))
        for search, run in outcomes[cell].runs.items():
            require_same_inputs(firsts.setdefault(search, run), run, _SAME_INPUTS)
    for number, table in enumerate(study.uniform, len(cells) + 1):
        say(f"Step {number}/{count}: uniform data")
        sweeps.append(_when_free(partial(steps.sweep, table, shard)).summary)
    if part.of > 1:
        return None
    done = _Done(study, outcomes, sweeps, backend)
    path = steps.workspace.output(out, "comparisons", Path(file).stem, done.identity)
    return write_comparison(path, study.title, done.identity, done.findings, force)


def _when_free(job: Callable[[], Result]) -> Result:
    """Shards share steps, such as the training set. One makes it, and the others wait."""
    said = None
    while True:
        try:
            return job()
        except Busy as error:
            if str(error) != said:
                say(f"{(said := str(error)).partition(';')[0]}; waiting for it.")
            time.sleep(WAIT_SECONDS)


@dataclass(frozen=True)
class _Done:
    study: Study
    outcomes: dict[Cell, Outcome]
    sweeps: list[dict[str, Any]]  # their summaries
    backend: str | None

    @property
    def by_model(self) -> dict[str, list[Outcome]]:
        groups = groupby(self.outcomes.items(), lambda item: item[0].title)
        return {title: [outcome for _, outcome in items] for title, items in groups}

    @property
    def contenders(self) -> list[Contender]:
        return [
            Contender(title, runs)
            for search in product(self.study.spaces, self.study.strategies)
            for title, seeds in self.by_model.items()
            if (runs := [outcome.runs[search] for outcome in seeds if search in outcome.runs])
        ]

    @property
    def audits(self) -> dict[Run, Audit]:
        return {run: audit for each in self.outcomes.values() for run, audit in each.audits.items()}

    @property
    def identity(self) -> dict[str, Any]:
        shown = self.study.model_dump(mode="json", include={"title", "published", "transfer", "test_images"})
        if self.study.audit:
            shown["audit"] = [run.provenance["results_sha256"] for run in self.audits]
        if measured := [each.unforeseen for each in self.outcomes.values() if each.unforeseen]:
            shown["unforeseen"] = [Path(each["path"]).name for each in measured]  # each is named by its content
        return shown | {"searches": results_of(self.contenders), "uniform": self.sweeps}

    @property
    def published(self) -> dict[str, dict[str, float]]:
        return {str(space): rates for space, rates in self.study.published.items()}

    def findings(self) -> Findings:
        findings, contenders = Findings(), self.contenders
        if contenders and not self.study.on_photos:
            scores = {title: [each.accuracy for each in seeds] for title, seeds in self.by_model.items()}
            findings.add_accuracy([{"model": title} | by_split(*each) for title, each in scores.items()])
        if contenders:
            findings.add_rates(contenders, self.published)
            self._add_contrasts(findings, contenders)
        if self.audits:
            findings.add("Failures that do not survive", "audit", audit_records(self.audits))
        if contenders and self.study.unforeseen is not None:
            findings.add_ua2(
                {
                    title: measured
                    for title, seeds in self.by_model.items()
                    if (measured := [each.unforeseen for each in seeds if each.unforeseen])
                }
            )
        if grids := [(each.model, run) for each in contenders for run in each.runs if "grid" in run.summary]:
            findings.add_grid(grids)
        if self.study.transfer and len(self.by_model) > 1:
            first = {each.space: each.strategy for each in reversed(contenders)}
            firsts = [each for each in contenders if each.strategy == first[each.space]]
            findings.add_transfer(transfer_records(firsts, self._target_of, seed=0))
        if self.sweeps:
            findings.add_sweeps(self.sweeps)
        return findings

    def _add_contrasts(self, findings: Findings, contenders: list[Contender]) -> None:
        if len(self.by_model) > 1:
            findings.add_own_rates(contenders, self.published)
        findings.add("What the search gains", "gain", gain_records(contenders))
        if self.study.on_photos:
            return
        trained = {cell: outcome for cell, outcome in self.outcomes.items() if cell.arch}
        sizes = {cell.title: (cell.name, cell.images) for cell in trained}
        findings.add("More training images", "sizes", size_records(contenders, sizes))
        findings.add_equal_accuracy(
            [
                training_record(cell.name, cell.images, outcome.accuracy["accuracy"], run)
                for cell, outcome in trained.items()
                for run in outcome.runs.values()
            ]
        )

    def _target_of(self, run: Run) -> Target:
        """The study file vouches for the code that it names."""
        cell, outcome = next(item for item in self.outcomes.items() if run in item[1].runs.values())
        return restore_target(run, Moved(outcome.model, cell.arch, backend=self.backend))
