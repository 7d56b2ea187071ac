import numpy as np
import pytest
from support import write_box, write_boxes

from idadv.config import load_config
from idadv.errors import IdadvError
from idadv.scenes import pool as pool_module
from idadv.scenes.collection import MeshSource, open_collection
from idadv.scenes.pool import MeshPool


def pool_of(root):
    return MeshPool(open_collection(MeshSource(path=str(root)), load_config().meshes))


def test_splits_keep_to_their_meshes_and_share_views_evenly(tmp_path):
    pool = pool_of(write_boxes(tmp_path))
    train = pool.draw(0, "train", 0, 2 * 4 * (1 + 2 + 4 + 8 + 16 + 32 + 32))
    assert np.bincount(train, minlength=10).tolist() == [95 * seen for seen in pool.collection.seen]
    assert pool.collection.labels[train[:4]].tolist() == [0, 1, 0, 1]
    assert pool.collection.seen[pool.draw(0, "seen starts", 0, 50)].all()
    assert not pool.collection.seen[pool.draw(0, "unseen starts", 0, 50)].any()
    np.testing.assert_array_equal(pool_of(tmp_path).draw(0, "train", 301, 340), train[301:340])


def test_only_the_meshes_that_scenes_need_are_loaded(tmp_path):
    for number in range(300):
        write_box(tmp_path / "ab"[number % 2] / f"{number}.obj", (1, 1, number + 1))
    pool = pool_of(tmp_path)
    pool.draw(0, "train", 0, 6)
    assert len(pool.digests) == 6


def test_meshes_in_memory_are_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(pool_module, "MAX_FACES_HELD", 3500)
    pool = pool_of(write_boxes(tmp_path))
    pool.draw(0, "train", 0, 100)
    assert sum(map(pool.holds, range(10))) == 3


def test_an_unreadable_mesh_gives_its_turn_to_its_class_whatever_the_order(tmp_path):
    healthy = pool_of(write_boxes(tmp_path))
    broken = int(np.flatnonzero(healthy.collection.seen)[0])
    (tmp_path / f"{healthy.collection.ids[broken]}.obj").write_text("v 0 0 0\n")
    pool = pool_of(tmp_path)
    meshes = pool.draw(0, "train", 0, 200)
    assert broken not in meshes
    assert list(pool.refused) == [pool.collection.ids[broken]]
    assert pool.collection.labels[meshes].tolist() == [0, 1] * 100
    np.testing.assert_array_equal(pool_of(tmp_path).draw(0, "train", 77, 200), meshes[77:])


def test_a_class_with_no_readable_mesh_is_an_error(tmp_path):
    for path in (write_boxes(tmp_path) / "slab").iterdir():
        path.write_text("v 0 0 0\n")
    with pytest.raises(IdadvError, match="'slab' has no readable mesh"):
        pool_of(tmp_path).draw(0, "train", 0, 2)


def test_no_class_comes_first_in_every_block_of_starts(tmp_path):
    for name in "abcdefghij":
        write_box(tmp_path / name / "0.obj")
    pool = pool_of(tmp_path)
    firsts = np.concatenate([pool.draw(0, "seen starts", block * 10_000, block * 10_000 + 3) for block in range(200)])
    assert np.bincount(pool.collection.labels[firsts], minlength=10).min() > 40
