import gzip
import pickle
from pathlib import Path

import numpy as np
import pytest
from photo_samples import BLUE, RED, write_annotations, write_photo, write_video
from support import DATA, needs_real_data

from idadv import IdadvError
from idadv.data.sources import comes_split, locate, open_images


def python2_batch(pixels, labels):
    """Byte for byte as Python 2 pickled the real ones, whose strings are bytes."""
    rows = b"K" + bytes([len(pixels)])
    return (
        b"\x80\x02}(U\x04datacnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R(K\x01"
        + rows
        + b"M\x00\x0c\x86cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R(K\x03U\x01|NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb"
        + b"\x89T"
        + pixels.size.to_bytes(4, "little")
        + pixels.tobytes()
        + b"tbU\x06labels]("
        + b"".join(b"K" + bytes([label]) for label in labels)
        + b"eu."
    )


@pytest.fixture
def cifar(tmp_path):
    folder = tmp_path / "cifar-10-batches-py"
    folder.mkdir()
    for number, name in enumerate([*(f"data_batch_{i}" for i in range(1, 6)), "test_batch"]):
        pixels = np.random.default_rng(number).integers(256, size=(2, 3072), dtype=np.uint8)
        (folder / name).write_bytes(python2_batch(pixels, [number, 9]))
    return folder


def test_cifar_is_read_as_torchvision_reads_it(cifar, monkeypatch):
    from torchvision.datasets import CIFAR10

    monkeypatch.setattr(CIFAR10, "_check_integrity", lambda self: True)
    monkeypatch.setattr(CIFAR10, "_load_meta", lambda self: None)
    for split in ("train", "test"):
        ours, theirs = open_images(cifar.parent, split=split), CIFAR10(cifar.parent, train=split == "train")
        np.testing.assert_array_equal(ours.read(np.arange(len(ours))), theirs.data)
        assert ours.labels.tolist() == theirs.targets
    assert open_images(cifar, 16).read(np.array([11])).shape == (1, 16, 16, 3)
    assert len({open_images(cifar, size, split=split).digest for size in (16, 32) for split in ("test", None)}) == 4


@pytest.mark.parametrize("protocol", [4, 5])
def test_a_cifar_batch_saved_again_by_python_3_is_the_same(cifar, protocol):
    before = open_images(cifar, split="test").digest
    batch = pickle.loads((cifar / "test_batch").read_bytes(), encoding="latin1")
    (cifar / "test_batch").write_bytes(pickle.dumps(batch, protocol))
    assert open_images(cifar, split="test").digest == before


def test_a_cifar_batch_runs_no_code(cifar, tmp_path):
    class Touches:
        def __reduce__(self):
            return Path.touch, (tmp_path / "touched",)

    whole = (cifar / "test_batch").read_bytes()
    for content, cause in ((pickle.dumps({"data": Touches()}), "asks to run"), (whole[:99], "not a CIFAR-10 batch")):
        (cifar / "test_batch").write_bytes(content)
        with pytest.raises(IdadvError, match=cause):
            open_images(cifar)
    assert not (tmp_path / "touched").exists()


def test_gtsrb_is_read_as_torchvision_reads_it(tmp_path):
    from torchvision.datasets import GTSRB

    base = tmp_path / "gtsrb"
    for label in range(3):
        write_photo(base / "GTSRB/Training" / f"{label:05}" / "00000_00000.ppm")
        write_photo(base / "GTSRB/Final_Test/Images" / f"{label:05}.ppm", BLUE)
    (base / "GT-final_test.csv").write_text("Filename;Width;ClassId\n00002.ppm;20;42\n00000.ppm;20;7\n")
    for split in ("train", "test"):
        for given in (tmp_path, base, base / "GTSRB"):
            ours = open_images(given, split=split)
            assert list(zip(map(str, ours.paths), ours.labels, strict=True)) == GTSRB(tmp_path, split)._samples
    assert (len(ours.classes), ours.size, comes_split(tmp_path)) == (43, 32, True)


