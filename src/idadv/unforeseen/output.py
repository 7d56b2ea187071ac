"""The folder that a measurement ends in, with the pictures of its page and those that `--save` asks for."""

import json
import math
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from idadv.errors import IdadvError
from idadv.reports.document import Plot, write_document
from idadv.runs.files import atomic, file_digest, read_json, write_json
from idadv.runs.formats import Format
from idadv.runs.jobs import Identity, claim
from idadv.runs.pictures import encode
from idadv.runs.provenance import versions
from idadv.runs.store import Arrays
from idadv.unforeseen.methods import CLEAN
from idadv.unforeseen.pictures import Example, difference, eight_bits, log_spectra, sheet, spectra_plot
from idadv.unforeseen.report import sections
from idadv.unforeseen.scores import Scores
from idadv.unforeseen.work import FOURIER_IMAGES, HUMAN_STUDY_IMAGES, SHOWN_IMAGES, Trial, Work

FORMAT = Format("idadv-unforeseen", 1)
RECORD_FILE = "unforeseen.json"
SAVES = ("attacked_samples", "levels", "teaser", "humanstudy", "fourier_analysis")
_SAVED = (*(name for name in SAVES if name != "teaser"), "teaser.png", "fourier_analysis.png")
_RESULTS = ("summary.json", "results.jsonl")
_CONTENTS = (RECORD_FILE, *_RESULTS, "report.html", "plots", *_SAVED)

LEVEL_IMAGES = 4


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
            hashes = {name: file_digest(job.result / name) for name in _RESULTS}
            FORMAT.write(job.result / RECORD_FILE, {"identity": identity, "versions": versions(), "hashes": hashes})
            job.publish()
    hashes = read_json(path / RECORD_FILE).get("hashes", {})
    for file in (path / name for name in _RESULTS):
        if not file.is_file() or hashes.get(file.name) not in (None, file_digest(file)):
            raise IdadvError(f"{file} is missing or was changed; delete its folder, and type the same command.")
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
    row, attacks = row_to_show(work, clean, trials), [each for each in trials if each.method is not CLEAN]
    examples = {trial.method.name: example_of(work, trial, row) for trial in attacks}
    fourier = spectra(work, attacks) if attacks else None
    write_saved(folder, work, trials, by_level, row)
    if fourier and "fourier_analysis" in work.save:
        write_bytes(folder / "fourier_analysis.png", fourier.png)
    title = f"Unforeseen adversaries against {summary['model']}"
    write_document(folder / "report.html", title, sections(summary, examples, fourier))


def _identity_of(folder: Path) -> Identity:
    foreign = f"{folder} is not a result of `idadv unforeseen`; choose another --out."
    return dict(FORMAT.read(folder / RECORD_FILE, foreign)["identity"])


def _holds(folder: Path, identity: Identity) -> bool:
    try:
        return _identity_of(folder) == identity
    except IdadvError:
        return False


def example_of(work: Work, trial: Trial, row: int) -> Example:
    found = {name: values[row] for name, values in _first(work, trial, row + 1).items()}
    names = work.model.classifier.classes
    answers = {name: names[found[name]] for name in ("label", "predicted", "predicted_unoptimised") if name in found}
    return Example(found["clean"], found["change"], found.get("change_unoptimised"), **answers)


def row_to_show(work: Work, clean: Trial, trials: Sequence[Trial]) -> int:
    """The first image that the model gets right, whatever the attacks make of it."""
    found = work.column(clean, "label", "predicted")
    return int((found["label"] == found["predicted"])[: min(SHOWN_IMAGES, *(each.count for each in trials))].argmax())


def spectra(work: Work, trials: Sequence[Trial]) -> Plot:
    count = FOURIER_IMAGES if "fourier_analysis" in work.save else SHOWN_IMAGES
    means = {}
    for trial in trials:
        sums = [log_spectra(batch["change"]).sum(0) for batch in work.pictures(trial, count)]
        means[trial.method.name] = np.sum(sums, axis=0) / min(count, trial.count)
    return spectra_plot(means, min(count, max(trial.count for trial in trials)))


def write_saved(
    folder: Path, work: Work, trials: Sequence[Trial], by_level: Sequence[Sequence[Trial]], row: int
) -> None:
    for trial in trials:
        if "attacked_samples" in work.save:
            images = list(_attacked(_first(work, trial, work.batch_size)))
            across = math.ceil(math.sqrt(len(images)))
            grid = sheet([images[first : first + across] for first in range(0, len(images), across)])
            write_bytes(
                folder / "attacked_samples" / f"{trial.method.name}-{trial.plan.level or trial.plan.epsilon}.png", grid
            )
        if "humanstudy" in work.save:
            _write_mistakes(folder / "humanstudy" / trial.method.name, work, trial)
        if "fourier_analysis" in work.save:
            _write_changes(folder / "fourier_analysis" / f"{trial.method.name}.npy", work, trial)
    for levels in by_level:
        found = [_first(work, trial, LEVEL_IMAGES) for trial in levels]
        rows = [list(found[0]["clean"]), *(list(_attacked(each)) for each in found)]
        write_bytes(folder / "levels" / f"{levels[0].method.name}.png", sheet(rows))
    if "teaser" in work.save:
        shown = [example_of(work, trial, row) for trial in trials]
        columns = [(each.clean, each.clean + each.change, difference(each.change)) for each in shown]
        write_bytes(folder / "teaser.png", sheet(list(zip(*columns, strict=True)), [t.method.name for t in trials]))


def write_bytes(path: Path, content: bytes) -> None:
    with atomic(path) as temporary:
        temporary.write_bytes(content)


def _first(work: Work, trial: Trial, count: int) -> Arrays:
    batches = list(work.pictures(trial, count))
    held = [name for name in batches[0] if all(name in batch for batch in batches)]
    return {name: np.concatenate([batch[name] for batch in batches]) for name in held}


def _attacked(found: Arrays) -> np.ndarray:
    return np.asarray(found["clean"] + found["change"])


def _write_mistakes(folder: Path, work: Work, trial: Trial) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    written = 0
    for found in work.pictures(trial, trial.count):
        for image, label, predicted in zip(_attacked(found), found["label"], found["predicted"], strict=True):
            if label != predicted:
                written += 1
                write_bytes(folder / f"{written:03}_{label}_{predicted}.png", encode(eight_bits(image)))
                if written == HUMAN_STUDY_IMAGES:
                    return


def _write_changes(path: Path, work: Work, trial: Trial) -> None:
    with atomic(path) as temporary, temporary.open("wb") as file:
        np.save(file, np.concatenate([found["change"] for found in work.pictures(trial, FOURIER_IMAGES)]))
