"""The container of a glTF 2.0 file, text or binary: its JSON, and where its buffers are."""

import json
import struct
from typing import Any
from urllib.parse import unquote

from idadv.scenes.formats.refusals import Refusal, truncated
from idadv.scenes.formats.text import to_text

Json = dict[str, Any]

_UNDERSTOOD = ("KHR_draco_mesh_compression", "KHR_mesh_quantization", "EXT_mesh_gpu_instancing", "KHR_node_visibility")
_APPEARANCE_ONLY = ("_material", "_texture", "_lights", "_techniques")
_OLD_VERSION = "glTF 1.0, not 2.0; convert it with `gltf-pipeline -i OLD -o NEW.glb`"


class Document:
    def __init__(self, data: bytes) -> None:
        self.binary_chunk = memoryview(b"")
        self.json: Json = json.loads(self._unpack(data) if data.startswith(b"glTF") else to_text(data))
        if str(self.json.get("asset", {}).get("version", "1")).startswith("1"):
            raise Refusal(_OLD_VERSION)
        for extension in self.json.get("extensionsRequired", []):
            if extension not in _UNDERSTOOD and not any(word in extension for word in _APPEARANCE_ONLY):
                raise Refusal(
                    f"it requires the glTF extension {extension[:60]}, which idadv does not read; "
                    "save it without, for example with `gltf-transform copy OLD NEW.glb`"
                )

    def item(self, kind: str, index: int) -> Json:
        if not 0 <= index < len(self.json[kind]):
            raise IndexError(f"no {kind}[{index}]")
        found: Json = self.json[kind][index]
        return found

    def side_files(self) -> list[str]:
        uris = (buffer.get("uri", "data:") for buffer in self.json.get("buffers", []))
        return sorted({unquote(uri) for uri in uris if not uri.startswith("data:")})

    def _unpack(self, data: bytes) -> str:
        version, length, json_length = struct.unpack_from("<3I", data, 4)
        if version == 1:
            raise Refusal(_OLD_VERSION)
        if len(data) < length:
            raise truncated(f"it has {len(data):,} of its {length:,} bytes")
        end = 20 + json_length
        if data[end + 4 : end + 8] == b"BIN\0":
            self.binary_chunk = memoryview(data)[end + 8 :][: int.from_bytes(data[end : end + 4], "little")]
        return data[20:end].rstrip(b"\0").decode("utf-8-sig", "replace")
