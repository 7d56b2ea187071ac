"""Prepared meshes on disk, keyed by the content of their files."""

import hashlib
import struct
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Literal

import numpy as np

from idadv.errors import MeshError
from idadv.runs.files import atomic, cache_folder
from idadv.scenes.collection.files import MeshFile
from idadv.scenes.formats import read_mesh
from idadv.scenes.mesh import Mesh, prepare

CACHE_VERSION = 1  # raise it when a reader or `prepare` gives another result for the same bytes

# An entry is this header, float32 vertices, then uint32 faces. The checksum covers the key and all that follows it.
_HEADER = struct.Struct("<II")  # checksum, vertex count


def load_prepared(file: MeshFile, up: Literal["y", "z"]) -> Mesh:
    with file.naming_errors():
        data, sides = file.contents()
        key = hashlib.sha256(f"{CACHE_VERSION} {file.suffix} {up}".encode())
        for content in (data, *sides.values()):
            key.update(hashlib.sha256(content).digest())
        entry = cache_folder("meshes") / key.hexdigest()[:2] / f"{key.hexdigest()}.mesh"
        if cached := _read(entry):
            return cached
        mesh = prepare(read_mesh(data, file.suffix, sides), up)
    if not len(mesh.faces):
        raise MeshError(file.location, "its faces are too small for its extent to be drawn; remove its far-off parts")
    _write(entry, mesh)
    return mesh


def _read(entry: Path) -> Mesh | None:
    try:
        data = bytearray(entry.read_bytes())
        checksum, vertex_count = _HEADER.unpack_from(data)
        if checksum != _checksum(entry, data):
            return None
        vertices = np.frombuffer(data, "<f4", 3 * vertex_count, _HEADER.size)
        faces = np.frombuffer(data, "<u4", offset=_HEADER.size + vertices.nbytes)
        return Mesh(vertices.reshape(-1, 3), faces.reshape(-1, 3))
    except (OSError, ValueError, struct.error):
        return None


def _write(entry: Path, mesh: Mesh) -> None:
    data = bytearray(_HEADER.pack(0, len(mesh.vertices)))
    data += mesh.vertices.astype("<f4").tobytes() + mesh.faces.astype("<u4").tobytes()
    _HEADER.pack_into(data, 0, _checksum(entry, data), len(mesh.vertices))
    with suppress(OSError), atomic(entry, shared=True) as temporary:
        temporary.write_bytes(data)


def _checksum(entry: Path, data: bytearray) -> int:
    return zlib.crc32(memoryview(data)[4:], zlib.crc32(entry.name.encode()))
