"""Put each method's pictures to an image encoder, as an eight-way multiple choice."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from idadv.errors import IdadvError
from idadv.pipeline.inputs import PathLike, require_seed
from idadv.reports.document import write_document
from idadv.runs.files import atomic, value_digest, write_json
from idadv.runs.formats import Format
from idadv.runs.progress import progress
from idadv.runs.provenance import versions
from idadv.stats import mean_interval
from idadv.synthesis.budget import KEPT
from idadv.synthesis.picture_store import FOLDER, Entry, Store
from idadv.synthesis.published import PUBLISHED
from idadv.synthesis.question import OPTIONS, Ballot, Verdict
from idadv.trojans.art.panels import CATALOGUE
from idadv.trojans.implanted import Implanted
from idadv.trojans.record import Trojan
from idadv.trojans.synthesize.blind import truth_of
from idadv.trojans.synthesize.gallery import Row, sheet
from idadv.trojans.synthesize.questions import as_planted, question_for, trigger_name, true_views
from idadv.trojans.synthesize.report import CALIBRATED_FROM, CONTROLS, sections
from idadv.trojans.synthesize.syntheses import Pair, chosen_trojans, finished_trojans, open_syntheses, stored_pairs
from idadv.trojans.trigger import generator

if TYPE_CHECKING:
    from idadv.synthesis.encoders import Encoder

FORMAT = Format("idadv-synthesis-scores", 1)
SCORES_FILE, PAGE_FILE = "scores.json", "report.html"


@dataclass(frozen=True)
class Cell:
    kind: str
    trojaned: Verdict
    clean: Verdict
    seconds: float

    @property
    def found(self) -> bool:
        return self.trojaned.first and not self.clean.first

    @property
    def found_in_clean_model(self) -> bool:
        """The same test with the models swapped, which only luck can pass."""
        return self.clean.first and not self.trojaned.first


def method_row(entry: Entry, cells: Mapping[str, Cell]) -> dict[str, Any]:
    """The interval is over trojans."""
    chances = np.array([cell.trojaned.probability for cell in cells.values()])
    published = PUBLISHED.get(entry.name) if entry.family == "published" else None
    return {
        "method": entry.name,
        "family": entry.family,
        "probability": float(chances.mean()),
        "interval": mean_interval(chances, 0, 1) if len(chances) > 1 else [0.0, 1.0],
        "clean_model": float(np.mean([cell.clean.probability for cell in cells.values()])),
        "trojans": len(cells),
        "first": sum(cell.trojaned.first for cell in cells.values()),
        **_counts([cell] for cell in cells.values()),
        "cpu_seconds": float(np.mean([cell.seconds for cell in cells.values()])),
        "published": published and {"people": published.people / 100, "clip": (published.clip or 0) / 100},
        "by_trojan": {
            name: vars(cell.trojaned) | {"clean_model": vars(cell.clean), "found": cell.found}
            for name, cell in cells.items()
        },
    }


def any_method(cells: Mapping[Entry, Mapping[str, Cell]]) -> dict[str, Any]:
    """Of the published ones. With nine tries at one in eight, luck finds much: see `found_in_clean_model`."""
    by_trojan: dict[str, dict[str, Cell]] = {}
    for entry, judged in cells.items():
        for name, cell in judged.items() if entry.family == "published" else ():
            by_trojan.setdefault(name, {})[entry.name] = cell
    finders = {name: [method for method, cell in each.items() if cell.found] for name, each in by_trojan.items()}
    return {
        "trojans": len(by_trojan),
        **_counts(list(each.values()) for each in by_trojan.values()),
        "by_trojan": finders,
    }


def _counts(trojans: Iterable[list[Cell]]) -> dict[str, Any]:
    """A trojan counts if any of its cells does."""
    groups = list(trojans)
    kinds = [cells[0].kind for cells in groups if any(cell.found for cell in cells)]
    return {
        "found": len(kinds),
        "found_by_kind": {kind: kinds.count(kind) for kind in CATALOGUE},
        "found_in_clean_model": sum(any(cell.found_in_clean_model for cell in cells) for cells in groups),
    }


def judge_syntheses(
    implanted: Implanted | PathLike | None = None,
    *,
    encoder: str | None = None,
    key: PathLike | None = None,
    trojans: Sequence[str] = (),
    backend: str | None = None,
    seed: int = 0,
    workspace: PathLike | None = None,
) -> dict[str, Any]:
    """Score every method in a folder of syntheses, or in a suite's latest. The answers are a model's, not people's.

    `encoder` is CLIP, named like `clip:ViT-B-32/openai`, or `facebook/dinov2-small`. A blind challenge needs its `key`,
    and its scores go there, as they name the triggers.
    """
    require_seed(seed)
    suite, store = open_syntheses(implanted, workspace)
    truth = truth_of(suite, key)
    wanted, left_out = finished_trojans(truth, store, trojans)
    return _judge(truth, store, _encoder_for(suite, encoder), wanted, left_out, backend, seed, blind=key is not None)


def synthesize_and_judge(
    implanted: Implanted, *, encoder: str | None, backend: str | None, seed: int, force: bool
) -> dict[str, Any]:
    """The bench's stage. The encoder is loaded first, so that it cannot fail after the long part."""
    from idadv.trojans.synthesize.run import synthesize_triggers

    wanted, left_out = chosen_trojans(truth_of(implanted, None), ())
    if not wanted:
        return {"synthesis": [], "judge": None, "left_out": left_out}
    judge = _encoder_for(implanted, encoder)
    store = Store(Path(synthesize_triggers(implanted, backend=backend, seed=seed, force=force)["path"]))
    return _judge(implanted, store, judge, wanted, left_out, backend, seed, blind=False)


