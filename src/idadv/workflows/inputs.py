"""Checks and look-ups that several workflows share."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from idadv.config import Config
from idadv.errors import IdadvError
from idadv.models.checkpoint import Checkpoint
from idadv.runs.progress import say
from idadv.runs.workspace import Workspace
from idadv.scenes.collection import MeshCollection, MeshSource, open_collection
from idadv.search.stored import Run

PathLike = str | Path

MAX_COUNT = 10**10


@dataclass(frozen=True)
class Moved:
    """Where a stored run's inputs lie now, and the code that the user vouches for. Unsaid, they are as recorded."""

    model: Checkpoint | PathLike | None = None
    arch: str | None = None
    meshes: PathLike | None = None
    data: PathLike | None = None
    depth: PathLike | None = None
    class_map: PathLike | None = None
    backend: str | None = None


def require_count(flag: str, value: int) -> None:
    if not 1 <= value <= MAX_COUNT:
        raise IdadvError(f"{flag} is {value}; give a number from 1 to {MAX_COUNT:,}.")


def require_seed(seed: int) -> None:
    if seed < 0:
        raise IdadvError(f"--seed is {seed}; give 0 or more.")


def require_choice(flag: str, value: str, choices: Sequence[str]) -> Any:
    if value not in choices:
        raise IdadvError(f"{flag} is {value!r}; use {', '.join(choices[:-1])} or {choices[-1]}.")
    return value


def mesh_source(meshes: PathLike | None, classes: Sequence[str] = (), up: str | None = None) -> MeshSource:
    names = [name.strip() for each in ([classes] if isinstance(classes, str) else classes) for name in each.split(",")]
    return MeshSource(
        path=None if meshes is None else str(Path(meshes).expanduser().resolve()),
        up=require_choice("--up", (up or "y").lower(), ("y", "z")),
        classes=tuple(filter(None, names)),
    )


def open_meshes(source: MeshSource, config: Config) -> MeshCollection:
    collection = open_collection(source, config.meshes)
    for note in collection.notes:
        say(note)
    return collection


def open_run(run: Run | PathLike | None, workspace: PathLike | None) -> Run:
    if run is not None:
        return run if isinstance(run, Run) else Run(run)
    place = Workspace.at(workspace)
    latest = place.latest("*/run.json", lambda path: Run(path).provenance["identity"]["shard"][1] == 1)
    if latest is None:
        raise IdadvError(f"There is no search in {place.root}; run `idadv search --space camera` first.")
    say(f"Using the latest search, {latest}")
    return Run(latest)
