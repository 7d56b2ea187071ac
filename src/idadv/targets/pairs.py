"""Pictures of the nearest failures beside their starts. They are kept in the run, so a report needs no renderer."""

import heapq
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np
from PIL import Image

from idadv.runs.files import read_json, write_json
from idadv.runs.pictures import write_png
from idadv.search.results import Line, Run
from idadv.search.summary import headline

PAIRS_SHOWN = 12
_SIDES = ("start", "failure")


@dataclass(frozen=True)
class Pair:
    start: np.ndarray
    failure: np.ndarray
    parameters: list[list[Any]]  # each a name, its value at the start and at the failure, and its width


@runtime_checkable
class Pictured(Protocol):
    """A target that can draw any failure beside its start, and not only those that its run kept."""

    def pair(self, line: Line) -> Pair: ...


def nearest_failures(run: Run) -> list[Line]:
    measure = headline(run.summary)
    confirmed = (line for line in run.results() if line["confirmed"])
    return heapq.nsmallest(PAIRS_SHOWN, confirmed, key=lambda line: (line[measure], line["index"]))


def write_pair(folder: Path, index: int, pair: Pair) -> None:
    for side in _SIDES:
        write_png(folder / "pairs" / f"{index}-{side}.png", getattr(pair, side))
    write_json(folder / "pairs" / f"{index}-moves.json", {"parameters": pair.parameters})


def read_pair(folder: Path, index: int) -> Pair | None:
    stem = folder / "pairs" / str(int(index))
    if not (moves := Path(f"{stem}-moves.json")).exists():
        return None
    start, failure = (np.asarray(Image.open(f"{stem}-{side}.png", formats=["PNG"])) for side in _SIDES)
    return Pair(start, failure, read_json(moves)["parameters"])


def copy_pair(source: Path, destination: Path, index: int) -> None:
    for path in (source / "pairs").glob(f"{int(index)}-*"):
        (destination / "pairs").mkdir(exist_ok=True)
        shutil.copyfile(path, destination / "pairs" / path.name)
