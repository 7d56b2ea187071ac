"""Tables and lists on the device, and launching kernels so that no value is baked into one and none is traced twice."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import cache, lru_cache, wraps
from typing import Annotated, Any, Self

import drjit as dr
import mitsuba as mi
import numpy as np

Array = Any
Whole = Annotated[Any, np.uint32, 1]
Real = Annotated[Any, np.float32, 1]
Vector = Annotated[Any, np.float32, 3]
Four = Annotated[Any, np.float32, 4]

NONE = 0xFFFFFFFF  # in place of an index


class Row:
    """A dataclass of fields of those four kinds, as a row of a table on the device.

    A row is padded to 4, 8 or 16 words. It is then one vector load, several times faster than a gather for each field.
    """

    @classmethod
    @cache
    def layout(cls: Any) -> tuple[list[tuple[str, type, int, int]], int]:
        """Each field's name, type, first word and count of words; and the padded width."""
        layout, used = [], 0
        for field in fields(cls):
            dtype, count = field.type.__metadata__  # type: ignore[union-attr]
            layout.append((field.name, dtype, used, count))
            used += count
        return layout, next(width for width in (4, 8, 16) if width >= used)

    @classmethod
    def table(cls, **columns: Any) -> Array:
        return upload(cls.pack(**columns))

    @classmethod
    def pack(cls, **columns: Any) -> np.ndarray:
        """On the host. The first field has a value for each row; others may have one for all."""
        layout, width = cls.layout()
        words = np.zeros((len(columns[layout[0][0]]), width), np.uint32)
        for name, dtype, first, count in layout:
            words.view(dtype)[:, _place(first, count)] = columns[name]
        return words

    @classmethod
    def zeros(cls, count: int) -> Array:
        return zeros(mi.UInt32, count * cls.words())

    @classmethod
    def words(cls) -> int:
        return cls.layout()[1]

    @classmethod
    def count(cls, rows: Array) -> int:
        return len(rows) // cls.words()

    @classmethod
    def columns(cls, rows: Array) -> Self:
        """A whole table, on the host."""
        layout, width = cls.layout()
        words = rows.numpy().reshape(-1, width)
        return cls(*(words.view(dtype)[:, _place(first, count)] for _, dtype, first, count in layout))

    @classmethod
    def read(cls, rows: Array, index: Array, active: Array = True) -> Self:
        """An inactive lane gets zeros."""
        layout, width = cls.layout()
        words = list(dr.gather(mi.ArrayXu, rows, index, active, shape=(width, dr.width(index))))
        values = {}
        for name, dtype, first, count in layout:
            parts = words[first : first + count]
            parts = [dr.reinterpret_array(mi.Float, part) for part in parts] if dtype is np.float32 else parts
            values[name] = parts[0] if count == 1 else getattr(mi, f"Vector{count}f")(parts)
        return cls(**values)

    def write(self, rows: Array, index: Array) -> None:
        layout, width = self.layout()
        words = [mi.UInt32(0)] * width
        for name, dtype, first, count in layout:
            parts = [getattr(self, name)] if count == 1 else list(getattr(self, name))
            words[first : first + count] = [bits(part) if dtype is np.float32 else mi.UInt32(part) for part in parts]
        dr.scatter(rows, mi.ArrayXu(words), index)


def _place(first: int, count: int) -> int | slice:
    return first if count == 1 else slice(first, first + count)


