"""The model under test, with the distribution and meshes that it is tested on."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from idadv.config import Config, load_config
from idadv.config.schema import SCENE_SECTIONS
from idadv.data.rendered import RenderedSet
from idadv.errors import IdadvError
from idadv.models.checkpoint import RECORD_FILE, STATE_FILE, WEIGHTS_FILE, Checkpoint, read_checkpoint
from idadv.runs.jobs import differences, name_some
from idadv.runs.progress import say
from idadv.scenes.collection import MeshCollection, open_collection
from idadv.scenes.pool import MeshPool, MeshRecord
from idadv.workflows.inputs import PathLike, mesh_source, open_meshes, open_set

if TYPE_CHECKING:
    from idadv.models.classifier import Classifier

UNKNOWN_TRAINING = "the model is not known to have been trained on these scenes (if it was, give --trained-on SET)"


@dataclass
class ModelLoader:
    """Loads the model once in each process, and makes sure that it is the same model in all."""

    name: str
    is_checkpoint: bool
    arch: str | None
    class_map: str | None
    classes: tuple[str, ...]
    size: int
    digest: str | None = None
    _loaded: "Classifier | None" = field(default=None, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_loaded": None}

    def __call__(self) -> "Classifier":
        from idadv.models.device import default_device
        from idadv.models.external import load_external

        if self._loaded is None:
            device = default_device()
            if self.is_checkpoint:
                checkpoint = read_checkpoint(Path(self.name), hash_weights=False)
                loaded, digest = checkpoint.load(device, self.arch), checkpoint.digest
            else:
                loaded, digest = load_external(self.name, self.classes, self.class_map, device, image_size=self.size)
            if self.digest not in (None, digest):
                raise IdadvError(f"{self.name} is not the model that the search began with; give --model that one.")
            self._loaded, self.digest = loaded, digest
        return self._loaded

    @property
    def code_digest(self) -> str | None:
        return code_digest(self.arch)

    def record(self) -> dict[str, Any]:
        self()
        return {name: value for name, value in vars(self).items() if name != "_loaded"}


@dataclass(frozen=True)
class Setting:
    """What a user may say about the scenes that a model is tested on. Unsaid, they are those it was trained on."""

    preset: str | None = None
    config: PathLike | None = None
    meshes: PathLike | None = None
    classes: Sequence[str] = ()
    up: str | None = None
    size: int | None = None
    quality: str | None = None

    def over(self, base: Config | None) -> Config:
        return load_config(
            self.preset, self.config, base=base, flags={"render": {"size": self.size, "quality": self.quality}}
        )


@dataclass(frozen=True)
class Subject:
    model: ModelLoader
    title: str
    config: Config
    pool: MeshPool
    caveat: str | None  # why the scenes cannot be called the model's training distribution

    @property
    def labels(self) -> dict[str, Any]:
        return {"model": self.title, "in_distribution": self.caveat is None, "caveat": self.caveat}


def open_subject(
    model: Checkpoint | PathLike,
    arch: str | None,
    setting: Setting,
    class_map: PathLike | None = None,
    trained_on: RenderedSet | PathLike | None = None,
) -> Subject:
    checkpoint = find_checkpoint(model)
    if arch and not checkpoint:
        raise IdadvError(f"{model} is not a checkpoint, so it has no use for --arch; drop one of the two.")
    base, record = training_of(checkpoint, class_map, trained_on)

    config = setting.over(base)
    if base is None or record is None:
        pool = MeshPool(open_meshes(mesh_source(setting.meshes, setting.classes, setting.up), config))
        caveat: str | None = UNKNOWN_TRAINING
    else:
        pool, caveat = _trained_scenes(record, base, config, setting)
    classes = pool.collection.classes
    if checkpoint:
        if code_digest(arch) and trained_with_other_code(checkpoint, arch):
            say(f"{arch} has been edited since the model was trained; train again if the network is another now.")
        require_same_classes(checkpoint.classes, classes, "the mesh collection")
    if len(classes) < 2:
        raise IdadvError(f"There is only the class {classes[0]!r}, so nothing can be mistaken; give at least two.")
    name = str(checkpoint.folder.resolve() if checkpoint else model)
    mapping = str(Path(class_map).resolve() if Path(class_map).exists() else class_map) if class_map else None
    loader = ModelLoader(name, bool(checkpoint), arch, mapping, classes, config.render.size)
    return Subject(loader, checkpoint.architecture if checkpoint else name, config, pool, caveat)


def training_of(
    checkpoint: Checkpoint | None, class_map: PathLike | None, trained_on: RenderedSet | PathLike | None
) -> tuple[Config, MeshRecord] | tuple[None, None]:
    if checkpoint:
        if "meshes" not in checkpoint.provenance:
            raise IdadvError(
                f"{checkpoint.folder} was trained on photos, so it has no scenes; "
                "use a model of a rendered set, or search with --space frames or view."
            )
        if class_map or trained_on is not None:
            raise IdadvError("A checkpoint knows its classes and its set; drop --class-map and --trained-on.")
        return checkpoint.config, MeshRecord.model_validate(checkpoint.provenance["meshes"])
    if trained_on is None:
        return None, None
    images = open_set(trained_on)
    return images.header.config, images.meshes


def code_digest(arch: str | None) -> str | None:
    """Of the file that `file.py:function` names."""
    if arch is None or ":" not in arch:
        return None
    from idadv.models.user_code import source_digest

    return source_digest(arch)


def trained_with_other_code(checkpoint: Checkpoint, arch: str | None) -> bool:
    return arch is not None and code_digest(arch) != checkpoint.provenance["identity"]["architecture"][1]


def find_checkpoint(model: Checkpoint | PathLike) -> Checkpoint | None:
    """None for a model from elsewhere."""
    if isinstance(model, Checkpoint):
        return model
    path = Path(model).expanduser()
    if not path.exists() and path.with_name(f"{path.name}.unfinished").exists():
        raise IdadvError(f"Training of {model} is unfinished; type the same `idadv train` command to finish it.")
    folder = path.parent if path.name in (RECORD_FILE, WEIGHTS_FILE) else path
    if any((folder / name).exists() for name in (RECORD_FILE, STATE_FILE)):
        return read_checkpoint(folder.resolve(), hash_weights=False)
    return None


def require_same_classes(models: Sequence[str], others: Sequence[str], other: str) -> None:
    if tuple(models) != tuple(others):
        only = [f"{name!r} (only the model's)" for name in models if name not in others]
        only += [f"{name!r} (not the model's)" for name in others if name not in models]
        raise IdadvError(
            f"The classes of the model and of {other} differ in {name_some(only) or 'their order'}; "
            "use a model trained on the same classes."
        )


def reopen(record: MeshRecord, config: Config, meshes: PathLike | None = None) -> MeshPool | None:
    """The very meshes of a record, split as they were, whatever has been added. None if some are gone."""
    path = mesh_source(meshes).path or record.source.path
    if meshes is None and path and not Path(path).exists():
        raise IdadvError(f"The meshes were in {path}, which is gone; give --meshes their folder.")
    classes = tuple(dict.fromkeys(name.split("/")[0] for name in record.ids))
    uncapped = config.meshes.model_copy(update={"per_class": 0, "shapenet_per_class": 0})
    try:
        found = open_collection(record.source.model_copy(update={"path": path, "classes": classes}), uncapped)
    except IdadvError:
        if meshes is None:
            raise
        return None
    numbers = {name: number for number, name in enumerate(found.ids)}
    if not numbers.keys() >= set(record.ids):
        return None
    rows = [numbers[name] for name in record.ids]
    same: MeshCollection = replace(
        found,
        ids=tuple(record.ids),
        labels=found.labels[rows],
        seen=np.array(record.seen),
        origins=tuple(found.origins[row] for row in rows),
    )
    return MeshPool(same, record.hashes, record.refused)


def as_trained(record: MeshRecord) -> MeshRecord:
    """Only what a set showed is seen: a small set of a large collection leaves many meshes out."""
    was_seen = zip(record.ids, record.seen, strict=True)
    seen = [name in record.hashes or (marked and name in record.refused) for name, marked in was_seen]
    return record.model_copy(update={"seen": seen})


def scene_differences(one: Config, other: Config) -> list[str]:
    return differences(one.model_dump(include=set(SCENE_SECTIONS)), other.model_dump(include=set(SCENE_SECTIONS)))


def caveat_for(changed: list[str]) -> str | None:
    return f"the scenes differ from the model's training set in {name_some(changed)}" if changed else None


def caveat_on_set(
    images: RenderedSet,
    checkpoint: Checkpoint | None,
    class_map: PathLike | None,
    trained_on: RenderedSet | PathLike | None,
) -> str | None:
    base, record = training_of(checkpoint, class_map, trained_on)
    if base is None or record is None:
        return UNKNOWN_TRAINING
    same_meshes = record.ids == images.meshes.ids and all(
        record.hashes.get(name, digest) == digest for name, digest in images.meshes.hashes.items()
    )
    return caveat_for(["meshes"] * (not same_meshes) + scene_differences(base, images.header.config))


def _trained_scenes(record: MeshRecord, base: Config, config: Config, setting: Setting) -> tuple[MeshPool, str | None]:
    changed = scene_differences(config, base)
    asked = mesh_source(setting.meshes or record.source.path, setting.classes, setting.up or record.source.up)
    pool = None
    if config.meshes == base.meshes and asked.up == record.source.up:
        pool = reopen(as_trained(record), config, setting.meshes)
        if pool is None and setting.meshes is None:
            raise IdadvError(f"Some of the model's meshes are gone from {asked.path}; give --meshes a whole copy.")
    if pool and asked.classes and open_collection(asked, config.meshes).classes != pool.collection.classes:
        pool = None
    if pool is None:
        pool = MeshPool(
            open_meshes(asked.model_copy(update={"classes": asked.classes or record.source.classes}), config)
        )
        changed = ["meshes", *changed]
    return pool, caveat_for(changed)
