import json
import os
import pickle
import shutil

import h5py
import numpy as np
import pytest
import torch
from support import CLASSES, assert_same_arrays, write_box, write_boxes
from torch.utils.data import DataLoader

import idadv
from idadv.renderer.studio import Studio
from idadv.scenes.collection import open_collection
from idadv.scenes.parameters import Scenes
from idadv.scenes.pool import MeshPool


def test_plain_h5py_reads_the_documented_layout(tiny_set):
    with h5py.File(tiny_set.path, locking=False) as file:
        shapes = {name: (file[name].shape[1:], file[name].dtype) for name in ("images", "camera", "lights")}
        assert shapes == {"images": ((32, 32, 3), "u1"), "camera": ((10,), "f4"), "lights": ((4, 11), "f4")}
        assert (file["images"].chunks, file["images"].compression) == ((1, 32, 32, 3), "gzip")
        assert (file.attrs["format_version"], tuple(file.attrs["classes"])) == (1, CLASSES)
        assert json.loads(file.attrs["config"])["render"]["size"] == 32
        assert np.bincount(file["labels"][:]).tolist() == [300, 300, 300]
        shown = file["mesh_ids"].asstr()[:][file["mesh"][:]]
        assert [name.split("/")[0] for name in shown] == [CLASSES[label] for label in file["labels"]]
        assert 0 < file["coverage"][:].min() < file["coverage"][:].max() < 0.6
        np.testing.assert_array_equal(tiny_set.read(np.array([7, 899, 7])), file["images"][:][[7, 899, 7]])


def test_stored_parameters_render_to_the_stored_images(tiny_set):
    header, rows = tiny_set.header, np.arange(3, 900, 41)
    studio = Studio(
        MeshPool(open_collection(header.source, header.config.meshes)), header.config.render, header.backend
    )
    scenes = Scenes(*(tiny_set.column(name)[rows] for name in ("camera", "lights", "light_count")))
    np.testing.assert_array_equal(studio.render(tiny_set.column("mesh")[rows], scenes).numpy(), tiny_set.read(rows))


def test_a_smaller_set_is_the_beginning_of_a_larger(tiny_set, tiny, tmp_path):
    small = idadv.render_set(50, config=tiny, classes=CLASSES, out=tmp_path / "small.h5")
    np.testing.assert_array_equal(small.read(np.arange(50)), tiny_set.read(np.arange(50)))


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("context", ["spawn", "fork"] if hasattr(os, "fork") else ["spawn"])
def test_dataloader_workers_read_what_the_main_process_reads(tiny_set, context):
    alone = list(DataLoader(tiny_set, 100))  # the file is open now
    workers = list(DataLoader(tiny_set, 100, num_workers=2, multiprocessing_context=context))
    assert len(workers) == 9
    for batch, expected in zip(workers, alone, strict=True):
        assert all(map(torch.equal, batch, expected))
    assert pickle.loads(pickle.dumps(tiny_set))[-1][1] == tiny_set.labels[-1]


def test_a_truncated_foreign_or_newer_file_is_never_a_set(tiny_set, tmp_path):
    whole = tiny_set.path.read_bytes()
    (tmp_path / "cut.h5").write_bytes(whole[:-100])
    (tmp_path / "page.h5").write_text("<html>")
    (tmp_path / "empty.h5").touch()
    with h5py.File(tmp_path / "other.h5", "w") as file:
        file["images"] = np.zeros((2, 8, 8, 3), np.uint8)
    for name in ("newer.h5", "linked.h5"):
        shutil.copy(tiny_set.path, tmp_path / name)
    with h5py.File(tmp_path / "newer.h5", "r+") as file:
        file.attrs["format_version"] = 2
    with h5py.File(tmp_path / "linked.h5", "r+") as file:
        del file["labels"]
        file["labels"] = h5py.ExternalLink(tiny_set.path, "labels")
    causes = {"cut": "truncated", "newer": "upgrade", "absent": "no set at"}
    for name in ("cut", "page", "empty", "other", "newer", "linked", "absent"):
        with pytest.raises(idadv.IdadvError, match=causes.get(name, "not a finished idadv set")):
            idadv.RenderedSet(tmp_path / f"{name}.h5")


