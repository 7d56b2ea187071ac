"""A survey's right answers, and its participants' scores against them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from idadv.errors import IdadvError
from idadv.pipeline.inputs import PathLike
from idadv.reports.document import write_document
from idadv.runs.files import read_format, value_digest, write_json
from idadv.stats import rate_interval
from idadv.synthesis.picture_store import FOLDER
from idadv.synthesis.published import PUBLISHED
from idadv.synthesis.question import OPTIONS
from idadv.synthesis.responses import Response
from idadv.trojans.implanted import Implanted
from idadv.trojans.synthesize.survey_report import sections

KEY_FORMAT, SCORES_FORMAT = "idadv-survey-key", "idadv-survey-scores"
FORMAT_VERSION = 1


def keys_folder(truth: Implanted) -> Path:
    """It is in the suite, and never beside the pages."""
    return truth.folder / FOLDER / "surveys"


def write_key(
    truth: Implanted, survey: str, method: str, trojans: Sequence[str | None], answers: Sequence[int]
) -> None:
    """The attention check has None for its trojan."""
    key = {"method": method, "trojans": trojans, "answers": answers}
    write_json(
        keys_folder(truth) / f"{survey}.json",
        {"format": KEY_FORMAT, "format_version": FORMAT_VERSION} | key,
        shared=True,
    )


def score_responses(truth: Implanted, responses: dict[Path, Response], out: PathLike | None) -> dict[str, Any]:
    keys: dict[str, dict[str, Any]] = {}
    marks: dict[str, list[np.ndarray]] = {}
    for path, response in responses.items():
        if response.survey not in keys:
            keys[response.survey] = _read_key(truth, response.survey, path)
        answers = keys[response.survey]["answers"]
        if len(response.answers) != len(answers):
            raise IdadvError(f"{path} has {len(response.answers)} answers to {len(answers)} questions; remove it.")
        marks.setdefault(response.survey, []).append(np.equal(response.answers, answers))
    rows = [_row(truth, survey, keys[survey], np.array(marked)) for survey, marked in marks.items()]
    rows.sort(key=lambda row: ([*PUBLISHED, row["method"]].index(row["method"]), row["method"], row["survey"]))
    stem = value_digest(sorted(each.model_dump_json() for each in responses.values()))[:8]
    folder = keys_folder(truth) if out is None else Path(out).expanduser().resolve()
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
    write_json(Path(scores["path"]), scores, shared=True)
    write_document(Path(scores["report"]), f"Surveys of {truth.title}", sections(scores))
    return scores


def _read_key(truth: Implanted, survey: str, response: Path) -> dict[str, Any]:
    if not (path := keys_folder(truth) / f"{survey}.json").is_file():
        raise IdadvError(f"{response} answers a survey that is not of {truth.folder}; name its suite, or remove it.")
    foreign = f"{path} was not written by idadv; restore it, or write the same pages again."
    return read_format(path, KEY_FORMAT, FORMAT_VERSION, foreign)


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
