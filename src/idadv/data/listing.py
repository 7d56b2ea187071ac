"""Find the folders and pictures in a tree, in a fixed order, past whatever else people leave there."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from idadv.data.decoding import SUFFIXES
from idadv.runs.files import is_litter


def subfolders(folder: Path) -> list[str]:
    return sorted(entry.name for entry in _entries(folder) if entry.is_dir())


def pictures(folder: Path) -> list[str]:
    """In the order that people count: frame2 before frame10."""
    return sorted((entry.name for entry in _entries(folder) if _is_picture(entry)), key=counted)


def holds_pictures(folder: Path, depth: int = 0) -> bool:
    """Itself, or up to `depth` folders down."""
    if any(map(_is_picture, _entries(folder))):
        return True
    return depth > 0 and any(holds_pictures(folder / name, depth - 1) for name in subfolders(folder))


def pictures_under(folder: Path, above: tuple[Path, ...] = ()) -> list[str]:
    """At any depth, as paths from `folder`."""
    if (real := folder.resolve()) in above:
        return []
    nested = (f"{name}/{each}" for name in subfolders(folder) for each in pictures_under(folder / name, (*above, real)))
    return [*pictures(folder), *nested]


def counted(name: str) -> tuple[list[str | int], str]:
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", name.lower()))], name


def _is_picture(entry: os.DirEntry[str]) -> bool:
    return entry.name[entry.name.rfind(".") :].lower() in SUFFIXES and not entry.is_dir()


def _entries(folder: Path) -> Iterator[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        yield from (entry for entry in entries if not is_litter(entry.name))
