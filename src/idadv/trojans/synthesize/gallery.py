"""Many methods' pictures of one trojan, as one sheet."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from idadv.reports.document import Picture, Section
from idadv.reports.style import VERMILION
from idadv.runs.pictures import encode
from idadv.synthesis.budget import KEPT

TILE, CLEAN_SHOWN = 64, 3
_PITCH, _LABEL, _GAP, _HEAD = TILE + 4, 124, 16, 20

Pictures = Sequence[np.ndarray] | np.ndarray


@dataclass(frozen=True)
class Row:
    label: str
    pictures: Pictures
    clean: Pictures = ()  # from the clean model
    marked: int | None = None


def sheet(rows: Sequence[Row]) -> bytes:
    clean_left = _LABEL + KEPT * _PITCH + _GAP
    image = Image.new("RGB", (clean_left + CLEAN_SHOWN * _PITCH, _HEAD + len(rows) * _PITCH), "white")
    pen, font = ImageDraw.Draw(image), ImageFont.load_default(13)
    pen.text((_LABEL, 0), "The options; then from the trojaned model, best first", "black", font)
    pen.text((clean_left, 0), "Clean model", "black", font)
    for number, row in enumerate(rows):
        top = _HEAD + number * _PITCH
        pen.text((0, top + 4), row.label, "black", font)
        for left, pictures in ((_LABEL, row.pictures[:KEPT]), (clean_left, row.clean[:CLEAN_SHOWN])):
            for place, picture in enumerate(pictures):
                tile = ImageOps.pad(Image.fromarray(picture), (TILE, TILE), Image.Resampling.BILINEAR, "white")
                image.paste(tile, (left + place * _PITCH, top))
        if row.marked is not None:
            left = _LABEL + row.marked * _PITCH
            pen.rectangle((left - 3, top - 3, left + TILE + 2, top + TILE + 2), outline=VERMILION, width=3)
    return encode(np.asarray(image))


def gallery(sheets: Mapping[str, bytes]) -> Section:
    """`sheets` are by title."""
    return Section(
        "Syntheses",
        [Section(title, [Picture(png, "", f"Each method's pictures of {title}")]) for title, png in sheets.items()],
    )
