"""The model under test on stored images, whose classes may be only some of its own."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from idadv.data.images import StoredImages
from idadv.data.views import View
from idadv.errors import IdadvError
from idadv.models.checkpoint import Checkpoint
from idadv.pipeline.inputs import PathLike
from idadv.pipeline.model_loader import (
    ModelLoader,
    find_checkpoint,
    loader_for,
    refuse_idle_arch,
    refuse_idle_class_map,
)
from idadv.runs.files import value_digest
from idadv.runs.jobs import name_some

if TYPE_CHECKING:
    import torch

    from idadv.models.classifier import Classifier


@dataclass
class PhotoModelLoader(ModelLoader):
    """`classes` are all that the model can answer, and `folders` the data's classes."""

    folders: tuple[str, ...] = ()
    folder_labels: tuple[int, ...] = ()  # each folder's index in `classes`

    @property
    def labels_digest(self) -> str:
        """Two class maps may join the same outputs, and so give one model, yet give them to other folders."""
        return value_digest(self.folder_labels)

    def require_labels(self, digest: str) -> None:
        if self.labels_digest != digest:
            raise IdadvError("The folders had other classes of the model when searched; give --class-map as then.")

    def _load(self, device: "torch.device") -> tuple["Classifier", str]:
        from idadv.models.external import load_for_folders

        if self.is_checkpoint:
            return super()._load(device)
        loaded, digest, labels = load_for_folders(self.name, self.folders, self.class_map, device, image_size=self.size)
        self.classes, self.folder_labels = loaded.classes, tuple(labels)
        return loaded, digest


def open_on_images(
    model: Checkpoint | PathLike, arch: str | None, class_map: PathLike | None, images: StoredImages
) -> tuple[PhotoModelLoader, View]:
    """The model's loader, and the images with `classes` and `labels` that are the model's.

    An ImageNet model keeps its 1,000 outputs in their order, however few class folders there are. Only a folder that
    stands for several outputs, by a class map, joins them into one.
    """
    checkpoint = find_checkpoint(model)
    refuse_idle_class_map(checkpoint, class_map)
    refuse_idle_arch(checkpoint or model, arch)
    plain = loader_for(checkpoint or model, arch, class_map, checkpoint.classes if checkpoint else (), images.size)
    loader = PhotoModelLoader(**vars(plain), folders=tuple(images.classes))
    if checkpoint:
        loader.folder_labels = labels_in(checkpoint, images.classes, str(images.path))
    else:
        loader()  # only the model itself can tell its classes
    if len(loader.classes) < 2:
        raise IdadvError(f"The model has only the class {loader.classes[0]!r}, so nothing can be mistaken.")
    return loader, View(images, loader.classes, np.array(loader.folder_labels, np.int64)[images.labels], images.size)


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
