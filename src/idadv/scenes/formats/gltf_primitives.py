"""One glTF primitive: triangles, a strip or a fan, plain or Draco-compressed, morphed and skinned."""

from collections.abc import Sequence

import numpy as np

from idadv.scenes.formats.draco import decode_draco
from idadv.scenes.formats.gltf_accessors import Accessors
from idadv.scenes.formats.gltf_document import Json
from idadv.scenes.formats.polygons import checked_indices, fan_triangles, strip_triangles
from idadv.scenes.formats.refusals import damaged
from idadv.scenes.mesh import Mesh, renumbered

_TRIANGLES, _STRIP, _FAN = 4, 5, 6


def triangle_count(primitive: Json, accessors: Accessors) -> int:
    """From the JSON alone. Points and lines have none."""
    mode = primitive.get("mode", _TRIANGLES)
    if mode < _TRIANGLES or "POSITION" not in primitive["attributes"]:
        return 0
    corners = accessors.count(primitive.get("indices", primitive["attributes"]["POSITION"]))
    return corners // 3 if mode == _TRIANGLES else max(corners - 2, 0)


def read_primitive(
    primitive: Json, accessors: Accessors, morph_weights: Sequence[float], joints: np.ndarray | None
) -> Mesh:
    """In the mesh's own frame or, given a skin's `joints` matrices, in the world's."""
    attributes = primitive["attributes"]
    decoded: dict[str, np.ndarray] = {}
    if draco := primitive.get("extensions", {}).get("KHR_draco_mesh_compression"):
        faces, decoded = decode_draco(bytes(accessors.view(draco["bufferView"])), draco["attributes"])
        vertex_count = len(decoded["POSITION"])
    else:
        faces, vertex_count = _faces(primitive, accessors), accessors.count(attributes["POSITION"])
    used, faces = renumbered(checked_indices(faces, vertex_count), vertex_count)

    def attribute(name: str) -> np.ndarray:
        if name in decoded:
            return accessors.normalised(attributes[name], decoded[name][used])
        return accessors.read(attributes[name], used)

    vertices = attribute("POSITION").astype(np.float64).reshape(len(used), 3)
    for weight, target in zip(morph_weights, primitive.get("targets", []), strict=False):
        if weight and "POSITION" in target:
            vertices += weight * accessors.read(target["POSITION"], used)
    if joints is not None:
        sets = [name.removeprefix("JOINTS") for name in attributes if name.startswith("JOINTS_")]
        bones = np.hstack([attribute(f"JOINTS{number}") for number in sets]).astype(np.int64)
        weights = np.hstack([attribute(f"WEIGHTS{number}") for number in sets]).astype(np.float64)
        vertices = _skinned(vertices, joints, bones, weights)
    return Mesh(vertices, faces)


def _faces(primitive: Json, accessors: Accessors) -> np.ndarray:
    if "indices" in primitive:
        indices = accessors.read(primitive["indices"]).reshape(accessors.count(primitive["indices"]))
    else:
        indices = np.arange(accessors.count(primitive["attributes"]["POSITION"]))
    mode = primitive.get("mode", _TRIANGLES)
    if mode != _TRIANGLES:
        return {_STRIP: strip_triangles, _FAN: fan_triangles}[mode](indices)
    if len(indices) % 3:
        raise damaged(f"a list of triangles has {len(indices):,} corners, not a multiple of three")
    return indices.reshape(-1, 3)


def _skinned(vertices: np.ndarray, joints: np.ndarray, bones: np.ndarray, weights: np.ndarray) -> np.ndarray:
    weights[~weights.any(axis=1), 0] = 1  # as viewers do: an unweighted vertex follows its first joint
    weights /= weights.sum(axis=1, keepdims=True)
    moved = np.zeros_like(vertices)
    for bone, weight in zip(bones.T, weights.T, strict=True):
        moved += weight[:, None] * (np.einsum("vij,vj->vi", joints[bone, :3, :3], vertices) + joints[bone, :3, 3])
    return moved
