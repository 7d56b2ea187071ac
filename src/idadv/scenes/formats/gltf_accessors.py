"""A glTF file's buffers as arrays: strided, sparse or quantised."""

import base64
from collections.abc import Mapping
from urllib.parse import unquote

import numpy as np

from idadv.scenes.formats.gltf_document import Document, Json
from idadv.scenes.formats.refusals import check_counts, truncated

_COMPONENTS = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5124: "<i4", 5125: "<u4", 5126: "<f4"}
_WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}


class Accessors:
    def __init__(self, document: Document, sides: Mapping[str, bytes]) -> None:
        self._document = document
        self._sides = sides
        self._buffers: dict[int, memoryview] = {}

    def count(self, index: int) -> int:
        count = int(self._document.item("accessors", index)["count"])
        check_counts(vertices=count)
        return count

    def read(self, index: int, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Some `rows` of an accessor, of shape (rows, width). Many primitives may share one long accessor."""
        accessor = self._document.item("accessors", index)
        shape = self.count(index), _WIDTHS[accessor["type"]]
        if "bufferView" in accessor:
            values = self._array(accessor, accessor["componentType"], shape)
        else:
            values = np.broadcast_to(np.zeros(1, _COMPONENTS[accessor["componentType"]]), shape)
        if sparse := accessor.get("sparse"):
            changed = self._array(sparse["indices"], sparse["indices"]["componentType"], (sparse["count"], 1))
            values = values.copy()
            values[changed[:, 0]] = self._array(sparse["values"], accessor["componentType"], (len(changed), shape[1]))
        return self.normalised(index, values[rows])

    def normalised(self, index: int, values: np.ndarray) -> np.ndarray:
        if self._document.item("accessors", index).get("normalized") and values.dtype.kind in "iu":
            return np.asarray(np.maximum(values / np.iinfo(values.dtype).max, -1))
        return values

    def view(self, index: int) -> memoryview:
        view = self._document.item("bufferViews", index)
        start, length = view.get("byteOffset", 0), view["byteLength"]
        buffer = self._buffer(view["buffer"])
        if not 0 <= start <= start + length <= len(buffer):
            raise truncated(f"buffer {view['buffer']} has {len(buffer):,} bytes, and needs {start + length:,}")
        return buffer[start : start + length]

    def _array(self, place: Json, component: int, shape: tuple[int, int]) -> np.ndarray:
        dtype = np.dtype(_COMPONENTS[component])
        row_bytes = dtype.itemsize * shape[1]
        stride = self._document.item("bufferViews", place["bufferView"]).get("byteStride") or row_bytes
        view, start = self.view(place["bufferView"]), place.get("byteOffset", 0)
        if start < 0 or stride < row_bytes or start + stride * (shape[0] - 1) + row_bytes > len(view):
            raise ValueError(f"an accessor of {shape[0]:,} items does not fit its buffer view")
        return np.ndarray(shape, dtype, view, start, (stride, dtype.itemsize))

    def _buffer(self, index: int) -> memoryview:
        if index not in self._buffers:
            uri = self._document.item("buffers", index).get("uri")
            if uri is None:
                self._buffers[index] = self._document.binary_chunk
            elif uri.startswith("data:"):
                self._buffers[index] = memoryview(base64.b64decode(uri.partition(",")[2]))
            else:
                self._buffers[index] = memoryview(self._sides[unquote(uri)])
        return self._buffers[index]
