"""The judge's questions as pages for people, and the scores of the files that they send back."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from idadv.config.loading import nearest
from idadv.errors import IdadvError
from idadv.reports.document import write_document
from idadv.reports.survey import Shown, attention_check, sections, write_survey
from idadv.runs.files import read_json, value_digest
from idadv.runs.workspace import Workspace
from idadv.stats import rate_interval
from idadv.synthesis.budget import KEPT
from idadv.synthesis.published import PUBLISHED, TOGETHER
from idadv.synthesis.question import OPTIONS
from idadv.synthesis.responses import Response, read_responses
from idadv.synthesis.stored import FOLDER, Store, write_shared
from idadv.trojans.record import Trojan
from idadv.trojans.trigger import generator
from idadv.workflows.inputs import PathLike, require_seed
from idadv.workflows.trojan.blind import truth_of
from idadv.workflows.trojan.questions import question_for
from idadv.workflows.trojan.stored import Implanted
from idadv.workflows.trojan.syntheses import chosen_trojans, listed, open_syntheses, stored_pairs

KEY_FORMAT, SCORES_FORMAT = "idadv-survey-key", "idadv-survey-scores"
FORMAT_VERSION = 1
KEYS = "surveys"  # in the suite's folder of syntheses, and never beside the pages


def survey_syntheses(
    implanted: Implanted | PathLike | None = None,
    *,
    responses: Sequence[PathLike] = (),
    only: Sequence[str] = (),
    key: PathLike | None = None,
    trojans: Sequence[str] = (),
    seed: int = 0,
    out: PathLike | None = None,
    workspace: PathLike | None = None,
) -> dict[str, Any]:
    """Write a page for each method, and one of the nine together. With `responses`, score those files instead.

    A page holds no answers and names no method. The answers stay with the suite, or with a blind challenge's `key`.
    """
    require_seed(seed)
    suite, store = open_syntheses(implanted, workspace)
    truth = truth_of(suite, key)
    if out is not None and Path(out).expanduser().is_file():
        raise IdadvError(f"{out} is a file; give --out a folder.")
    if responses:
        if only or trojans:
            raise IdadvError("--only and --trojans choose what a page asks; drop them with --responses.")
        return _score(truth, read_responses([responses] if isinstance(responses, PathLike) else responses), out)

    pictures = _pictures(store, chosen_trojans(truth, trojans)[0])
    if not pictures:
        raise IdadvError(f"{store.folder} has nothing finished for these trojans; run `idadv trojan synthesize` first.")
    spelled = {name.lower(): name for name in pictures}
    if unknown := [name for name in listed(only) if name.lower() not in spelled]:
        raise IdadvError(f"There are no pictures of {unknown[0]!r}; the nearest is {nearest(unknown[0], pictures)!r}.")
    folder = Workspace.at(workspace).output(out, "surveys", truth.name, [store.folder.name, seed])
    names = [spelled[name.lower()] for name in listed(only)] or list(pictures)
    pages = [_write(truth, name, pictures[name], folder, seed) for name in names]
    return {"path": str(folder), "pages": pages, "answers": str(truth.folder / FOLDER / KEYS)}


def _pictures(store: Store, trojans: list[Trojan]) -> dict[str, dict[str, list[np.ndarray]]]:
    """By method and trojan. The nine together show each one's best picture."""
    found: dict[str, dict[str, list[np.ndarray]]] = {entry.name: {} for entry in store.entries()} | {TOGETHER: {}}
    for trojan in trojans:
        pairs = stored_pairs(store, store.entries(), trojan)
        shown = {entry: list(pair.trojaned.pictures) for entry, pair in pairs.items() if not pair.not_applicable}
        for entry, pictures in shown.items():
            found[entry.name][trojan.name] = pictures[:KEPT]
        if len(nine := [each[0] for entry, each in shown.items() if entry.family == "published"]) == len(PUBLISHED) - 1:
            found[TOGETHER][trojan.name] = nine
    return {name: each for name, each in found.items() if each}


