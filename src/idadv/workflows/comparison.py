"""The folder that a study, a repair or a transfer ends in: one page, and its tables for other programs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from idadv.errors import IdadvError
from idadv.reports import comparison as shown
from idadv.reports.document import Section, Table, write_document
from idadv.reports.export import write_csv, write_latex
from idadv.reports.robustness import ua2_section
from idadv.reports.uniform_sweep import sweep_records, sweep_sections, sweep_tables
from idadv.runs.files import read_json, refuse_newer, write_json
from idadv.runs.jobs import Identity, claim, differences, name_some
from idadv.runs.provenance import versions
from idadv.search.paired import Contender, paired_rates, paired_tallies
from idadv.search.stored import Run
from idadv.workflows.unforeseen.beside import ua2_correlations, ua2_records

FORMAT = "idadv-comparison"
FORMAT_VERSION = 1
RECORD_FILE = "comparison.json"
_CONTENTS = (RECORD_FILE, "report.html", "*.csv", "*.tex")
# What tells one model or one way of searching from another. All else in an identity describes the inputs.
_OF_THE_MODEL = ("model", "architecture's code", "training", "folder labels", "vote", "in distribution")
_OF_THE_SEARCH = ("plan", "starts", "search", "first_step", "backend", "shard")

Records = list[dict[str, Any]]


class Comparison:
    """A finished comparison of models."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser().resolve()
        _read(self.path)

    def __repr__(self) -> str:
        return f"Comparison({str(self.path)!r})"

    @property
    def summary(self) -> dict[str, Any]:
        """Each table's rows, by the name of its CSV file."""
        return dict(_read(self.path)["tables"])

    @property
    def report(self) -> Path:
        return self.path / "report.html"


@dataclass
class Findings:
    sections: list[Section] = field(default_factory=list)
    records: dict[str, Records] = field(default_factory=dict)
    tables: dict[str, Table] = field(default_factory=dict)

    def add_accuracy(self, records: Records) -> None:
        self.records["accuracy"], self.tables["accuracy"] = records, shown.accuracy_table(records)
        self.sections.append(Section("Accuracy on new views", [self.tables["accuracy"]]))

    def add_rates(self, contenders: Sequence[Contender], published: dict[str, dict[str, float]] | None = None) -> None:
        tallies = paired_tallies(contenders)
        records = paired_rates(contenders, tallies)
        for record in records:
            rate = (published or {}).get(record["space"], {}).get(record["model"])
            if rate is not None and record["strategy"] in ("cma", "enumerate"):
                record["published"] = rate
        self.records["rates"], self.tables["rates"] = records, shown.rates_table(records)
        self.sections.append(shown.rates_section(records, tallies))

    def add_ua2(self, measured: dict[str, Records]) -> None:
        """After the rates. `measured` has each model's summaries, one for each seed."""
        records = self.records["ua2"] = ua2_records(measured, self.records["rates"])
        correlations = self.records["ua2-correlation"] = ua2_correlations(records)
        self.tables |= {name: shown.TABLES[name](self.records[name]) for name in ("ua2", "ua2-correlation")}
        self.sections.append(ua2_section(records, correlations))

    def add_transfer(self, records: Records) -> None:
        self.records["transfer"], self.tables["transfer"] = records, shown.transfer_table(records)
        self.sections.append(Section("Transfer", [self.tables["transfer"]]))

    def add_grid(self, runs: Sequence[tuple[str, Run]]) -> None:
        """Of searches of the grid of views, each with its model's title."""
        records = [record for title, run in runs for record in shown.grid_records(title, run)]
        self.records["grid"], self.tables["grid"] = records, shown.grid_table(records)
        self.sections.append(Section("The grid of offset sizes", [self.tables["grid"]]))

    def add_sweeps(self, summaries: Sequence[dict[str, Any]]) -> None:
        experiments = [summary["settings"]["experiment"] for summary in summaries]
        for number, (summary, experiment) in enumerate(zip(summaries, experiments, strict=True)):
            turn = experiments[: number + 1].count(experiment)
            name = f"uniform-{experiment}" + f"-{turn}" * (turn > 1)
            for (ending, records), table in zip(sweep_records(summary).items(), sweep_tables(summary), strict=True):
                self.records[name + ending], self.tables[name + ending] = records, table
        self.sections.append(Section("Uniform data", [part for each in summaries for part in sweep_sections(each)]))


def write_comparison(
    path: Path, title: str, identity: Identity, find: Callable[[], Findings], force: bool
) -> Comparison:
    """`find` is called only if the folder does not yet hold this work."""
    if path.is_file():
        raise IdadvError(f"{path} is a file, and a comparison is a folder; choose another --out.")
    with claim(path, identity, lambda old: _read(old)["identity"], force=force, contents=_CONTENTS) as job:
        if not job.finished:
            findings = find()
            for name, table in findings.tables.items():
                write_latex(job.result / f"{name}.tex", table)
                write_csv(job.result / f"{name}.csv", findings.records[name])
            write_document(job.result / "report.html", title, findings.sections)
            record = {"format": FORMAT, "format_version": FORMAT_VERSION, "identity": identity, "versions": versions()}
            write_json(job.result / RECORD_FILE, record | {"tables": findings.records})
            job.publish()
    return Comparison(path)


def require_same_inputs(one: Run, other: Run, remedy: str) -> None:
    """Starts are common, and failures transfer, only between searches of the same scenes, photos or cubes."""
    if changed := differences(_inputs(one), _inputs(other)):
        raise IdadvError(f"{one.path} and {other.path} differ in {name_some(changed)}; {remedy}.")


def _inputs(run: Run) -> Identity:
    identity = run.provenance["identity"]
    inputs = {name: value for name, value in identity.items() if name not in _OF_THE_MODEL + _OF_THE_SEARCH}
    if "training" in identity:
        inputs["dimensions"] = identity["training"]["recipe"]["dim"]
    if "folder labels" not in identity:  # on photos, each model has classes of its own
        inputs["classes"] = run.provenance["classes"]
    return inputs


def results_of(contenders: Sequence[Contender]) -> list[list[str]]:
    """For an identity."""
    return [[each.model, *(run.provenance["results_sha256"] for run in each.runs)] for each in contenders]


def by_split(*evaluations: dict[str, Any]) -> dict[str, Any]:
    """Accuracy on seen and unseen meshes. For several models it is their mean, as are the interval's ends."""
    return {
        split: {
            key: np.mean([each[split][key] for each in evaluations], axis=0).tolist()
            for key in ("accuracy", "interval")
        }
        for split in ("seen", "unseen")
        if split in evaluations[0]
    }


def _read(folder: Path) -> dict[str, Any]:
    record = read_json(folder / RECORD_FILE) if (folder / RECORD_FILE).is_file() else {}
    if record.get("format") != FORMAT:
        raise IdadvError(f"{folder} is not a comparison by idadv; give a folder that `idadv study` made.")
    refuse_newer(folder, record["format_version"], FORMAT_VERSION)
    return record