def test_a_damaged_image_is_refused(tiny_set, tmp_path):
    with h5py.File(tiny_set.path, locking=False) as file:
        chunk = file["images"].id.get_chunk_info(5)
    content = bytearray(tiny_set.path.read_bytes())
    content[chunk.byte_offset + chunk.size // 2] ^= 1
    (tmp_path / "bad.h5").write_bytes(content)
    with pytest.raises(idadv.IdadvError, match=r"Image 5 .* damaged"):
        idadv.RenderedSet(tmp_path / "bad.h5").read(np.arange(9))


def test_unreadable_meshes_are_listed_and_recorded(cli, tiny, tmp_path):
    root = write_boxes(tmp_path / "meshes")
    for number in (0, 1):
        (root / "slab" / f"{number}.obj").write_text("v 0 0 0\nv 1 1 1\n")
    done = cli("render", "--n", 40, "--config", tiny, "--meshes", root, "--out", tmp_path / "set.h5", "--json")
    images = idadv.RenderedSet(done.json["path"])
    seen_and_broken = {name for name, seen in zip(images.meshes.ids, images.meshes.seen, strict=True) if seen} & {
        "slab/0",
        "slab/1",
    }
    assert set(images.meshes.refused) == {each["path"] for each in done.json["refused"]} == seen_and_broken != set()
    assert "Leaving out" in done.err


def test_finished_work_is_reused_kept_or_replaced_only_by_force(tiny, tmp_path):
    root, out = write_boxes(tmp_path / "meshes"), tmp_path / "set.h5"
    options = {"config": tiny, "meshes": root, "out": out}
    first = idadv.render_set(20, **options)
    shutil.copy(out, tmp_path / "copy.h5")
    assert idadv.render_set(20, **options).path.stat().st_ino == first.path.stat().st_ino
    with pytest.raises(idadv.IdadvError, match=r"another render\.size, seed; .*--force"):
        idadv.render_set(20, seed=1, size=16, **options)
    write_box(root / f"{next(iter(first.meshes.hashes))}.obj", (2, 3, 4))  # as many bytes as before
    with pytest.raises(idadv.IdadvError, match="has changed"):
        idadv.render_set(20, **options)
    assert_same_arrays(out, tmp_path / "copy.h5")
    assert idadv.render_set(20, seed=1, force=True, **options).header.seed == 1


def test_reading_needs_no_file_lock(tiny_set, tmp_path):
    fcntl = pytest.importorskip("fcntl")
    with shutil.copy(tiny_set.path, tmp_path / "set.h5").open("r+b") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        assert len(idadv.RenderedSet(tmp_path / "set.h5")) == 900


@pytest.mark.parametrize("options", [{}, {"locking": False}])
def test_plain_h5py_and_idadv_may_hold_one_set_open_together(tiny_set, tmp_path, options):
    path = shutil.copy(tiny_set.path, tmp_path / "set.h5")
    first = idadv.RenderedSet(path)
    with h5py.File(path, **options) as file:
        for images in (first, idadv.RenderedSet(path)):
            np.testing.assert_array_equal(images.column("camera"), file["camera"])
        assert file["labels"][1] == 1, "it is still open"


@pytest.mark.parametrize("lacking", [(), ("posix_fadvise",), ("posix_fadvise", "pread")])
def test_indices_count_as_numpys_do_on_any_system(tiny_set, monkeypatch, lacking):
    with h5py.File(tiny_set.path) as file:
        stored = file["images"][:]
    for name in lacking:
        monkeypatch.delattr(os, name, raising=False)
    for indices in ([-1], [5, -2, 5], []):
        np.testing.assert_array_equal(tiny_set.read(np.array(indices, int)), stored[indices])
    with pytest.raises(IndexError):
        tiny_set.read(np.array([900]))


def test_an_open_set_outlives_its_files_replacement(tiny_set, tmp_path):
    images = idadv.RenderedSet(shutil.copy(tiny_set.path, tmp_path / "set.h5"))
    images.path.unlink()
    images.path.write_text("another")
    np.testing.assert_array_equal(images[7][0], tiny_set[7][0])
    assert images.digest == tiny_set.digest
