"""A folder of judged draws: a sealed record, `draws.npz`, and whatever its kind derives from them."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from idadv.errors import IdadvError
from idadv.runs.files import file_digest, unseal
from idadv.runs.formats import Format
from idadv.runs.jobs import Identity, Job, claim
from idadv.runs.shards import Shard, order_shards
from idadv.runs.store import write_arrays
from idadv.targets.draws.table import Draws
from idadv.targets.job import join_facts

DRAWS_FILE = "draws.npz"
_REMEDY = "restore it, or make it again with --force"

Record = dict[str, Any]  # the subject's provenance, with `identity`, `labels`, `versions` and `facts`


@dataclass(frozen=True)
class Kind:
    """Its record is `NAME.json`, and its command `idadv NAME`."""

    name: str
    format: Format
    summarise: Callable[[Record, Draws], dict[str, Any]]  # as JSON; a shard may have no draws
    files: tuple[str, ...] = ("report.html", "plots", "pictures")  # patterns for what else the folder may hold

    @property
    def record_file(self) -> str:
        return f"{self.name}.json"

    def claim(self, out: Path, identity: Identity, force: bool) -> AbstractContextManager[Job]:
        contents = (self.record_file, DRAWS_FILE, *self.files)
        return claim(out, identity, lambda old: Stored(self, old).record["identity"], force=force, contents=contents)

    def write(self, folder: Path, record: Record, draws: Draws) -> "Stored":
        write_arrays(folder / DRAWS_FILE, draws.arrays)
        made = {"summary": self.summarise(record, draws), "draws_sha256": file_digest(folder / DRAWS_FILE)}
        self.format.write(folder / self.record_file, record | made, seal=True)
        return Stored(self, folder)


class Stored:
    """Reading one runs no code and loads no model."""

    def __init__(self, kind: Kind, path: Path) -> None:
        self.kind, self.path, file = kind, path, path / kind.record_file
        self.record: Record = kind.format.read(file, f"{path} is not a folder that `idadv {kind.name}` made; give one.")
        if not unseal(self.record):
            raise IdadvError(f"{file} was changed after it was written; {_REMEDY}.")

    @property
    def report(self) -> Path:
        return self.path / "report.html"

    @property
    def summary(self) -> dict[str, Any]:
        return dict(self.record["summary"]) | {"path": str(self.path), "report": str(self.report)}

    @cached_property
    def draws(self) -> Draws:
        self.require_intact()
        with np.load(self.path / DRAWS_FILE) as file:
            return Draws.from_arrays(file)

    def require_intact(self) -> None:
        file = self.path / DRAWS_FILE
        if not file.is_file() or file_digest(file) != self.record["draws_sha256"]:
            raise IdadvError(f"{file} is missing, or was changed after it was written; {_REMEDY}.")


def merge_draws(
    kind: Kind, paths: Sequence[Path], out: Path, force: bool, present: Callable[[Stored, list[Stored]], None]
) -> Stored:
    """What one process would have stored. `present(whole, shards)` adds the pictures and the page."""
    given = [Stored(kind, path) for path in paths]
    shards = [given[index] for index in order_shards(paths, [each.record["identity"] for each in given])]
    draws = Draws.join([each.draws for each in shards])
    identity = shards[0].record["identity"] | {"shard": list(Shard())}
    with kind.claim(out, identity, force) as job:
        if not job.finished:
            facts = join_facts(each.record["facts"] for each in shards)
            present(kind.write(job.result, shards[0].record | {"identity": identity, "facts": facts}, draws), shards)
            job.publish()
    return Stored(kind, out)
