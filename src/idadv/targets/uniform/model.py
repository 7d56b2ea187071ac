"""Train the uniform-data MLP, hold it to the accuracy gate, and keep it: `mlp.safetensors` and `mlp.json`."""

import json
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from hashlib import sha256
from pathlib import Path

import numpy as np
from filelock import FileLock
from safetensors import safe_open
from safetensors.numpy import load_file, save

from idadv.errors import IdadvError
from idadv.runs.execution import blocks
from idadv.runs.files import atomic, file_digest, read_json, refuse_newer, sealed, unseal, write_json
from idadv.runs.jobs import Identity, claim
from idadv.runs.progress import progress, say
from idadv.runs.provenance import versions
from idadv.runs.workspace import Workspace
from idadv.targets.uniform.mlp import Mlp
from idadv.targets.uniform.target import Stream, generator, ground_truth, sample

FORMAT = "idadv-mlp"
FORMAT_VERSION = 1
RECORD_FILE = "mlp.json"
WEIGHTS_FILE = "mlp.safetensors"

EPOCHS = 100
GATE = 0.99
TEST_POINTS = 10_000
TRIES = 100
SAVE_SECONDS = 10

Points = tuple[np.ndarray, np.ndarray]  # and their labels


@dataclass(frozen=True)
class Recipe:
    """`data`, `order` and `initialisation` each number one source of chance, so that it can be varied alone."""

    dim: int
    n: int
    batch_size: int
    seed: int
    data: int = 0
    order: int = 0
    initialisation: int = 0  # the first to try
    tries: int = TRIES

    def read(self, rows: range) -> Points:
        return sample(self.dim, rows, self.seed, Stream.TRAINING, self.data)

    def batches(self, count: int, epoch: int) -> Iterator[range]:
        """The same batches in every epoch, in a new order."""
        firsts = range(0, count, self.batch_size)
        for index in generator(self.seed, Stream.ORDER, self.order, epoch).permutation(len(firsts)):
            yield range(firsts[index], min(firsts[index] + self.batch_size, count))


class StoredMlp:
    def __init__(self, path: str | Path) -> None:
        given = Path(path).expanduser().resolve()
        self.folder = given.parent if given.name in (RECORD_FILE, WEIGHTS_FILE) else given
        if not (self.folder / RECORD_FILE).is_file():
            raise IdadvError(f"There is no MLP at {path}; give --model the folder that `idadv uniform` made in mlps/.")
        self.record = read_json(self.folder / RECORD_FILE)
        if isinstance(version := self.record.get("format_version"), int):
            refuse_newer(self.folder, version, FORMAT_VERSION)
        weights = self.folder / WEIGHTS_FILE
        if not unseal(self.record) or not weights.is_file() or file_digest(weights) != self.record["digest"]:
            raise IdadvError(f"The MLP in {self.folder} was altered; copy it again, or make it again with --force.")

    @property
    def recipe(self) -> Recipe:
        return Recipe(**self.record["identity"]["recipe"])

    @property
    def passed(self) -> bool:
        return bool(self.record["accuracy"] > GATE)

    def load(self) -> Mlp:
        return Mlp.from_tensors(load_file(self.folder / WEIGHTS_FILE))


def trained_mlp(recipe: Recipe, place: Workspace, force: bool) -> StoredMlp:
    """The first initialisation to pass the gate, or else the last one tried. Most fail it."""

    def initial(attempt: int) -> Mlp:
        return Mlp.initial(recipe.dim, generator(recipe.seed, Stream.WEIGHTS, recipe.initialisation + attempt))

    training = _Training(recipe, initial, recipe.tries, recipe.read, recipe.n)
    return _stored(training, f"mlp-d{recipe.dim}-n{recipe.n}", {"recipe": asdict(recipe)}, place, force)


def tuned_mlp(base: StoredMlp, kind: str, extra: Points, kept: int, place: Workspace, force: bool) -> StoredMlp:
    """`base`, trained as long again on its first `kept` training points followed by `extra`."""
    recipe = base.recipe

    def read(rows: range) -> Points:
        points, labels = recipe.read(range(min(rows.start, kept), min(rows.stop, kept)))
        added = slice(max(rows.start - kept, 0), max(rows.stop - kept, 0))
        return np.concatenate([points, extra[0][added]]), np.concatenate([labels, extra[1][added]])

    digest = sha256(extra[0].tobytes() + extra[1].tobytes()).hexdigest()
    tuning = {"kind": kind, "base": base.record["digest"], "kept": kept, "added": len(extra[1]), "points": digest}
    training = _Training(recipe, lambda _: base.load(), 1, read, kept + len(extra[1]))
    name = f"mlp-d{recipe.dim}-n{recipe.n}-tuned"
    return _stored(training, name, {"recipe": asdict(recipe), "tuning": tuning}, place, force)


