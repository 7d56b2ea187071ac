"""Meshes in classes, split into seen and unseen: the user's folder, a ShapeNet download, or the built-in shapes."""

from idadv.scenes.collection.files import MeshFile
from idadv.scenes.collection.folders import list_mesh_files
from idadv.scenes.collection.meshes import MeshCollection, MeshSource
from idadv.scenes.collection.opening import list_collection, open_collection

__all__ = ["MeshCollection", "MeshFile", "MeshSource", "list_collection", "list_mesh_files", "open_collection"]
