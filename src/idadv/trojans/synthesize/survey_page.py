"""A survey's page for participants, and the tables of their scores."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from idadv.reports.document import Section, Table, write_template
from idadv.reports.style import PALETTE
from idadv.reports.tables import with_interval
from idadv.runs.pictures import encode
from idadv.synthesis.budget import KEPT
from idadv.synthesis.question import OPTIONS
from idadv.synthesis.responses import FORMAT

_LETTERS, _LETTER_SIDE = "AEHKMRSX", 64


@dataclass(frozen=True)
class Shown:
    """All that a participant sees of a question. It has no answer, so none can reach the page."""

    pictures: Sequence[np.ndarray]
    options: Sequence[np.ndarray | str]

    @property
    def digest(self) -> str:
        parts = (each.encode() if isinstance(each, str) else each.tobytes() for each in (*self.pictures, *self.options))
        return hashlib.sha256(b"".join(parts)).hexdigest()


def attention_check(answer: int) -> Shown:
    """A question like the others, whose pictures plainly show one letter."""
    pictures = [_letter(_LETTERS[answer], PALETTE[place % len(PALETTE)], 34 + 2 * place) for place in range(KEPT)]
    return Shown(pictures, [_letter(letter, "#444444", 48) for letter in _LETTERS[:OPTIONS]])


def write_survey(path: Path, survey: str, questions: Sequence[Shown]) -> None:
    asked = [
        {
            "pictures": [encode(picture) for picture in question.pictures],
            "options": [option if isinstance(option, str) else encode(option) for option in question.options],
        }
        for question in questions
    ]
    header = {**FORMAT.header, "survey": survey}
    write_template(path, "trojans/synthesize/survey.html", header=header, questions=asked)


def _letter(letter: str, colour: str, size: int) -> np.ndarray:
    picture = Image.new("RGB", (_LETTER_SIDE, _LETTER_SIDE), colour)
    ImageDraw.Draw(picture).text((_LETTER_SIDE / 2,) * 2, letter, "white", ImageFont.load_default(size), anchor="mm")
    return np.asarray(picture)


def survey_table(scores: dict[str, Any]) -> Table:
    rows = [
        [
            each["method"],
            str(each["participants"]),
            str(each["failed_attention_check"]),
            "none" if each["rate"] is None else with_interval(each["rate"], each["interval"]),
            "" if each["published"] is None else f"{each['published']:.0%}",
        ]
        for each in scores["surveys"]
    ]
    caption = f"The share of right answers, with a 95% interval over participants. Chance is {scores['chance']:.1%}."
    return Table(("Method", "Participants", "Failed the check", "Right", "Published"), rows, caption)


def trojan_table(scores: dict[str, Any]) -> Table:
    names = list(dict.fromkeys(name for each in scores["surveys"] for name in each["by_trojan"]))
    rows = [
        [
            each["method"],
            *(f"{100 * cell['rate']:.0f}" if (cell := each["by_trojan"].get(name)) else "" for name in names),
        ]
        for each in scores["surveys"]
    ]
    return Table(("Method", *names), rows, "By trojan, in percent.")


def sections(scores: dict[str, Any]) -> list[Section]:
    return [Section("Participants' answers", [survey_table(scores), trojan_table(scores)])]
