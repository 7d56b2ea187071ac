"""The model under test on stored images, whose classes may be only some of its own."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from idadv.data.images import StoredImages
from idadv.data.views import View
from idadv.errors import IdadvError
from idadv.models.checkpoint import Checkpoint
from idadv.runs.files import value_digest
from idadv.runs.jobs import name_some
from idadv.workflows.inputs import PathLike
from idadv.workflows.subject import ModelLoader, find_checkpoint

if TYPE_CHECKING:
    from idadv.models.classifier import Classifier


@dataclass
class PhotoModelLoader(ModelLoader):
    """`classes` are all that the model can answer, and `folders` the data's classes."""

    folders: tuple[str, ...] = ()
    folder_labels: tuple[int, ...] = ()  # each folder's index in `classes`

    def __call__(self) -> "Classifier":
        if self._loaded is None and not self.is_checkpoint:
            from idadv.models.device import default_device
            from idadv.models.external import load_for_folders

            loaded, digest, labels = load_for_folders(
                self.name, self.folders, self.class_map, default_device(), image_size=self.size
            )
            if self.digest not in (None, digest):
                raise IdadvError(f"{self.name} is not the model that the search began with; give --model that one.")
            self._loaded, self.digest, self.classes, self.folder_labels = loaded, digest, loaded.classes, tuple(labels)
        return super().__call__()

    @property
    def labels_digest(self) -> str:
        """Two class maps may join the same outputs, and so give one model, yet give them to other folders."""
        return value_digest(self.folder_labels)

    def require_labels(self, digest: str) -> None:
        if self.labels_digest != digest:
            raise IdadvError("The folders had other classes of the model when searched; give --class-map as then.")


def open_photo_subject(
    model: Checkpoint | PathLike, arch: str | None, class_map: PathLike | None, images: StoredImages
) -> tuple[PhotoModelLoader, View]:
    """The model's loader, and the images with `classes` and `labels` that are the model's.

    An ImageNet model keeps its 1,000 outputs in their order, however few class folders there are. Only a folder that
    stands for several outputs, by a class map, joins them into one.
    """
    folders = tuple(images.classes)
    if checkpoint := find_checkpoint(model):
        if class_map:
            raise IdadvError("A checkpoint knows its classes; drop --class-map.")
        name, labels = str(checkpoint.folder.resolve()), labels_in(checkpoint, images.classes, str(images.path))
        loader = PhotoModelLoader(
            name, True, arch, None, checkpoint.classes, images.size, folders=folders, folder_labels=labels
        )
    elif arch:
        raise IdadvError(f"{model} is not a checkpoint, so it has no use for --arch; drop one of the two.")
    else:
        mapping = str(Path(class_map).resolve() if Path(class_map).exists() else class_map) if class_map else None
        loader = PhotoModelLoader(str(model), False, None, mapping, (), images.size, folders=folders)
        loader()
    if len(loader.classes) < 2:
        raise IdadvError(f"The model has only the class {loader.classes[0]!r}, so nothing can be mistaken.")
    return loader, View(images, loader.classes, np.array(loader.folder_labels, np.int64)[images.labels], images.size)


def trained_size(model: Checkpoint | PathLike) -> int | None:
    """The side of a checkpoint's training images, to open others at. None for a model from elsewhere."""
    checkpoint = find_checkpoint(model)
    return checkpoint.config.render.size if checkpoint else None


def labels_in(checkpoint: Checkpoint, classes: Sequence[str], holder: str) -> tuple[int, ...]:
    known = {name.casefold(): label for label, name in enumerate(checkpoint.classes)}
    known |= {name: label for label, name in enumerate(checkpoint.classes)}
    labels = {name: known.get(name, known.get(name.casefold(), -1)) for name in classes}
    if unknown := [repr(name) for name, label in labels.items() if label < 0]:
        raise IdadvError(
            f"The model was not trained on {name_some(unknown)}, which {holder} holds; "
            "use a model trained on the same classes."
        )
    return tuple(labels.values())
