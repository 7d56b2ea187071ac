"""The folder that a measurement ends in."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from idadv.errors import IdadvError
from idadv.reports.document import write_document
from idadv.runs.files import atomic, read_format, read_json, write_json
from idadv.runs.jobs import Identity, claim
from idadv.runs.provenance import versions
from idadv.unforeseen import saved
from idadv.unforeseen.methods import CLEAN
from idadv.unforeseen.report import sections
from idadv.unforeseen.scores import Scores
from idadv.unforeseen.work import Trial, Work

FORMAT = "idadv-unforeseen"
FORMAT_VERSION = 1
RECORD_FILE = "unforeseen.json"
_SAVED = (*(name for name in saved.SAVES if name != "teaser"), "teaser.png", "fourier_analysis.png")
_CONTENTS = (RECORD_FILE, "summary.json", "results.jsonl", "report.html", *_SAVED)


def finish(
    path: Path,
    identity: Identity,
    work: Work,
    clean: Trial,
    trials: Sequence[Trial],
    by_level: Sequence[Sequence[Trial]],
    force: bool,
) -> dict[str, Any]:
    """Do what work is left, write the folder, and give its summary."""
    units = work.units([clean, *trials, *(trial for levels in by_level for trial in levels)])
    with claim(path, identity, _identity_of, force=force, contents=_CONTENTS) as job:
        if not job.finished:
            # Forcing the very same work means doing it anew, but only once if that is stopped and typed again.
            if force and _holds(path, identity) and not (job.scratch / "forgotten").exists():
                work.forget(units)
                (job.scratch / "forgotten").touch()
            work.run(units)
            shutil.rmtree(job.result, ignore_errors=True)
            _write(job.result, work, clean, trials, by_level)
            record = {"format": FORMAT, "format_version": FORMAT_VERSION, "identity": identity, "versions": versions()}
            write_json(job.result / RECORD_FILE, record)
            job.publish()
    places = {"path": str(path), "report": str(path / "report.html")}
    return (
        read_json(path / "summary.json")
        | places
        | {"saved": [str(path / each) for each in _SAVED if (path / each).exists()]}
    )


def _write(
    folder: Path, work: Work, clean: Trial, trials: Sequence[Trial], by_level: Sequence[Sequence[Trial]]
) -> None:
    scores = Scores(work, clean, trials)
    summary = scores.summary()
    write_json(folder / "summary.json", summary)
    with atomic(folder / "results.jsonl") as temporary, temporary.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(line) + "\n" for line in scores.lines())
    row, attacks = saved.row_to_show(work, clean, trials), [each for each in trials if each.method is not CLEAN]
    examples = {trial.method.name: saved.example_of(work, trial, row) for trial in attacks}
    spectra = saved.spectra(work, attacks) if attacks else None
    saved.write_saved(folder, work, trials, by_level, row)
    if spectra and "fourier_analysis" in work.save:
        saved.write_bytes(folder / "fourier_analysis.png", spectra[0])
    title = f"Unforeseen adversaries against {summary['model']}"
    write_document(folder / "report.html", title, sections(summary, examples, spectra))


def _identity_of(folder: Path) -> Identity:
    foreign = f"{folder} is not a result of `idadv unforeseen`; choose another --out."
    return dict(read_format(folder / RECORD_FILE, FORMAT, FORMAT_VERSION, foreign)["identity"])


def _holds(folder: Path, identity: Identity) -> bool:
    try:
        return _identity_of(folder) == identity
    except IdadvError:
        return False
