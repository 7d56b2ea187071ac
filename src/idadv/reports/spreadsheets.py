"""Records as CSV files."""

import csv
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from idadv.runs.files import atomic
from idadv.runs.progress import printable

# Records, or for a grid of very many cells its columns: arrays that broadcast to one shape.
Numbers = Sequence[dict[str, Any]] | Mapping[str, np.ndarray]


def write_csv(path: Path, numbers: Numbers) -> None:
    with atomic(path, shared=True) as temporary:
        temporary.write_bytes(as_csv(numbers))


def as_csv(numbers: Numbers) -> bytes:
    """Numbers stay numbers. Nested values get dotted names, and an interval its `.low` and `.high`."""
    writer = csv.writer(text := io.StringIO())
    if isinstance(numbers, Mapping):
        columns = (_texts(each) if each.dtype.kind == "U" else each for each in numbers.values())
        writer.writerow(map(as_text, numbers))
        writer.writerows(zip(*(column.flat for column in np.broadcast_arrays(*columns)), strict=True))
    else:
        rows = [_flat(record) for record in numbers]
        names = list(dict.fromkeys(name for row in rows for name in row))
        writer.writerow(map(as_text, names))
        writer.writerows(map(row.get, names) for row in rows)
    return text.getvalue().encode()


def write_mesh_table(meshes: Sequence[dict[str, Any]], refused: Sequence[dict[str, str]], path: Path) -> None:
    with atomic(path, shared=True) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["path", "triangles", "area", "extent_x", "extent_y", "extent_z", "refused"])
        writer.writerows(
            [as_text(mesh["path"]), mesh["triangles"], mesh["area"], *mesh["extents"], ""] for mesh in meshes
        )
        writer.writerows([as_text(mesh["path"]), *[""] * 5, as_text(mesh["reason"])] for mesh in refused)


def as_text(cell: str) -> str:
    """A spreadsheet would run a cell that begins like a formula."""
    cell = printable(cell)
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def _texts(cells: np.ndarray) -> np.ndarray:
    return np.array([as_text(cell) for cell in cells.ravel().tolist()], object).reshape(cells.shape)


def _flat(record: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in record.items():
        if name.endswith("interval") and value is not None and len(value):
            value = dict(zip(("low", "high"), value, strict=True))
        if isinstance(value, dict):
            flat |= _flat(value, f"{prefix}{name}.")
        else:
            flat[prefix + name] = as_text(value) if isinstance(value, str) else value
    return flat
