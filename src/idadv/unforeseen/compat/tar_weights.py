"""PyTorch's first file format, a tar archive, in which torchvision long shipped its ResNets.

`torch.load` reads it only with `weights_only` off. Here a file can name nothing but dictionaries and tensors.
"""

import pickle
import struct
import tarfile
from collections import OrderedDict
from collections.abc import Mapping
from io import BytesIO
from pathlib import Path
from typing import Any

import torch

_MEMBERS = ("storages", "tensors", "pickle")
_DTYPES = {
    "Float": torch.float32,
    "Double": torch.float64,
    "Half": torch.float16,
    "Long": torch.int64,
    "Int": torch.int32,
    "Short": torch.int16,
    "Char": torch.int8,
    "Byte": torch.uint8,
}
_TYPES = {f"{name}{kind}": dtype for name, dtype in _DTYPES.items() for kind in ("Storage", "Tensor")}


class _Parameter:
    """State dictionaries held parameters then, pickled with their tensor first."""

    def __init__(self, *state: Any) -> None:
        self.state = state

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.state = state


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: BytesIO, tensors: Mapping[int, torch.Tensor] | None = None) -> None:
        super().__init__(file, encoding="latin1")
        self._tensors = tensors or {}

    def find_class(self, module: str, name: str) -> Any:
        if module in ("torch", "torch.cuda") and name in _TYPES:
            return _TYPES[name]
        known = {"collections.OrderedDict": OrderedDict, "torch.nn.parameter.Parameter": _Parameter}
        if f"{module}.{name}" not in known:
            raise pickle.UnpicklingError(f"it names {module}.{name}, which could run code")
        return known[f"{module}.{name}"]

    def persistent_load(self, key: Any) -> torch.Tensor:
        return self._tensors[int(key)]


def is_tar_checkpoint(path: Path) -> bool:
    """By its content, as many files named `.tar` are in a later format."""
    try:
        with tarfile.open(path, "r:") as archive:
            return set(archive.getnames()) >= set(_MEMBERS)
    except tarfile.TarError:
        return False


def read_tar_checkpoint(path: Path) -> Any:
    """Its tensors are on the CPU."""
    with tarfile.open(path, "r:") as archive:
        storages, tensors, root = (BytesIO((archive.extractfile(name) or BytesIO()).read()) for name in _MEMBERS)
    return _plain(_Unpickler(root, _read_tensors(tensors, _read_storages(storages))).load())


def _read_storages(file: BytesIO) -> dict[int, torch.Tensor]:
    storages = {}
    for _ in range(_Unpickler(file).load()):
        key, _device, dtype = _Unpickler(file).load()
        (count,) = _numbers(file, 1)
        content = bytearray(file.read(count * dtype.itemsize))
        storages[key] = torch.frombuffer(content, dtype=dtype, count=count) if count else torch.empty(0, dtype=dtype)
    for key, whole, first, count in _Unpickler(file).load():
        storages[key] = storages[whole][first : first + count].clone()
    return storages


def _read_tensors(file: BytesIO, storages: Mapping[int, torch.Tensor]) -> dict[int, torch.Tensor]:
    tensors = {}
    for _ in range(_Unpickler(file).load()):
        key, storage, _kind = _Unpickler(file).load()
        (rank,) = struct.unpack("<i4x", file.read(8))
        shape, strides, (offset,) = _numbers(file, rank), _numbers(file, rank), _numbers(file, 1)
        tensors[key] = storages[storage].as_strided(shape, strides, offset)
    return tensors


def _numbers(file: BytesIO, count: int) -> tuple[int, ...]:
    return struct.unpack(f"<{count}q", file.read(8 * count))


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return type(value)((key, _plain(each)) for key, each in value.items())
    return value.state[0] if isinstance(value, _Parameter) else value
