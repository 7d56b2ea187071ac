"""Which images are for training: the data's own folders, or else a share spread evenly."""

from fractions import Fraction
from pathlib import Path

import numpy as np

from idadv.data.listing import holds_pictures, subfolders
from idadv.errors import IdadvError

_SPLIT_FOLDERS = {"train": ("train", "training"), "test": ("val", "valid", "validation", "test", "testing")}


class NotThere(IdadvError):
    """The data is sound, but lacks the split or the class that was asked for."""


def evenly_chosen(count: int, share: float) -> np.ndarray:
    """(count,) bool, true for the first and for `share` of any stretch."""
    if not 0.001 <= share <= 1:
        raise IdadvError(f"--train-share is {share:g}; give a number from 0.001 to 1.")
    exact = Fraction(share).limit_denominator(1000)
    return np.diff(-(-np.arange(count + 1) * exact.numerator // exact.denominator)) > 0


def split_folders(root: Path) -> dict[str, str]:
    """Of each split that has a labelled folder, its name and a slash. A class may be called `train` too."""
    folders = {name.lower(): name for name in subfolders(root)}
    found = {}
    for split, spellings in _SPLIT_FOLDERS.items():
        labelled = (folders[name] for name in spellings if name in folders and _holds_classes(root / folders[name]))
        if name := next(labelled, None):
            found[split] = f"{name}/"
    known = [name for spellings in _SPLIT_FOLDERS.values() for name in spellings]
    others = [folders[name] for name in folders if name not in known and holds_pictures(root / folders[name], 2)]
    return found if len(found) == 2 or not others else {}


def chosen_parts(root: Path, parts: dict[str, str], split: str | None) -> list[str]:
    if not parts or split is None:
        return list(parts.values()) or [""]
    if split not in parts:
        wanted = "train" if split == "train" else "val or test"
        raise NotThere(f"{root} has no {wanted} folder with a subfolder for each class; add one.")
    return [parts[split]]


def _holds_classes(folder: Path) -> bool:
    """ImageNet's own `test`, and Tiny ImageNet's `val/images`, have no labels in their layout."""
    return any(name != "images" and holds_pictures(folder / name, 2) for name in subfolders(folder))
