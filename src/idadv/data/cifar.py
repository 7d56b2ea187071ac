"""CIFAR-10's Python batches, as torchvision unpacks them."""

import hashlib
import pickle
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from idadv.errors import IdadvError

FOLDER = "cifar-10-batches-py"
CLASSES = ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck")
_BATCHES = {"train": [f"data_batch_{number}" for number in range(1, 6)], "test": ["test_batch"]}
_MAX_BATCH_BYTES = 1 << 27  # four times a real one


class Cifar10:
    size = 32
    classes = CLASSES

    def __init__(self, path: Path, split: str | None) -> None:
        self.path = path
        names = _BATCHES[split] if split else [*_BATCHES["train"], *_BATCHES["test"]]
        images, labels = zip(*(_read_batch(path / name) for name in names), strict=True)
        self._images, self.labels = np.concatenate(images), np.concatenate(labels)

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def digest(self) -> str:
        digest = hashlib.sha256(self._images.data)
        digest.update(self.labels.tobytes())
        return digest.hexdigest()

    def read(self, indices: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(self._images[indices].reshape(-1, 3, self.size, self.size).transpose(0, 2, 3, 1))


def find_cifar(root: Path) -> Path | None:
    folders = (root, root / FOLDER)
    return next(
        (each for each in folders if (each / "test_batch").is_file() or (each / "data_batch_1").is_file()), None
    )


class _Inert:
    """Stands for a NumPy array or type, and only notes what the pickle says of it."""

    def __init__(self, *arguments: Any) -> None:
        self.state: Any = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _DataOnly(pickle.Unpickler):
    """A pickle runs whatever it names, so every name is refused or replaced by something inert."""

    def find_class(self, module: str, name: str) -> type:
        if module.split(".")[0] == "numpy" and name in ("_reconstruct", "_frombuffer", "ndarray", "dtype"):
            return _Inert
        raise pickle.UnpicklingError(f"it asks to run {module}.{name}")


def _read_batch(path: Path) -> tuple[np.ndarray, np.ndarray]:
    remedy = "unpack cifar-10-python.tar.gz again"
    if not path.is_file():
        raise IdadvError(f"{path} is missing; {remedy}.")
    try:
        if path.stat().st_size > _MAX_BATCH_BYTES:
            raise ValueError("it is too large")
        with path.open("rb") as file:
            stored = _DataOnly(file, encoding="bytes").load()
        batch = {key.decode() if isinstance(key, bytes) else key: value for key, value in stored.items()}
        pixels = next(part for part in reversed(batch["data"].state) if _is_buffer(part))
        labels = np.array(batch["labels"], np.int64)
        if labels.ndim != 1 or not 0 <= labels.min() <= labels.max() < len(CLASSES):
            raise ValueError("its labels are not 0 to 9")
        return np.frombuffer(pixels, np.uint8).reshape(len(labels), 3 * Cifar10.size**2), labels
    except PermissionError:
        raise
    except Exception as error:  # a damaged pickle can raise anything
        raise IdadvError(f"{path} is not a CIFAR-10 batch ({error}); {remedy}.") from None


def _is_buffer(value: object) -> bool:
    return isinstance(value, bytes | bytearray) and len(value) > 1
