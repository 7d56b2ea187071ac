"""A collection of meshes as one picture."""

import math
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from idadv.runs.pictures import write_png
from idadv.runs.progress import printable

TILE = 128
MAX_TILES = 400
_CAPTION = 28


def write_contact_sheet(tiles: Sequence[tuple[str, np.ndarray | None]], path: Path) -> None:
    """Each tile is a file's name and its picture, or None if it has none."""
    columns = min(math.ceil(math.sqrt(1.5 * len(tiles))), len(tiles))
    sheet = Image.new("RGB", (columns * TILE, math.ceil(len(tiles) / columns) * (TILE + _CAPTION)))
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(11)
    for number, (name, picture) in enumerate(tiles):
        left, top = number % columns * TILE, number // columns * (TILE + _CAPTION)
        middle = left + TILE // 2
        if picture is None:
            pen.text((middle, top + TILE // 2), "refused", "#E69F00", ImageFont.load_default(18), anchor="mm")
        else:
            sheet.paste(Image.fromarray(picture), (left, top))
        file = PurePosixPath(printable(name))
        for row, (text, colour) in enumerate((("/".join(file.parts[:-1]), "#999999"), (file.name, "white"))):
            while font.getlength(text) > TILE - 6:
                text = text[:-2] + "…"
            pen.text((middle, top + TILE + 12 * row), text, colour, font, anchor="ma")
    write_png(path, np.asarray(sheet))
