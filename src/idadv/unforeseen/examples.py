"""Labelled float images, from stored 8-bit ones or from a PyTorch data set, in batches ready to attack."""

import hashlib
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from idadv.data.images import Images
from idadv.errors import IdadvError
from idadv.models.failures import explained
from idadv.models.preprocess import to_float
from idadv.unforeseen.attack import Batch
from idadv.unforeseen.imaging import Size


@dataclass(frozen=True)
class Examples:
    count: int
    read: Callable[[np.ndarray], tuple[Tensor, Tensor]]  # [0, 1] (n, 3, H, W), and labels
    label_of: Callable[[int], int]  # tells classes apart, perhaps by other numbers than `read`

    @cached_property
    def size(self) -> Size:
        height, width = self.read(np.zeros(1, int))[0].shape[2:]
        return height, width

    def relabelled(self, indices: Sequence[int]) -> "Examples":
        """`indices` are the model's, for each of the data's labels."""
        table = torch.tensor(list(indices))

        def read(rows: np.ndarray) -> tuple[Tensor, Tensor]:
            images, labels = self.read(rows)
            if unknown := [label for label in labels.tolist() if not 0 <= label < len(table)]:
                raise IdadvError(f"An image has the label {unknown[0]}; give labels from 0 to {len(table) - 1}.")
            return images, table[labels]

        return Examples(self.count, read, self.label_of)

    def shuffled(self, seed: int) -> np.ndarray:
        """Any first few are a fair sample, and a larger sample holds a smaller one."""
        return np.random.default_rng(seed).permutation(self.count)

    def digest(self, indices: np.ndarray) -> str:
        digest = hashlib.sha256(str(self.count).encode())
        for index in indices:
            for values in self.read(np.array([index])):
                digest.update(values.numpy().tobytes())
        return digest.hexdigest()

    def batch(self, indices: np.ndarray, attack: str, seed: int, device: torch.device) -> Batch:
        """What is drawn for an image depends on the seed, the attack's name and the image's index alone."""
        images, labels = self.read(indices)
        if images.shape[2:] != self.size:
            raise IdadvError(_UNEVEN)
        generators = [np.random.default_rng([seed, zlib.crc32(attack.encode()), index]) for index in indices]

        def strangers() -> Tensor:
            others = [self._stranger(*pair) for pair in zip(map(self.label_of, indices), generators, strict=True)]
            return self.read(np.array(others))[0].to(device)

        return Batch(images.to(device), labels.to(device), generators, strangers)

    def _stranger(self, label: int, generator: np.random.Generator) -> int:
        for index in generator.permutation(self.count):
            if self.label_of(index) != label:
                return int(index)
        raise IdadvError("The mix attack blends in another class, and the data has only one; leave that attack out.")


_UNEVEN = "The data set's images differ in size; resize and crop them in its transform."


def from_images(images: Images) -> Examples:
    labels = np.asarray(images.labels, np.int64)

    def read(indices: np.ndarray) -> tuple[Tensor, Tensor]:
        pixels = np.array(images.read(indices))
        if pixels.dtype != np.uint8 or pixels.ndim != 4 or pixels.shape[3] != 3:
            raise IdadvError(f"Images must be uint8 (N, H, W, 3), not {pixels.dtype} {pixels.shape}.")
        return to_float(torch.from_numpy(pixels)).contiguous(), torch.from_numpy(labels[indices])

    return Examples(len(images), read, lambda index: int(labels[index]))


def from_dataset(dataset: Any) -> Examples:
    """Its items are an image and the index of the model's output that is right."""
    remedy = "give it a length, and items (image, label) by index"

    def item(index: int) -> tuple[Tensor, int]:
        with explained(f"Item {index} of the data set cannot be read", remedy):
            given, label, *_ = dataset[int(index)]
            image, label = _as_float(given), int(label)
        if not 0 <= image.min() <= image.max() <= 1:
            raise IdadvError(f"Item {index} has values outside [0, 1]; leave normalising to the model.")
        return image, label

    def read(indices: np.ndarray) -> tuple[Tensor, Tensor]:
        images, labels = zip(*map(item, indices), strict=True)
        if len({image.shape for image in images}) > 1:
            raise IdadvError(_UNEVEN)
        return torch.stack(images), torch.tensor(labels)

    with explained("The data set has no length", remedy):
        return Examples(len(dataset), read, lambda index: item(index)[1])


def _as_float(image: object) -> Tensor:
    if isinstance(image, Image.Image):
        image = np.array(image.convert("RGB")).transpose(2, 0, 1)
    pixels = torch.as_tensor(image).detach().cpu()
    if pixels.ndim != 3 or len(pixels) not in (1, 3):
        raise ValueError(f"its image is {tuple(pixels.shape)}, and not (3, height, width)")
    return (pixels / 255 if pixels.dtype == torch.uint8 else pixels.float()).expand(3, -1, -1)
