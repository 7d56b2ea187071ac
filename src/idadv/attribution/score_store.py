"""Scores on disk: a file for each method and trojan, which is the unit of resuming. It does not import PyTorch."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from idadv.runs.formats import Format
from idadv.runs.pictures import write_png
from idadv.runs.store import WorkUnit, folder_name

FORMAT = Format("idadv-attribution", 1)
METHODS_VERSION = 1  # raise it with any change to a map or a metric, so that old and new scores are never joined
EXAMPLES = "examples"  # stands in a method's place, for the chosen images and what their true masks score

SET_UPS = tuple((output, sign) for sign in ("signed", "absolute") for output in ("logit", "probability", "contrastive"))
DEFAULT_SET_UP = ("probability", "absolute")  # BackX's
SWEEP = (0.02, 0.05, 0.1, 0.2, 0.4)  # shares of the image to select, beside the trigger's own

Numbers = dict[str, np.ndarray]  # each has the images along its last axis


@dataclass(frozen=True)
class Outcome:
    numbers: Numbers
    not_applicable: str | None = None  # the reason, in place of numbers

    @property
    def content(self) -> dict[str, Any]:
        numbers = {name: values.tolist() for name, values in self.numbers.items()}
        return {"not_applicable": self.not_applicable, "numbers": numbers}


@dataclass(frozen=True)
class Store:
    folder: Path

    def has(self, key: str, trojan: str) -> bool:
        return self._unit(key, trojan).done

    def read(self, key: str, trojan: str) -> Outcome:
        record = self._unit(key, trojan).record(FORMAT, seal=True)
        numbers = {name: np.array(values) for name, values in record["numbers"].items()}
        return Outcome(numbers, record["not_applicable"])

    def write(self, key: str, trojan: str, outcome: Outcome, provenance: dict[str, Any]) -> None:
        self._unit(key, trojan).write_record(FORMAT, {"provenance": provenance, **outcome.content})

    def write_pictures(self, key: str, trojan: str, pictures: np.ndarray) -> None:
        """uint8 images, side by side in one file."""
        write_png(self._path(key, trojan, ".png"), np.concatenate(list(pictures), axis=1))

    def read_pictures(self, key: str, trojan: str, width: int) -> list[np.ndarray]:
        try:
            with Image.open(self._path(key, trojan, ".png"), formats=["PNG"]) as image:
                return np.split(np.asarray(image), image.width // width, axis=1)
        except (OSError, ValueError, ZeroDivisionError):
            return []  # a page can do without a picture

    def _unit(self, key: str, trojan: str) -> WorkUnit:
        return WorkUnit(self._path(key, trojan, ".json"), "delete it, or score again with --force")

    def _path(self, key: str, trojan: str, suffix: str) -> Path:
        return self.folder / folder_name(key) / f"{trojan}{suffix}"


def as_levels(maps: np.ndarray) -> np.ndarray:
    """uint8, with 128 for zero. The largest half percent saturate, so that one pixel does not hide the rest."""
    sizes = np.abs(maps)
    scale = np.quantile(sizes, 0.995, axis=(1, 2), keepdims=True)
    scale = np.where(scale > 0, scale, sizes.max((1, 2), keepdims=True))
    levels: np.ndarray = 128 + 127 * np.divide(maps, scale, out=np.zeros_like(maps), where=scale > 0).clip(-1, 1)
    return levels.round().astype(np.uint8)
