"""Records as CSV files."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from idadv.runs.files import atomic
from idadv.runs.progress import printable


def write_csv(path: Path, records: Sequence[dict[str, Any]]) -> None:
    """Numbers stay numbers. Nested values get dotted names, and an interval its `.low` and `.high`."""
    rows = [_flat(record) for record in records]
    with atomic(path, shared=True) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(name for row in rows for name in row)))
        writer.writeheader()
        writer.writerows(rows)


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


def _flat(record: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in record.items():
        if name.endswith("interval") and value:
            value = dict(zip(("low", "high"), value, strict=True))
        if isinstance(value, dict):
            flat |= _flat(value, f"{prefix}{name}.")
        else:
            flat[prefix + name] = as_text(value) if isinstance(value, str) else value
    return flat
