"""Launching kernels so that no value is baked into one, and none is traced twice."""

import ctypes
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import Any

import drjit as dr
import mitsuba as mi
import numpy as np

Array = Any


def launch(body: Callable[..., Any]) -> Callable[..., Any]:
    """Turn `body(lane, ...)` into `body(lane_count, ...)`, which Dr.Jit records once and then replays.

    Tracing in Python would otherwise cost as much as rendering a search's ten small images. The lanes go in as an
    array in memory, since a replay would have to guess the launch's width from any other input. `body` must
    take no Mitsuba scene: a replay would then walk every mesh in the process.
    """
    frozen = dr.freeze(body, auto_opaque=False, warn_after=1 << 30, limit=64)

    @wraps(body)
    def run(lane_count: int, *arguments: object) -> Any:
        lane = dr.arange(mi.UInt32, lane_count)
        dr.make_opaque(lane)
        return frozen(lane, *arguments)

    return run


def table(values: np.ndarray) -> Array:
    """A flat copy, as float32 or uint32.

    On a CPU Dr.Jit reads NumPy's memory in place, and compiles another, slower kernel for each mix of inputs that
    happen not to be aligned to 64 bytes.
    """
    floats = values.dtype.kind == "f"
    room = np.empty(values.size + 16, np.float32 if floats else np.uint32)
    aligned = room[-room.ctypes.data % 64 // 4 :][: values.size]
    aligned[:] = values.ravel()
    return mi.Float(aligned) if floats else mi.UInt32(aligned)


def row(rows: Array, index: Array, width: int, active: Array = True) -> list[Array]:
    """Row `index` of a table 4, 8 or 16 wide: one vector load, several times faster than a gather a number."""
    kind = mi.ArrayXf if dr.is_float_v(rows) else mi.ArrayXu
    return list(dr.gather(kind, rows, index, active, shape=(width, dr.width(index))))


def opaque(value: int) -> Array:
    return dr.opaque(mi.UInt32, value)


def zeros(kind: Any, count: int) -> Array:
    """In memory, where `dr.zeros` would be a literal."""
    return dr.opaque(kind, 0, count)


def vectors(numbers: list[Array]) -> list[Array]:
    return [mi.Vector3f(*numbers[first : first + 3]) for first in range(0, len(numbers) - 2, 3)]


def clamp(value: Array, low: Array, high: Array) -> Array:
    return dr.fmin(dr.fmax(value, low), high)


def share_work_finely() -> None:
    """Let all cores work on a small launch.

    Dr.Jit deals lanes to threads 16,384 at a time, and only its C++ interface changes that. Where the symbol is
    spelt otherwise, as on Windows, the same images come more slowly.
    """
    for library in Path(dr.__file__).parent.glob("libdrjit-core.*"):
        with suppress(AttributeError):
            ctypes.CDLL(str(library))["_Z23jit_llvm_set_block_sizej"](1024)
