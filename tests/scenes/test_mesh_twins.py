"""Meshes with the same geometry stay on one side of the split."""

import shutil
import struct

import numpy as np
import pytest
from scenes.mesh_samples import Gltf, write
from support import write_box, write_boxes

from idadv.config import load_config
from idadv.errors import MeshError
from idadv.scenes.collection import MeshCollection, MeshSource, list_collection, open_collection
from idadv.scenes.collection.split import without_leaks
from idadv.scenes.collection.twins import find_twins
from idadv.scenes.shapes import build_shape

SPLIT = load_config("quick").meshes


def opened(root, how=open_collection):
    return how(MeshSource(path=str(root)), SPLIT)


def twins_in(root):
    collection = opened(root, list_collection)
    return [[collection.ids[index] for index in group] for group in find_twins(collection)]


def obj(vertices, faces, digits=6):
    lines = ["v " + " ".join(f"{value:.{digits}f}" for value in vertex) for vertex in vertices]
    return "\n".join(lines + ["f " + " ".join(str(corner + 1) for corner in face) for face in faces]) + "\n"


def test_twins_are_found_whatever_their_format_units_order_or_class(tmp_path):
    chair = build_shape("chair", 0)
    vertices, faces = chair.vertices / np.linalg.norm(np.ptp(chair.vertices, axis=0)), chair.faces
    corners = vertices[faces]
    write(tmp_path / "a/plain.obj", obj(vertices, faces))
    write(tmp_path / "a/rounded.obj", "# a comment\n" + obj(vertices, faces[::-1, ::-1], digits=3))
    write(tmp_path / "a/inches.glb", Gltf(corners.reshape(-1, 3) * 39.37 + 100).glb())
    facets = b"".join(struct.pack("<12fH", 0, 0, 0, *each.ravel(), 0) for each in corners)
    write(tmp_path / "b/soup.stl", bytes(80) + struct.pack("<I", len(faces)) + facets)

    dented = vertices.copy()
    dented[faces[len(faces) // 2, 0]] *= 0.98
    write(tmp_path / "a/dented.obj", obj(dented, faces))
    write(tmp_path / "a/turned.obj", obj(vertices * [-1, 1, -1], faces))
    write(tmp_path / "a/broken.obj", "v 0 0 0\n")
    write(tmp_path / "b/broken.obj", "v 0 0 0\n")
    assert twins_in(tmp_path) == [["a/inches", "a/plain", "a/rounded", "b/soup"]]


def test_a_polygon_may_be_split_either_way_but_not_left_open(tmp_path):
    bent = [(0, 0, 0), (1, 0, 0), (1, 1, 0.1), (0, 1, 0)]
    write(tmp_path / "a/quad.obj", obj(bent, [(0, 1, 2, 3)]))
    write(tmp_path / "a/split.obj", obj(bent, [(0, 1, 3), (1, 2, 3)]))
    write_box(box := tmp_path / "a/box.obj")
    write(tmp_path / "a/open.obj", box.read_text().rpartition("f ")[0])
    assert twins_in(tmp_path) == [["a/quad", "a/split"]]


def test_visual_and_collision_copies_keep_the_unseen_share(tmp_path):
    for number in range(10):
        for kind in ("visual", "collision"):
            write_box(tmp_path / f"crate/{kind}/{number}.obj", (1, 2, 3 + number))
    write_box(tmp_path / "die/0.obj")  # a lone folder would be taken to hold the classes
    by_name, collection = opened(tmp_path, list_collection), opened(tmp_path)
    assert (by_name.seen[:10] != by_name.seen[10:20]).any()
    assert (collection.seen[:10] == collection.seen[10:20]).all()
    assert (~collection.seen).sum() == 4
    assert collection.fingerprint != by_name.fingerprint
    assert "crate/collision/0 = crate/visual/0" in collection.notes[0]


def test_a_collection_without_twins_keeps_the_split_and_fingerprint_of_release_0_2(tmp_path):
    collection = opened(write_boxes(tmp_path))
    assert (collection.fingerprint[:16], collection.notes) == ("ab093c0dd7656458", ())


def test_a_class_of_one_shape_has_no_unseen_mesh_and_says_so(tmp_path):
    for number in range(5):
        write_box(tmp_path / f"cube/{number}.obj", [number + 1] * 3)
    collection = opened(tmp_path)
    assert collection.seen.all()
    assert collection.notes[-1] == "Too few different meshes to keep one unseen: cube."


def test_any_groups_stay_whole_and_every_class_keeps_a_seen_mesh():
    by_name, random = list_collection(MeshSource(), SPLIT.model_copy(update={"per_class": 8})), np.random.default_rng(0)
    for _ in range(100):
        reach = random.integers(1, 20)
        kinds = np.arange(len(by_name)) // reach * 100 + random.integers(0, random.integers(1, 20), len(by_name))
        groups = [np.flatnonzero(kinds == kind).tolist() for kind in np.unique(kinds)]
        seen = without_leaks(by_name, [group for group in groups if len(group) > 1], 0)
        assert all(len(set(seen[group])) == 1 for group in groups)
        assert len(set(by_name.labels[seen])) == len(by_name.classes)


def test_only_files_that_changed_or_failed_are_read_again(tmp_path, monkeypatch):
    write_boxes(tmp_path)
    shutil.copy(tmp_path / "slab/0.obj", tmp_path / "slab/copy.obj")
    load = MeshCollection.load

    def failing(self, index):
        if self.ids[index] == "slab/copy":
            raise MeshError("copy.obj", "too large for the free memory")
        return load(self, index)

    monkeypatch.setattr(MeshCollection, "load", failing)
    assert twins_in(tmp_path) == []
    read = []
    monkeypatch.setattr(MeshCollection, "load", lambda self, index: read.append(self.ids[index]) or load(self, index))
    assert (twins_in(tmp_path), read) == ([["slab/0", "slab/copy"]], ["slab/copy"])
    shutil.copy(tmp_path / "slab/1.obj", tmp_path / "slab/copy.obj")  # as many bytes
    assert twins_in(tmp_path) == [["slab/1", "slab/copy"]]


@pytest.mark.parametrize("content", ["", "v 0 0 0\n"])
def test_a_collection_with_nothing_readable_opens(tmp_path, content):
    for number in range(3):
        write(tmp_path / f"a/{number}.obj", content)
    assert len(opened(tmp_path)) == 3
