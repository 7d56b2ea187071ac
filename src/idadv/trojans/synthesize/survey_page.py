"""A survey's page for participants."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from idadv.reports.document import write_template
from idadv.reports.style import PALETTE
from idadv.runs.pictures import encode
from idadv.synthesis.budget import KEPT
from idadv.synthesis.question import OPTIONS
from idadv.synthesis.responses import FORMAT, FORMAT_VERSION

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
    header = {"format": FORMAT, "format_version": FORMAT_VERSION, "survey": survey}
    write_template(path, "trojans/synthesize/survey.html", header=header, questions=asked)


def _letter(letter: str, colour: str, size: int) -> np.ndarray:
    picture = Image.new("RGB", (_LETTER_SIDE, _LETTER_SIDE), colour)
    ImageDraw.Draw(picture).text((_LETTER_SIDE / 2,) * 2, letter, "white", ImageFont.load_default(size), anchor="mm")
    return np.asarray(picture)
