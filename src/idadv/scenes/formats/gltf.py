"""glTF 2.0: the default scene as a viewer shows it before any animation plays."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from idadv.scenes.formats.gltf_accessors import Accessors
from idadv.scenes.formats.gltf_document import Document
from idadv.scenes.formats.gltf_nodes import instance_count, instance_matrices, shown_nodes, world_matrices
from idadv.scenes.formats.gltf_primitives import read_primitive, triangle_count
from idadv.scenes.formats.refusals import check_counts
from idadv.scenes.mesh import Mesh


def read_gltf(document: Document, sides: Mapping[str, bytes]) -> Mesh:
    accessors = Accessors(document, sides)
    meshes = document.json.get("meshes", [])
    document.json.setdefault("nodes", [{"mesh": index} for index in range(len(meshes))])
    world = world_matrices(document)
    nodes = {index: node for index in shown_nodes(document) if "mesh" in (node := document.item("nodes", index))}

    # Count before reading: a few bytes of instancing can stand for billions of triangles.
    surfaces = [[item for item in mesh.get("primitives", []) if triangle_count(item, accessors)] for mesh in meshes]
    sizes = {index: sum(triangle_count(item, accessors) for item in items) for index, items in enumerate(surfaces)}
    nodes = {index: node for index, node in nodes.items() if sizes[node["mesh"]]}
    check_counts(triangles=sum(sizes[node["mesh"]] * instance_count(node, accessors) for node in nodes.values()))

    # Read each mesh once per pose, however many nodes show it.
    placements = defaultdict(list)
    for index, node in nodes.items():
        morph_weights = tuple(node.get("weights", meshes[node["mesh"]].get("weights", ())))
        placements[node["mesh"], morph_weights, node.get("skin")].append(
            world[index] @ instance_matrices(node, accessors)
        )
    vertices, faces = [np.empty((0, 3))], [np.empty((0, 3), np.int64)]
    vertex_total = triangle_total = 0
    for (mesh, morph_weights, skin), groups in placements.items():
        joints = None if skin is None else _joint_matrices(document, accessors, world, skin)
        placed = np.concatenate(groups)
        for primitive in surfaces[mesh]:
            skinned = joints is not None and "JOINTS_0" in primitive["attributes"]
            part = read_primitive(primitive, accessors, morph_weights, joints if skinned else None)
            triangle_total += len(part.faces) * len(placed)
            check_counts(triangles=triangle_total)  # Draco data may hold more than its accessors declare
            matrices = np.broadcast_to(np.eye(4), placed.shape) if skinned else placed  # joints alone place a skin
            vertices.append((part.vertices @ matrices[:, :3, :3].mT + matrices[:, None, :3, 3]).reshape(-1, 3))
            firsts = vertex_total + len(part.vertices) * np.arange(len(placed))
            faces.append((part.faces + firsts[:, None, None]).reshape(-1, 3))
            vertex_total += len(vertices[-1])
    return Mesh(np.concatenate(vertices), np.concatenate(faces))


def _joint_matrices(document: Document, accessors: Accessors, world: dict[int, np.ndarray], index: int) -> np.ndarray:
    skin = document.item("skins", index)
    joints = np.stack([world[joint] for joint in skin["joints"]])
    if "inverseBindMatrices" not in skin:
        return joints
    return np.asarray(joints @ accessors.read(skin["inverseBindMatrices"], slice(len(joints))).reshape(-1, 4, 4).mT)
