"""A run of consecutive scenes with their images already compressed: the unit of resuming and of merging."""

import json
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from isal import isal_zlib

from idadv.errors import IdadvError
from idadv.runs.files import atomic


def compress(image: np.ndarray) -> bytes:
    """A chunk for HDF5's standard gzip filter. ISA-L writes the same format several times faster than zlib."""
    return isal_zlib.compress(image, 1)


@dataclass(frozen=True)
class Part:
    chunks: Sequence[bytes]
    columns: dict[str, np.ndarray]  # a set's other arrays, by name
    digests: dict[str, str]  # of the meshes shown
    refused: dict[str, str]  # why meshes that should have been shown were not

    def save(self, path: Path) -> None:
        arrays = self.columns | {
            "chunks": np.frombuffer(b"".join(self.chunks), np.uint8),
            "chunk_ends": np.cumsum([len(chunk) for chunk in self.chunks]),
            "meshes": np.frombuffer(json.dumps([self.digests, self.refused]).encode(), np.uint8),
        }
        with atomic(path) as temporary, temporary.open("wb") as file:
            np.savez(file, allow_pickle=False, **arrays)

    @classmethod
    def load(cls, path: Path, *, images: bool = True) -> Self:
        try:
            with np.load(path) as file:
                arrays = {name: file[name] for name in file if images or name != "chunks"}
            digests, refused = json.loads(arrays.pop("meshes").tobytes())
        except (zipfile.BadZipFile, ValueError, KeyError, EOFError):
            raise IdadvError(f"{path} is damaged; delete it and type the same command to render it again.") from None
        ends = arrays.pop("chunk_ends")
        chunks = [chunk.tobytes() for chunk in np.split(arrays.pop("chunks"), ends[:-1])] if images else []
        return cls(chunks, arrays, digests, refused)