def launch(body: Callable[..., Any]) -> Callable[..., Any]:
    """Turn `body(lane, ...)` into `body(lane_count, ...)`, which Dr.Jit records once and then replays.

    Tracing in Python would otherwise cost as much as rendering a dozen images. A `Row` that `body` returns, alone or in
    a tuple, comes back as a table with a row for each lane. `body` may also scatter into a table that it is given, but
    a replay copies that first, on one thread. It must take no Mitsuba scene: a replay would walk every loaded mesh.
    """

    def recorded(lanes: Array, *arguments: Any) -> Any:
        # A replay takes every size from an input. `lanes` is one for that alone, and the compiler drops reading it.
        lane = dr.arange(mi.UInt32, len(lanes)) | lanes >> 16 >> 16
        returned = body(lane, *arguments)
        results = list(returned) if isinstance(returned, tuple) else [returned]
        rows = {place: each for place, each in enumerate(results) if isinstance(each, Row)}
        for place, row in rows.items():
            results[place] = pick(lanes, dr.arange(mi.UInt32, len(lanes) * row.words()) // 16) >> 16 >> 16
        if rows:
            dr.eval([results[place] for place in rows])
        for place, row in rows.items():
            row.write(results[place], lane)
        return tuple(results) if isinstance(returned, tuple) else results[0]

    frozen = dr.freeze(recorded, auto_opaque=False, warn_after=1 << 30, limit=64)
    return wraps(body)(lambda lane_count, *arguments: frozen(dr.empty(mi.UInt32, lane_count), *arguments))


@dataclass
class Runs:
    """A list in which item `i` of a shorter one has `counts[i]` entries."""

    owners: Array
    starts: Array

    def locate(self, lane: Array) -> tuple[Array, Array]:
        """In a launch over the entries: each one's item, and its place in that item's run."""
        return self.owners, lane - dr.gather(mi.UInt32, self.starts, self.owners)

    def __len__(self) -> int:
        return len(self.owners)


def expand(counts: Array, most: int = NONE) -> Runs | None:
    """None if there would be more than `most` entries. Only their number comes back to the host."""
    ends = dr.cumsum(mi.UInt64(counts))
    if (total := ends[len(ends) - 1]) > most:
        return None
    if not total:
        return Runs(mi.UInt32(), mi.UInt32())
    marks, starts = zeros(mi.UInt32, total), mi.UInt32(ends) - counts
    dr.scatter(marks, dr.arange(mi.UInt32, len(starts)), starts, counts > 0)
    dr.eval(starts)
    return Runs(dr.prefix_reduce(dr.ReduceOp.Max, marks, exclusive=False), starts)


def upload(values: np.ndarray) -> Array:
    """A flat copy, as float32 or uint32.

    On a CPU Dr.Jit reads NumPy's memory in place, and compiles another, slower kernel for each mix of inputs that
    happen not to be aligned to 64 bytes.
    """
    floats = values.dtype.kind == "f"
    room = np.empty(values.size + 16, np.float32 if floats else np.uint32)
    aligned = room[-room.ctypes.data % 64 // 4 :][: values.size]
    aligned[:] = values.ravel()
    return mi.Float(aligned) if floats else mi.UInt32(aligned)


def packet(values: Array, index: Array, width: int, active: Array = True) -> list[Array]:
    """Entries `index x width` onwards, in one vector load."""
    kind = mi.ArrayXf if dr.is_float_v(values) else mi.ArrayXu
    return list(dr.gather(kind, values, index, active, shape=(width, dr.width(index))))


def pick(values: Array, index: Array, active: Array = True) -> Array:
    return dr.gather(type(values), values, index, active)


def joined(parts: Sequence[Array]) -> Array:
    return parts[0] if len(parts) == 1 else dr.concat(list(parts))


def opaque(value: float) -> Array:
    """A number in the device's memory. Most recur in every batch, so they are kept."""
    return _opaque(value, mi.variant())


@lru_cache(maxsize=256, typed=True)
def _opaque(value: float, variant: str) -> Array:
    return dr.opaque(mi.Float if isinstance(value, float) else mi.UInt32, value)


def zeros(kind: Any, count: int) -> Array:
    """In memory, where `dr.zeros` would be a literal."""
    return dr.opaque(kind, 0, count)


def bits(value: Array) -> Array:
    return dr.reinterpret_array(mi.UInt32, mi.Float(value))


def real(value: Array) -> Array:
    """For numbers below 2^31. By way of a signed integer, which a CPU converts five times as fast."""
    return mi.Float(mi.Int32(value))


def whole(value: Array) -> Array:
    """The way back, rounding towards zero."""
    return mi.UInt32(mi.Int32(value))


def divide(number: Array, by: Array) -> tuple[Array, Array]:
    """Quotient and remainder, for numbers below 2^22. A CPU has no vector division of integers, and traps on zero."""
    quotient = whole((real(number) + 0.5) / dr.fmax(real(by), 1))
    return quotient, number - quotient * by


def clamp(value: Array, low: Array, high: Array) -> Array:
    return dr.fmin(dr.fmax(value, low), high)
