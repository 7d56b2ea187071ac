"""Images as they are stored, at another size or under other labels."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from idadv.data.decoding import cropped
from idadv.data.images import StoredImages
from idadv.runs.files import value_digest


@dataclass(frozen=True, eq=False)
class View:
    source: StoredImages
    classes: tuple[str, ...]
    labels: np.ndarray
    size: int
    resize: int | None = None

    def __len__(self) -> int:
        return len(self.source)

    @property
    def path(self) -> Path:
        return self.source.path

    @property
    def paths(self) -> list[Path] | None:
        """Each image's file, where each has its own."""
        return getattr(self.source, "paths", None)

    @property
    def digest(self) -> str:
        return value_digest([self.source.digest, self.classes, self.labels.tolist(), self.size, self.resize])

    def read(self, indices: np.ndarray) -> np.ndarray:
        stored = self.source.read(indices)
        if self.size == self.source.size:
            return stored
        images = np.empty((len(stored), self.size, self.size, 3), np.uint8)
        for image, pixels in zip(images, stored, strict=True):
            image[:] = cropped(Image.fromarray(pixels), self.size, self.resize)
        return images


def at_size(images: StoredImages, size: int | None, resize: int | None) -> StoredImages:
    if size is None or size == images.size:
        return images
    return View(images, tuple(images.classes), images.labels, size, resize)
