"""The judge's questions as pages for people, and the scores of the files that they send back."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from idadv.config.loading import nearest
from idadv.errors import IdadvError
from idadv.pipeline.inputs import PathLike, listed, require_seed
from idadv.runs.files import value_digest
from idadv.runs.workspace import Workspace
from idadv.synthesis.picture_store import Store
from idadv.synthesis.published import PUBLISHED, TOGETHER
from idadv.synthesis.question import OPTIONS
from idadv.synthesis.responses import read_responses
from idadv.trojans.implanted import Implanted
from idadv.trojans.record import Trojan
from idadv.trojans.synthesize.blind import truth_of
from idadv.trojans.synthesize.questions import question_for
from idadv.trojans.synthesize.survey_page import Shown, attention_check, write_survey
from idadv.trojans.synthesize.survey_scores import keys_folder, score_responses, write_key
from idadv.trojans.synthesize.syntheses import finished_trojans, open_syntheses, stored_pairs
from idadv.trojans.trigger import generator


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
        returned = read_responses([responses] if isinstance(responses, PathLike) else responses)
        return score_responses(truth, returned, out)

    pictures = _pictures(store, finished_trojans(truth, store, trojans)[0])
    if not pictures:
        raise IdadvError(f"No method in {store.folder} gave any pictures; synthesize with others.")
    spelled = {name.lower(): name for name in pictures}
    if unknown := [name for name in listed(only) if name.lower() not in spelled]:
        raise IdadvError(f"There are no pictures of {unknown[0]!r}; the nearest is {nearest(unknown[0], pictures)!r}.")
    folder = Workspace.at(workspace).output(out, "surveys", truth.name, [store.folder.name, seed])
    names = [spelled[name.lower()] for name in dict.fromkeys(listed(only))] or list(pictures)
    pages = [_write(truth, name, pictures[name], folder, seed) for name in names]
    return {"path": str(folder), "pages": pages, "answers": str(keys_folder(truth))}


def _pictures(store: Store, trojans: list[Trojan]) -> dict[str, dict[str, list[np.ndarray]]]:
    """By method and trojan. The nine together show each one's best picture."""
    entries = store.entries()
    found: dict[str, dict[str, list[np.ndarray]]] = {entry.name: {} for entry in entries} | {TOGETHER: {}}
    for trojan in trojans:
        pairs = stored_pairs(store, entries, trojan)
        shown = {entry: list(pair.trojaned.pictures) for entry, pair in pairs.items() if not pair.not_applicable}
        for entry, pictures in shown.items():
            found[entry.name][trojan.name] = pictures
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
    write_key(truth, survey, method, names, answers)
    write_survey(page := folder / f"survey-{survey}.html", survey, questions)
    return {"method": method, "survey": survey, "questions": len(pictures), "page": str(page)}