def _write(
    truth: Implanted, method: str, pictures: dict[str, list[np.ndarray]], folder: Path, seed: int
) -> dict[str, Any]:
    rng = generator(seed, "survey", method)
    asked: list[tuple[str | None, int, Shown]] = [(None, (digit := int(rng.integers(OPTIONS))), attention_check(digit))]
    for name, shown in pictures.items():
        question = question_for(truth, truth.trojan(name), seed)
        options = [option.words if question.in_words else option.pictures()[0] for option in question.options]
        asked.append((name, question.answer, Shown(shown, options)))
    names, answers, questions = zip(*(asked[place] for place in rng.permutation(len(asked))), strict=True)
    # The suite's digest salts it, so that the answers cannot be guessed from the page's id.
    survey = value_digest([truth.digest, method, answers, [each.digest for each in questions]])[:12]
    record = {"format": KEY_FORMAT, "format_version": FORMAT_VERSION, "method": method, "trojans": names}
    write_shared(truth.folder / FOLDER / KEYS / f"{survey}.json", record | {"answers": answers})
    write_survey(page := folder / f"survey-{survey}.html", survey, questions)
    return {"method": method, "survey": survey, "questions": len(pictures), "page": str(page)}


def _score(truth: Implanted, responses: dict[Path, Response], out: PathLike | None) -> dict[str, Any]:
    keys: dict[str, dict[str, Any]] = {}
    marks: dict[str, list[np.ndarray]] = {}
    for path, response in responses.items():
        if not (stored := truth.folder / FOLDER / KEYS / f"{response.survey}.json").is_file():
            raise IdadvError(f"{path} answers a survey that is not of {truth.folder}; name its suite, or remove it.")
        answers = keys.setdefault(response.survey, read_json(stored))["answers"]
        if len(response.answers) != len(answers):
            raise IdadvError(f"{path} has {len(response.answers)} answers to {len(answers)} questions; remove it.")
        marks.setdefault(response.survey, []).append(np.equal(response.answers, answers))
    rows = [_row(truth, survey, keys[survey], np.array(marked)) for survey, marked in marks.items()]
    rows.sort(key=lambda row: ([*PUBLISHED, row["method"]].index(row["method"]), row["method"], row["survey"]))
    stem = value_digest(sorted(each.model_dump_json() for each in responses.values()))[:8]
    folder = truth.folder / FOLDER / KEYS if out is None else Path(out).expanduser().resolve()
    scores = {
        "format": SCORES_FORMAT,
        "format_version": FORMAT_VERSION,
        "path": str(folder / f"scores-{stem}.json"),
        "report": str(folder / f"scores-{stem}.html"),
        "suite": truth.summary["suite"],
        "answered_by": "participants",
        "chance": 1 / OPTIONS,
        "surveys": rows,
    }
    write_shared(Path(scores["path"]), scores)
    write_document(Path(scores["report"]), f"Surveys of {truth.title}", sections(scores))
    return scores


def _row(truth: Implanted, survey: str, key: dict[str, Any], right: np.ndarray) -> dict[str, Any]:
    """`right` has a row for each participant. Those who fail the attention check are left out."""
    names = [trojan.name for trojan in truth.trojans if trojan.name in key["trojans"]]
    kept = right[right[:, key["trojans"].index(None)]][:, [key["trojans"].index(name) for name in names]]
    people, published = np.arange(len(kept)).repeat(len(names)), PUBLISHED.get(key["method"])
    return {
        "survey": survey,
        "method": key["method"],
        "participants": len(kept),
        "failed_attention_check": len(right) - len(kept),
        "rate": float(kept.mean()) if len(kept) else None,
        "interval": list(rate_interval(kept.ravel(), people)) if len(kept) else None,
        "published": published and published.people / 100,
        "by_trojan": {
            name: {"rate": float(marks.mean()), "interval": list(rate_interval(marks))}
            for name, marks in zip(names, kept.T, strict=True)
            if len(marks)
        },
    }