def accuracy(mlp: Mlp, seed: int) -> float:
    parts = (sample(mlp.dim, rows, seed, Stream.TEST) for rows in blocks(range(TEST_POINTS), 1000))
    return sum(int((mlp(points).argmax(axis=1) == labels).sum()) for points, labels in parts) / TEST_POINTS


@dataclass(frozen=True)
class _Training:
    recipe: Recipe
    initial: Callable[[int], Mlp]
    tries: int
    read: Callable[[range], Points]
    count: int

    def run(self, state: Path) -> tuple[Mlp, list[float]]:
        """The last network, and the accuracy of each tried. `state` is where a stopped run goes on from."""
        from idadv.targets.uniform.mlp_training import train_epochs

        mlp, done, accuracies = _read_state(state) if state.exists() else (self.initial(0), 0, [])
        saved_at = time.monotonic()
        while True:
            epochs = (self.recipe.batches(self.count, epoch) for epoch in range(done, EPOCHS))
            with progress(f"Training MLP {len(accuracies) + 1}, until one passes {GATE}", EPOCHS, done) as advance:
                for epoch, trained in enumerate(train_epochs(mlp, self.read, epochs), done + 1):
                    mlp = trained
                    if time.monotonic() - saved_at >= SAVE_SECONDS:
                        _write(state, mlp, {"epochs": str(epoch), "accuracies": json.dumps(accuracies)})
                        saved_at = time.monotonic()
                    advance(1)
            accuracies.append(accuracy(mlp, self.recipe.seed))
            if accuracies[-1] > GATE or len(accuracies) == self.tries:
                return mlp, accuracies
            mlp, done = self.initial(len(accuracies)), 0


def _stored(training: _Training, name: str, identity: Identity, place: Workspace, force: bool) -> StoredMlp:
    folder = place.output(None, "mlps", name, identity)
    folder.parent.mkdir(parents=True, exist_ok=True)
    # The shards of a search start together and need the same model, so they queue for it.
    with FileLock(folder.with_name(f".{folder.name}.queue")):
        if (folder / RECORD_FILE).exists() and not force:
            return StoredMlp(folder)
        contents = (RECORD_FILE, WEIGHTS_FILE)
        with claim(
            folder, identity, lambda old: StoredMlp(old).record["identity"], force=force, contents=contents
        ) as job:
            mlp, accuracies = training.run(job.scratch / "state.safetensors")
            _write(job.result / WEIGHTS_FILE, mlp)
            _write_record(job.result, name, identity, mlp, accuracies)
            job.publish()
        say(f"The MLP is in {folder}")
        return StoredMlp(folder)


def _write_record(folder: Path, name: str, identity: Identity, mlp: Mlp, accuracies: Sequence[float]) -> None:
    from idadv.models.device import default_device, numerics

    record = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "name": name,
        "identity": identity,
        "digest": file_digest(folder / WEIGHTS_FILE),
        "accuracy": accuracies[-1],
        "test_points": TEST_POINTS,
        "rejected": accuracies[:-1],
        "ground_truth": [ground_truth(mlp, label) for label in (0, 1)],
        "numerics": numerics(default_device()) | {"precision": "float32"},
        "versions": versions(),
    }
    write_json(folder / RECORD_FILE, sealed(record))


def _write(path: Path, mlp: Mlp, metadata: dict[str, str] | None = None) -> None:
    with atomic(path) as temporary:
        temporary.write_bytes(save(mlp.tensors, metadata))


def _read_state(path: Path) -> tuple[Mlp, int, list[float]]:
    with safe_open(path, "np") as file:
        metadata = file.metadata()
    say(f"Resuming after epoch {metadata['epochs']} of {EPOCHS}.")
    return Mlp.from_tensors(load_file(path)), int(metadata["epochs"]), json.loads(metadata["accuracies"])