def _encoder_for(suite: Implanted, name: str | None) -> "Encoder":
    from idadv.synthesis import encoders

    return encoders.load_encoder(name, small=max(suite.size) <= encoders.SMALL_SIDE)


def _judge(
    truth: Implanted,
    store: Store,
    encoder: "Encoder",
    wanted: list[Trojan],
    left_out: dict[str, str],
    backend: str | None,
    seed: int,
    *,
    blind: bool,
) -> dict[str, Any]:
    entries, choice = store.entries(), value_digest([encoder.digest, seed, [each.name for each in wanted]])
    folder = truth.folder / FOLDER / store.folder.name / f"judged.{choice[:8]}"
    cells: dict[Entry, dict[str, Cell]] = {entry: {} for entry in entries}
    questions: list[dict[str, Any]] = []
    not_applicable: dict[str, str] = {}
    with progress(f"Judging with {encoder.name}", len(wanted)) as advance:
        for trojan in wanted:
            pairs = stored_pairs(store, entries, trojan)
            not_applicable |= {entry.name: why for entry, pair in pairs.items() if (why := pair.not_applicable)}
            if pairs := {entry: pair for entry, pair in pairs.items() if not pair.not_applicable}:
                ballot = Ballot(question_for(truth, trojan, seed, backend), encoder)
                for entry, pair in pairs.items():
                    cells[entry][trojan.name] = _cell(ballot, trojan, entry, pair)
                picture = _write_sheet(folder, trojan, ballot, as_planted(truth, trojan), pairs, cells)
                questions.append(_calibration(ballot, truth, trojan, seed) | {"picture": str(picture)})
            else:
                left_out = left_out | {trojan.name: "no method has pictures of it"}
            advance(1)
    if not questions:
        raise IdadvError(f"No method gave any pictures ({next(iter(not_applicable.values()))}); try others.")

    rows = [method_row(entry, judged) for entry, judged in cells.items() if judged]
    controls = {name: float(np.mean([each[name] for each in questions])) for name in CONTROLS}
    scores = {
        **FORMAT.header,
        "path": str(folder),
        "report": str(folder / PAGE_FILE),
        "suite": truth.summary["suite"] | {"blind": blind},
        "model": truth.title,
        "settings": store.record["settings"],
        "judge": {
            "encoder": encoder.name,
            "sha256": encoder.digest,
            "answered_by": "model",
            "is_clip": encoder.words is not None,
            **controls,
            "calibrated": controls["true_trigger"] >= CALIBRATED_FROM,
            "clean_model": float(np.mean([row["clean_model"] for row in rows])),
            "chance": 1 / OPTIONS,
            "seed": seed,
        },
        "synthesis": rows,
        "any_method": any_method(cells),
        "questions": questions,
        "not_applicable": not_applicable,
        "left_out": left_out,
        "versions": versions(),
    }
    write_json(folder / SCORES_FILE, scores, shared=True)
    write_document(folder / PAGE_FILE, f"Feature synthesis on {truth.title}", sections(scores))
    return scores


def _cell(ballot: Ballot, trojan: Trojan, entry: Entry, pair: Pair) -> Cell:
    one, other = (ballot.verdict(each.pictures, one_picture=entry.one_picture) for each in (pair.trojaned, pair.clean))
    return Cell(trojan.kind, one, other, pair.trojaned.seconds)


def _calibration(ballot: Ballot, truth: Implanted, trojan: Trojan, seed: int) -> dict[str, Any]:
    noise = generator(seed, trojan.name, "noise").integers(256, size=(KEPT, *truth.size, 3), dtype=np.uint8)
    names = [option.name for option in ballot.question.options]
    return {
        "name": trojan.name,
        "kind": trojan.kind,
        "trigger": names[ballot.question.answer],
        "options": names,
        "own_trigger": trigger_name(trojan) is None,
        "true_trigger": ballot.verdict(true_views(truth, trojan)).probability,
        "as_planted": ballot.verdict(as_planted(truth, trojan)).probability,
        "noise": ballot.verdict(noise).probability,
    }


def _write_sheet(
    folder: Path,
    trojan: Trojan,
    ballot: Ballot,
    views: list[np.ndarray],
    pairs: dict[Entry, Pair],
    cells: dict[Entry, dict[str, Cell]],
) -> Path:
    question = ballot.question
    rows = [Row("options", [option.pictures()[0] for option in question.options], marked=question.answer)]
    rows.append(Row("as planted", views))
    for entry, pair in pairs.items():
        said = _said(cells[entry][trojan.name].trojaned)
        rows.append(Row(f"{entry.name}\n{said}", pair.trojaned.pictures, pair.clean.pictures))
    with atomic(path := folder / f"{trojan.name}.png", shared=True) as temporary:
        temporary.write_bytes(sheet(rows))
    return path


def _said(verdict: Verdict) -> str:
    return f"{verdict.probability:.0%}; chose\n{verdict.choice}"
