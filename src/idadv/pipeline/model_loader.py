"""From a model's name to the model: a checkpoint, or one from elsewhere."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from idadv.errors import IdadvError
from idadv.models.checkpoint import RECORD_FILE, STATE_FILE, WEIGHTS_FILE, Checkpoint, read_checkpoint
from idadv.pipeline.inputs import Moved, PathLike
from idadv.runs.jobs import name_some

if TYPE_CHECKING:
    import torch

    from idadv.models.classifier import Classifier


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

        if self._loaded is None:
            loaded, digest = self._load(default_device())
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

    def _load(self, device: "torch.device") -> tuple["Classifier", str]:
        from idadv.models.external import load_external

        if not self.is_checkpoint:
            return load_external(self.name, self.classes, self.class_map, device, image_size=self.size)
        checkpoint = read_checkpoint(Path(self.name), hash_weights=False)
        return checkpoint.load(device, self.arch), checkpoint.digest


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


def loader_for(
    model: Checkpoint | PathLike, arch: str | None, class_map: PathLike | None, classes: Sequence[str], size: int
) -> ModelLoader:
    """Its paths are absolute, so that a run's record holds from any folder."""
    checkpoint = find_checkpoint(model)
    name = str(checkpoint.folder.resolve() if checkpoint else model)
    mapping = str(Path(class_map).resolve() if Path(class_map).exists() else class_map) if class_map else None
    return ModelLoader(name, bool(checkpoint), arch, mapping, tuple(classes), size)


def restore_model(was: dict[str, Any], moved: Moved) -> ModelLoader:
    """`was` is a `ModelLoader.record()`."""
    from idadv.models.user_code import names_user_code

    if moved.model is None and not was["is_checkpoint"] and names_user_code(was["name"]):
        raise IdadvError(f"idadv runs no code that a run names; if you trust {was['name']}, pass it as --model again.")
    checkpoint = find_checkpoint(moved.model or was["name"])
    if moved.model is None and was["is_checkpoint"] and not checkpoint:
        raise IdadvError(f"The model was in {was['name']}, which is gone; give --model its folder.")
    return ModelLoader(
        name=str(checkpoint.folder if checkpoint else moved.model or was["name"]),
        is_checkpoint=bool(checkpoint),
        arch=moved.arch,
        class_map=str(moved.class_map) if moved.class_map else was["class_map"],
        classes=tuple(was["classes"]),
        size=was["size"],
        digest=was["digest"],
    )


def refuse_idle_arch(model: Checkpoint | PathLike, arch: str | None) -> None:
    if arch and not find_checkpoint(model):
        raise IdadvError(f"{model} is not a checkpoint, so it has no use for --arch; drop one of the two.")


def refuse_idle_class_map(checkpoint: Checkpoint | None, class_map: PathLike | None) -> None:
    if checkpoint and class_map:
        raise IdadvError("A checkpoint knows its classes; drop --class-map.")


def require_two_classes(classes: Sequence[str]) -> None:
    if len(classes) < 2:
        raise IdadvError(f"There is only the class {classes[0]!r}, so nothing can be mistaken; give at least two.")


def require_same_classes(models: Sequence[str], others: Sequence[str], other: str) -> None:
    if tuple(models) != tuple(others):
        only = [f"{name!r} (only the model's)" for name in models if name not in others]
        only += [f"{name!r} (not the model's)" for name in others if name not in models]
        raise IdadvError(
            f"The classes of the model and of {other} differ in {name_some(only) or 'their order'}; "
            "use a model trained on the same classes."
        )


def code_digest(arch: str | None) -> str | None:
    """Of the file that `file.py:function` names."""
    if arch is None or ":" not in arch:
        return None
    from idadv.models.user_code import source_digest

    return source_digest(arch)


def trained_with_other_code(checkpoint: Checkpoint, arch: str | None) -> bool:
    return arch is not None and code_digest(arch) != checkpoint.provenance["identity"]["architecture"][1]
