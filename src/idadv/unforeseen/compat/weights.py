"""Read the checkpoints that the original's models come in, without running any code that a file names."""

import pickle
import warnings
from argparse import Namespace
from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path, PurePosixPath, PureWindowsPath
from types import SimpleNamespace
from typing import Any, Self

import numpy as np
import safetensors.torch
import torch

from idadv.errors import IdadvError
from idadv.models.failures import explained
from idadv.unforeseen.compat.tar_weights import is_tar_checkpoint, read_tar_checkpoint

_STATE_KEYS = ("model", "state_dict", "model_state_dict")  # in the order that the original tries them


class _Array(np.ndarray):
    """Starts empty, and is filled by its pickled state. `ndarray` itself would let a file pass raw pointers."""

    def __new__(cls, *ignored: object) -> Self:
        return super().__new__(cls, 0)


_NUMBER_TYPES = {type(np.dtype(code)) for code in "?SU" + np.typecodes["AllInteger"] + np.typecodes["AllFloat"]}
# What training scripts save beside the weights: their flags, and scores from NumPy 1 or 2. All of it is plain data.
_SAFE_GLOBALS: list[Any] = [
    Namespace,
    SimpleNamespace,
    np.dtype,
    *_NUMBER_TYPES,
    (_Array, "numpy.ndarray"),
    *((_Array, f"numpy.{core}.multiarray._reconstruct") for core in ("core", "_core")),
    *((np.float64().__reduce__()[0], f"numpy.{core}.multiarray.scalar") for core in ("core", "_core")),
    *((PurePosixPath, f"{module}.PosixPath") for module in ("pathlib", "pathlib._local")),
    *((PureWindowsPath, f"{module}.WindowsPath") for module in ("pathlib", "pathlib._local")),
]


def tolerant(load: Callable[..., Any]) -> Callable[..., Any]:
    """`torch.load`, but able to read those checkpoints while `weights_only` stays on."""

    def tolerant_load(f: Any, map_location: Any = None, *arguments: Any, **options: Any) -> Any:
        if isinstance(f, str | PathLike) and options.get("weights_only") is not False and is_tar_checkpoint(Path(f)):
            return read_tar_checkpoint(Path(f))
        # On leaving, PyTorch forgets all that it was given, even what the calling program had allowed before.
        allowed = torch.serialization.get_safe_globals()
        with torch.serialization.safe_globals([each for each in _SAFE_GLOBALS if each not in allowed]):
            return load(f, map_location, *arguments, **options)

    return tolerant_load


def read_state(path: Path) -> dict[str, torch.Tensor]:
    remedy = "if you trust it, load it in Python and save only the weights, with torch.save(model.state_dict(), ...)"
    with explained(f"{path} is not a plain state dictionary", remedy), warnings.catch_warnings(action="ignore"):
        if path.suffix.lower() == ".safetensors":
            return safetensors.torch.load_file(path)
        _require_weights(path)
        # Latin-1 is how NumPy's numbers come out of a file that Python 2 wrote.
        stored = tolerant(torch.load)(path, "cpu", weights_only=True, encoding="latin1")
        if not isinstance(stored, Mapping):
            raise pickle.UnpicklingError(f"it holds a {type(stored).__name__}")
    return _state_in(stored, path)


def _require_weights(path: Path) -> None:
    """A download that failed often leaves a web page or a Git LFS pointer under the file's name."""
    with path.open("rb") as file:
        start = file.read(64).lstrip()
    if not start or start.startswith((b"<", b"version https:")):
        raise IdadvError(f"{path} is empty, a web page or a Git LFS pointer, and holds no weights; download it again.")


def _state_in(stored: Mapping[Any, Any], path: Path) -> dict[str, torch.Tensor]:
    def tensors(held: object) -> dict[str, torch.Tensor]:
        items = held.items() if isinstance(held, Mapping) else ()
        return {key: value for key, value in items if isinstance(key, str) and isinstance(value, torch.Tensor)}

    nested = {key: state for key, held in stored.items() if (state := tensors(held))}
    if usual := [key for key in _STATE_KEYS if key in nested]:
        return nested[usual[0]]
    if len(nested) > 1:
        raise IdadvError(
            f"{path} holds several sets of weights ({', '.join(map(str, nested))}); save the one to test by itself."
        )
    return max([tensors(stored), *nested.values()], key=len)  # a score may be a tensor too