@pytest.mark.parametrize("version", [1, 2])
def test_co3d_is_ordered_by_its_annotations_without_black_frames(tmp_path, version):
    write_video(tmp_path / "car" / "1_2_3", "rbkrb")
    write_video(tmp_path / "car" / "1_2_3", "bbbbb", "masks/frame{:06}.png")
    files = {number: f"frame{file:06}.png" for number, file in {20: 0, 3: 1, 4: 2, 0: 3, 9: 77}.items()}
    write_annotations(tmp_path / "car", {"1_2_3": files, "not_downloaded": files}, version)
    frames = open_images(tmp_path, 8)
    (video,) = frames.source.videos
    assert ([path.name[-5] for path in frames.paths], video.numbers.tolist()) == (["3", "1", "0"], [0, 3, 20])
    np.testing.assert_array_equal(frames.read(np.arange(3))[:, 0, 0], [RED, BLUE, RED])
    assert frames.source.left_out == {"blank": 1, "missing": 1, "unannotated": 1}
    assert frames.source.layout == f"Co3D v{version}"


@pytest.mark.parametrize(
    "content", [b"<html>", gzip.compress(b"[]", mtime=0)[:-6], gzip.compress(b'[{"frame": 1}]', mtime=0)]
)
def test_damaged_annotations_are_refused(tmp_path, content):
    write_video(tmp_path / "car" / "1", "rr")
    (tmp_path / "car" / "frame_annotations.jgz").write_bytes(content)
    with pytest.raises(IdadvError, match=r"frame_annotations\.jgz does not hold"):
        open_images(tmp_path)


def test_any_folders_of_frames_are_split_evenly_through_each_video(tmp_path):
    write_video(tmp_path / "a" / "one", "r" * 11, "shot {}0.PNG")
    write_video(tmp_path / "b" / "two", " bb  bb")
    write_photo(tmp_path / "a" / "preview.jpg")
    train, test = (open_images(tmp_path, split=split).source.videos for split in ("train", "test"))
    assert [video.numbers.tolist() for video in train] == [[0, 3, 6, 9], [1, 6]]
    assert [video.numbers.tolist() for video in test] == [[1, 2, 4, 5, 7, 8, 10], [2, 5]]
    assert test[0].files[-1] == "a/one/shot 100.PNG"
    assert open_images(tmp_path, classes=["B"]).classes == ("b",)


def test_videos_in_train_and_test_folders_keep_that_split(tmp_path):
    write_video(tmp_path / "train" / "a" / "one", "rrr")
    write_video(tmp_path / "test" / "a" / "two", "rr")
    assert [len(open_images(tmp_path, split=split)) for split in ("train", "test", None)] == [3, 2, 5]


@pytest.mark.parametrize("part", ["", "train/"])
@pytest.mark.parametrize(("usual", "odd"), [("one/1.png", "1.png"), ("1.png", "one/1.png")])
def test_a_mix_of_videos_and_photos_is_refused_by_the_odd_folder(tmp_path, part, usual, odd):
    for name, file in (("a", usual), ("b", odd), ("c", usual)):
        write_photo(tmp_path / f"{part}{name}" / file)
    with pytest.raises(IdadvError, match=f"^{tmp_path}/{part}b holds"):
        locate(tmp_path)


def test_a_class_that_is_empty_in_one_split_is_no_mix(tmp_path):
    for folder in ("train/a", "train/b", "test/a"):
        write_video(tmp_path / folder / "one", "rr")
    (tmp_path / "test" / "b").mkdir()
    assert locate(tmp_path)[0] == "sequences"


@pytest.mark.parametrize(
    ("given", "options", "expected"),
    [
        ("videos/car", {}, "one class of videos; give --data .*videos --classes car"),
        ("videos/car/1", {}, "one video"),
        ("videos/car/1/images", {}, "have no class"),
        ("videos", {"classes": ["cars"]}, "nearest is 'car'"),
        ("videos", {"split": "train", "train_share": 0}, "--train-share is 0"),
        ("videos", {"size": 0}, "--size is 0"),
        ("black", {}, "2 black"),
        ("empty", {}, "no photos"),
        ("nowhere", {}, "no set or folder"),
        ("car.zip", {}, "unpack"),
    ],
)
def test_the_wrong_folder_is_refused_with_the_remedy(tmp_path, given, options, expected):
    write_video(tmp_path / "videos" / "car" / "1", "rr")
    write_video(tmp_path / "black" / "car" / "1", "kk")
    (tmp_path / "empty").mkdir()
    with pytest.raises(IdadvError, match=expected):
        open_images(tmp_path / given, **options)


@needs_real_data
def test_the_real_folders():
    photos, apple = open_images(DATA / "photos"), open_images(DATA / "multiview" / "co3d")
    assert (len(photos), len(photos.classes), photos.size) == (300, 300, 224)
    assert apple.source.videos[0].numbers[[0, 1, -1]].tolist() == [7, 12, 200]
