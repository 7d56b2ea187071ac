"""Which images are for training: the data's own folders, or else a share spread evenly."""

import re
from fractions import Fraction
from pathlib import Path

import numpy as np

from idadv.data.listing import files, holds_pictures, subfolders
from idadv.errors import IdadvError
from idadv.runs.progress import say

_WORDS = {"train": ("train", "training"), "test": ("val", "valid", "validation", "test", "testing", "eval")}
_FILLERS = ("ilsvrc", "imagenet", "img", "imgs", "images", "seg", "set", "data")  # as in ILSVRC2012_img_val


class NotThere(IdadvError):
    """The data is sound, but lacks the split, the labels or the class that was asked for."""


def evenly_chosen(count: int, share: float) -> np.ndarray:
    """(count,) bool, true for the first and for `share` of any stretch."""
    if not 0.001 <= share <= 1:
        raise IdadvError(f"--train-share is {share:g}; give a number from 0.001 to 1.")
    exact = Fraction(share).limit_denominator(1000)
    return np.diff(-(-np.arange(count + 1) * exact.numerator // exact.denominator)) > 0


def split_folders(root: Path) -> dict[str, str]:
    """Of each split that has a folder, its name and a slash. A class may be called `train` or `test` too.

    The test folder need not have class folders: it is the one meant all the same, and no other stands in for it.
    """
    folders = subfolders(root)
    named = {split: folders_called(split, folders) for split in _WORDS}
    train = next((name for name in named["train"] if holds_classes(root / name)), None)
    test = next((name for name in named["test"] if holds_pictures(root / name, 3)), None)
    if not (train or test):
        return {}
    rest = (name for name in folders if name not in (*named["train"], *named["test"]))
    if not (train and test) and any(holds_pictures(root / name, 2) for name in rest):
        return {}
    return {split: _inside(root, name) for split, name in (("train", train), ("test", test)) if name}


def folders_called(split: str, folders: list[str]) -> list[str]:
    """The likeliest first: `val`, then `test`, then such as `val2017`, unless they are a series such as `test_1`."""
    plain = [name for word in _WORDS[split] for name in folders if name.lower() == word]
    longer = (
        [name for name in folders if name.lower() != word and _words(name) - {*_FILLERS} == {word}]
        for word in _WORDS[split]
    )
    return plain + [names[0] for names in longer if len(names) == 1]


def means_a_test_split(root: Path) -> bool:
    """Even one that cannot be used, such as an empty `val` or an archive."""
    parts = split_folders(root)
    return "test" in parts or bool(parts and _trace_of_test(root))


def chosen_parts(root: Path, parts: dict[str, str], split: str | None) -> list[str]:
    if split is None and list(parts) == ["train"]:
        say(f"{root} has no val or test photos, so these are the training photos in {parts['train']}.")
    if not parts or split is None:
        return list(parts.values()) or [""]
    if split in parts:
        return [parts[split]]
    if split == "train":
        raise NotThere(f"{root} has no train folder with a subfolder for each class; add one.")
    if trace := _trace_of_test(root):
        raise NotThere(
            f"{root / trace} is no folder of photos, so there are none to test on; unpack them into {root / 'val'}, "
            f"or give --data {root / parts['train']} to use the training photos."
        )
    raise NotThere(f"{root} has no val or test folder with a subfolder for each class; add one.")


def unlabelled(folder: Path) -> NotThere:
    return NotThere(
        f"The photos in {folder} have no class; put them in a subfolder for each, put their list beside that folder "
        "(LOC_val_solution.csv, val_annotations.txt, or the devkit if they have ImageNet's own names), "
        "or give --data a folder of class folders."
    )


def holds_classes(folder: Path) -> bool:
    """ImageNet's own `val`, and Tiny ImageNet's `val/images`, have no labels in their layout."""
    return any(name != "images" and holds_pictures(folder / name, 2) for name in subfolders(folder))


def _inside(root: Path, name: str) -> str:
    """A common script sorts Tiny ImageNet's photos into `val/images/<class>`."""
    images = root / name / "images"
    return (
        f"{name}/images/"
        if images.is_dir() and not holds_classes(root / name) and holds_classes(images)
        else f"{name}/"
    )


def _trace_of_test(root: Path) -> str | None:
    return next((name for name in (*subfolders(root), *files(root)) if _words(name) & {*_WORDS["test"]}), None)


def _words(name: str) -> set[str]:
    return set(re.findall(r"[^\W\d_]+", name.lower()))
