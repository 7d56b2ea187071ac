"""The pictures of a run: those of its page, and what `--save` asks for."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from idadv.runs.files import atomic
from idadv.runs.pictures import encode
from idadv.unforeseen.parts import Arrays
from idadv.unforeseen.pictures import Example, difference, eight_bits, sheet, spectra_plot
from idadv.unforeseen.spectrum import log_spectra
from idadv.unforeseen.work import FOURIER_IMAGES, HUMAN_STUDY_IMAGES, SHOWN_IMAGES, Trial, Work

SAVES = ("attacked_samples", "levels", "teaser", "humanstudy", "fourier_analysis")
LEVEL_IMAGES = 4


def example_of(work: Work, trial: Trial, row: int) -> Example:
    found = {name: values[row] for name, values in _first(work, trial, row + 1).items()}
    names = work.model.classifier.classes
    answers = {name: names[found[name]] for name in ("label", "predicted", "predicted_unoptimised") if name in found}
    return Example(found["clean"], found["change"], found.get("change_unoptimised"), **answers)


def row_to_show(work: Work, clean: Trial, trials: Sequence[Trial]) -> int:
    """The first image that the model gets right, whatever the attacks make of it."""
    found = work.column(clean, "label", "predicted")
    return int((found["label"] == found["predicted"])[: min(SHOWN_IMAGES, *(each.count for each in trials))].argmax())


def spectra(work: Work, trials: Sequence[Trial]) -> tuple[bytes, int]:
    """The plot, and the most images that a panel is the mean of."""
    count = FOURIER_IMAGES if "fourier_analysis" in work.save else SHOWN_IMAGES
    means = {}
    for trial in trials:
        sums = [log_spectra(batch["change"]).sum(0) for batch in work.pictures(trial, count)]
        means[trial.method.name] = np.sum(sums, axis=0) / min(count, trial.count)
    return spectra_plot(means), min(count, max(trial.count for trial in trials))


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
