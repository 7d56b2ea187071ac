"""A collection of meshes as one picture and one table."""

import csv
import math
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from idadv.reports.export import as_text
from idadv.runs.files import atomic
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


def write_mesh_table(meshes: Sequence[dict[str, Any]], refused: Sequence[dict[str, str]], path: Path) -> None:
    with atomic(path, shared=True) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["path", "triangles", "area", "extent_x", "extent_y", "extent_z", "refused"])
        writer.writerows(
            [as_text(mesh["path"]), mesh["triangles"], mesh["area"], *mesh["extents"], ""] for mesh in meshes
        )
        writer.writerows([as_text(mesh["path"]), *[""] * 5, as_text(mesh["reason"])] for mesh in refused)
