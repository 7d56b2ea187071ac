"""Work that is done once: units that a job resumes from, and a cache of what can be made again.

Every file appears whole and is a function of its path, so several jobs may fill one folder at once.
"""

import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from idadv.errors import IdadvError
from idadv.runs.files import atomic, unseal
from idadv.runs.formats import Format
from idadv.runs.locks import locked

Arrays = dict[str, np.ndarray]
Value = TypeVar("Value")

_DAMAGE = (ValueError, TypeError, KeyError, EOFError, zipfile.BadZipFile, zlib.error)  # as NumPy reports it


@dataclass(frozen=True)
class WorkUnit:
    """One finished piece of a job, as arrays or as a record. Unlike the cache, it is never silently made again."""

    path: Path
    remedy: str  # what to do if it is damaged

    @property
    def done(self) -> bool:
        return self.path.exists()

    def write_arrays(self, arrays: Mapping[str, Any], *, compressed: bool = True) -> None:
        write_arrays(self.path, arrays, compressed=compressed, shared=True)

    @contextmanager
    def arrays(self) -> Iterator[Mapping[str, np.ndarray]]:
        """Each is read when it is asked for. A `ValueError` from the caller's own checks counts as damage too."""
        try:
            with np.load(self.path) as file:
                yield file
        except _DAMAGE:
            raise IdadvError(f"{self.path} is damaged; {self.remedy}.") from None

    def write_record(self, form: Format, record: dict[str, Any]) -> None:
        form.write(self.path, record, seal=True, shared=True)

    def record(self, form: Format, *, seal: bool = False) -> dict[str, Any]:
        """`seal` says that every release sealed this format, so that a record without one was altered too."""
        record = form.read(self.path, altered := f"{self.path} was altered; {self.remedy}.")
        if not unseal(record, required=seal):
            raise IdadvError(altered)
        return record


def folder_name(name: str) -> str:
    """For a user's method, whose name may be a path."""
    return re.sub(r"[^\w-]", "_", name)


def write_arrays(path: Path, arrays: Mapping[str, Any], *, compressed: bool = True, shared: bool = False) -> None:
    with atomic(path, shared=shared) as temporary, temporary.open("wb") as file:
        (np.savez_compressed if compressed else np.savez)(file, allow_pickle=False, **arrays)


def cached(
    name: str,
    make: Callable[[], Value],
    read: Callable[[Path], Value],
    write: Callable[[Path, Value], None],
    *,
    slow: bool = False,
) -> Value:
    """The file `name` under `IDADV_CACHE` or the user's cache. One that `read` finds damaged is made again.

    A cache that cannot be written costs only time. If making is `slow`, a second process waits for the first.
    """
    from platformdirs import user_cache_path

    path = Path(os.environ.get("IDADV_CACHE") or user_cache_path("idadv")) / name
    with ExitStack() as held:
        if slow:
            with suppress(OSError):
                held.enter_context(locked(path.with_suffix(".lock")))
        with suppress(OSError, *_DAMAGE):
            return read(path)
        value = make()
        with suppress(OSError):
            write(path, value)
        return value


def cached_array(name: str, make: Callable[[], np.ndarray], *, slow: bool = False) -> np.ndarray:
    def read(path: Path) -> np.ndarray:
        with np.load(path) as file:
            (array,) = file.values()
            return np.asarray(array)

    return cached(
        f"{name}.npz", make, read, lambda path, array: write_arrays(path, {"array": array}, shared=True), slow=slow
    )
