"""Syntheses on disk: a file for each method, model and aim, which is the unit of resuming. No PyTorch is imported."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from idadv.errors import IdadvError
from idadv.runs.files import read_json, write_json
from idadv.runs.formats import Format
from idadv.runs.store import WorkUnit, folder_name
from idadv.synthesis.budget import KEPT

FORMAT = Format("idadv-synthesis", 1)
METHODS_VERSION = 1  # raise it with any change to a method's pictures, so that old and new are never joined
FOLDER, RECORD_FILE, METHOD_FILE = "synthesis", "synthesis.json", "method.json"

Family = Literal["published", "given candidates", "own"]


class Aim(NamedTuple):
    """All that tells one task from another. Trojans with the same aim in the clean model share its syntheses."""

    model: str
    target: int
    source: int | None


@dataclass(frozen=True)
class Entry:
    """What a judge needs to know of a method."""

    name: str
    family: Family
    one_picture: bool
    digest: str | None
    place: int  # in tables


@dataclass(frozen=True)
class Synthesis:
    pictures: np.ndarray  # uint8 (n, H, W, 3), best first
    losses: np.ndarray
    seconds: float  # of CPU time
    not_applicable: str | None = None  # the reason, in place of pictures


@dataclass(frozen=True)
class Store:
    folder: Path

    @property
    def record(self) -> dict[str, Any]:
        path = self.folder / RECORD_FILE
        foreign = f"{path} was not written by idadv; run `idadv trojan synthesize` again."
        return FORMAT.read(path, foreign)

    @property
    def is_empty(self) -> bool:
        return not any(self.folder.glob("*/*.npz"))

    def begin(self, record: dict[str, Any], entries: list[Entry]) -> None:
        for entry in entries:
            write_json(self._folder_of(entry.name) / METHOD_FILE, asdict(entry), shared=True)
        FORMAT.write(self.folder / RECORD_FILE, record, shared=True)

    def entries(self) -> list[Entry]:
        try:
            entries = [Entry(**read_json(path)) for path in self.folder.glob(f"*/{METHOD_FILE}")]
            return sorted(entries, key=lambda entry: (entry.place, entry.name))
        except TypeError:
            raise IdadvError(f"A {METHOD_FILE} in {self.folder} was altered; synthesize again.") from None

    def has(self, entry: Entry, aim: Aim) -> bool:
        return self._unit(entry, aim).done

    def read(self, entry: Entry, aim: Aim) -> Synthesis:
        """In a blind challenge the file comes from someone else."""
        with self._unit(entry, aim).arrays() as file:
            pictures, why = file["pictures"], str(file["why"])
            in_colour = pictures.dtype == np.uint8 and pictures.shape[3:] == (3,)
            if not why and not (in_colour and pictures.size and len(pictures) <= KEPT):
                raise ValueError("not pictures")
            return Synthesis(pictures, file["losses"], float(file["seconds"]), why or None)

    def write(self, entry: Entry, aim: Aim, made: Synthesis) -> None:
        arrays = {"pictures": made.pictures, "losses": made.losses, "seconds": made.seconds}
        self._unit(entry, aim).write_arrays(arrays | {"why": made.not_applicable or ""})

    def _folder_of(self, name: str) -> Path:
        return self.folder / folder_name(name)

    def _unit(self, entry: Entry, aim: Aim) -> WorkUnit:
        """A user's edited method gets new files, so that its old pictures are never taken for new."""
        source, code = "any" if aim.source is None else aim.source, f"-{entry.digest[:12]}" if entry.digest else ""
        path = self._folder_of(entry.name) / f"{aim.model}-{source}-to-{aim.target}{code}.npz"
        return WorkUnit(path, "delete it, and run `idadv trojan synthesize` again")
