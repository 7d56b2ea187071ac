"""Where a glTF scene puts things: the node tree and GPU instances, as 4 x 4 matrices."""

import numpy as np

from idadv.scenes.formats.gltf_accessors import Accessors
from idadv.scenes.formats.gltf_document import Document, Json
from idadv.scenes.formats.refusals import damaged


def shown_nodes(document: Document) -> list[int]:
    """The visible nodes of the default scene. Call `world_matrices` first, which refuses loops."""
    if document.json.get("scenes"):
        waiting = list(dict.fromkeys(document.item("scenes", document.json.get("scene", 0)).get("nodes", [])))
    else:
        waiting = _roots(document)
    shown: dict[int, None] = {}
    while waiting:
        index = waiting.pop()
        node = document.item("nodes", index)
        if index not in shown and node.get("extensions", {}).get("KHR_node_visibility", {}).get("visible", True):
            shown[index] = None
            waiting += node.get("children", [])
    return sorted(shown)


def world_matrices(document: Document) -> dict[int, np.ndarray]:
    """glTF allows a node one parent; holding files to that also stops a small graph from unfolding into a huge tree."""
    world: dict[int, np.ndarray] = {}
    waiting = [(root, np.eye(4)) for root in _roots(document)]
    while waiting:
        index, parent = waiting.pop()
        if index in world:
            raise damaged(f"node {index} has more than one parent, which glTF forbids")
        node = document.item("nodes", index)
        world[index] = parent @ _local_matrix(node)
        waiting += [(child, world[index]) for child in node.get("children", [])]
    if len(world) < len(document.json.get("nodes", [])):
        raise damaged("its nodes form a loop")
    return world


def instance_count(node: Json, accessors: Accessors) -> int:
    return max((accessors.count(index) for index in _instancing(node).values()), default=1)


def instance_matrices(node: Json, accessors: Accessors) -> np.ndarray:
    parts = {name.lower(): accessors.read(index) for name, index in _instancing(node).items() if name[0] != "_"}
    return np.broadcast_to(_compose(parts), (instance_count(node, accessors), 4, 4))


def _instancing(node: Json) -> dict[str, int]:
    return dict(node.get("extensions", {}).get("EXT_mesh_gpu_instancing", {}).get("attributes", {}))


def _roots(document: Document) -> list[int]:
    nodes = document.json.get("nodes", [])
    children = {child for node in nodes for child in node.get("children", [])}
    return [index for index in range(len(nodes)) if index not in children]


def _local_matrix(node: Json) -> np.ndarray:
    return np.array(node["matrix"], np.float64).reshape(4, 4).T if "matrix" in node else _compose(node)


def _compose(parts: Json) -> np.ndarray:
    """Scale, rotate, then translate; each part is one vector or a row of vectors."""
    if not parts.keys() & {"translation", "rotation", "scale"}:
        return np.eye(4)
    translation = np.asarray(parts.get("translation", (0, 0, 0)), np.float64)
    quaternion = np.asarray(parts.get("rotation", (0, 0, 0, 1)), np.float64)
    scale = np.asarray(parts.get("scale", (1, 1, 1)), np.float64)
    length = np.linalg.norm(quaternion, axis=-1, keepdims=True)
    axis, real = np.split((quaternion / np.where(length, length, 1))[..., None, :], [3], axis=-1)
    turned_axes = np.eye(3) + 2 * np.cross(axis, np.cross(axis, np.eye(3)) + real * np.eye(3))
    linear = turned_axes.swapaxes(-1, -2) * scale[..., None, :]
    matrices = np.zeros((*np.broadcast_shapes(linear.shape[:-2], translation.shape[:-1]), 4, 4))
    matrices[..., :3, :3], matrices[..., :3, 3], matrices[..., 3, 3] = linear, translation, 1
    return matrices
