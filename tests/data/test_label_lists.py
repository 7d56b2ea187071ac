import shutil
import tarfile

import numpy as np
import pytest
from photo_samples import write_photo
from scipy.io import savemat

from idadv import IdadvError
from idadv.data.sources import comes_split, locate, open_images

A, B, C = WNIDS = ("n01440764", "n01443537", "n02119789")
TRUTH = {f"ILSVRC2012_val_{number:08}": wnid for number, wnid in enumerate((B, C, A, B), 1)}
DEVKIT_ORDER = (C, A, B)
SOLUTION = "ImageId,PredictionString\n" + "".join(
    f"{name},{wnid} 1 2 30 40 {wnid} 5 6 7 8 \n" for name, wnid in reversed(TRUTH.items())
)
ANNOTATIONS = "".join(f"{name}.JPEG\t{wnid}\t0\t0\t63\t63\n" for name, wnid in TRUTH.items())
SIGNS = "Filename;Width;ClassId\n00000.ppm;53;16\n00001.ppm;42;1\n"


def write_imagenet(root, inner=""):
    for name in TRUTH:
        write_photo(root / "val" / inner / f"{name}.JPEG")
    for wnid in WNIDS:
        write_photo(root / "train" / wnid / inner / "0.JPEG")
    write_photo(root / "test" / inner / "ILSVRC2012_test_00000001.JPEG")
    return root


def write_devkit(root):
    (folder := root / "ILSVRC2012_devkit_t12" / "data").mkdir(parents=True)
    fields = [(name, object) for name in ("ILSVRC2012_ID", "WNID", "words", "gloss", "num_children")]
    rows = [(number, wnid, "a", "b", int(number > 3)) for number, wnid in enumerate((*DEVKIT_ORDER, "n00001740"), 1)]
    savemat(folder / "meta.mat", {"synsets": np.array(rows, fields)[:, None]})
    path = folder / "ILSVRC2012_validation_ground_truth.txt"
    path.write_text("".join(f"{DEVKIT_ORDER.index(wnid) + 1}\n" for wnid in TRUTH.values()))
    return path


def write_packed_devkit(root):
    folder = write_devkit(root).parents[1]
    with tarfile.open(root / "ILSVRC2012_devkit_t12.tar.gz", "w:gz") as archive:
        archive.add(folder, folder.name)
    shutil.rmtree(folder)


def write_solution(root):
    (root / "LOC_val_solution.csv").write_text(SOLUTION)


def write_boxes(folder):
    folder.mkdir(parents=True, exist_ok=True)
    for name, wnid in TRUTH.items():
        (folder / f"{name}.xml").write_text(f"<annotation>\n<object><name>{wnid}</name></object></annotation>")


def labelled(path, split="test", **options):
    photos = open_images(path, split=split, **options)
    assert len(set(photos.paths)) == len(photos)
    return {path.stem: photos.classes[label] for path, label in zip(photos.paths, photos.labels, strict=True)}


@pytest.mark.parametrize(
    "write", [write_solution, write_devkit, write_packed_devkit, lambda root: write_boxes(root / "val")]
)
def test_a_flat_val_is_labelled_by_any_of_imagenets_lists(tmp_path, write):
    before = open_images(write_imagenet(tmp_path), split="train").digest
    for path, split in ((tmp_path, "test"), (tmp_path / "val", None)):
        with pytest.raises(IdadvError, match=f"photos in {tmp_path / 'val'} have no class"):
            open_images(path, split=split)
    write(tmp_path)
    assert labelled(tmp_path) == labelled(tmp_path / "val", None) == TRUTH
    assert labelled(tmp_path, classes=[A]) == {"ILSVRC2012_val_00000003": A}
    assert (comes_split(tmp_path), open_images(tmp_path, split="train").digest) == (True, before)
    with pytest.raises(IdadvError, match="test have no class"):
        open_images(tmp_path / "test")


@pytest.mark.parametrize("write", [write_solution, lambda root: write_boxes(root / "ILSVRC/Annotations/CLS-LOC/val")])
def test_kaggles_layout_is_read_from_any_level(tmp_path, write):
    root = write_imagenet(tmp_path / "ILSVRC/Data/CLS-LOC")
    write(tmp_path)
    for given in (root, *root.parents[:3]):
        assert (locate(given), labelled(given)) == (("photos", root), TRUTH)
    assert labelled(root / "val", None) == TRUTH


def test_tiny_imagenet_has_no_videos_and_no_class_called_images(tmp_path):
    root = write_imagenet(tmp_path / "tiny-imagenet-200", "images")
    for given, split in ((root, "test"), (root / "val", None), (root / "test", None)):
        with pytest.raises(IdadvError, match=r"(val|test) have no class"):
            open_images(given, split=split)
    (root / "val" / "val_annotations.txt").write_text(ANNOTATIONS)
    assert labelled(root) == labelled(root / "val", None) == labelled(root / "val/images", None) == TRUTH
    assert (locate(root)[0], locate(root / "train")[0], open_images(root).classes) == ("photos", "photos", WNIDS)
    with pytest.raises(IdadvError, match=f"give --data {root}"):
        locate(tmp_path)


@pytest.mark.parametrize("place", ["val/{}", "val/{}/images", "val/images/{}"])
@pytest.mark.parametrize("carry", [shutil.move, shutil.copy])
def test_a_val_that_a_script_is_sorting_gives_each_photo_once(tmp_path, place, carry):
    (write_imagenet(tmp_path, "images") / "val" / "val_annotations.txt").write_text(ANNOTATIONS)
    for name, wnid in TRUTH.items():
        (folder := tmp_path / place.format(wnid)).mkdir(parents=True, exist_ok=True)
        carry(tmp_path / "val/images" / f"{name}.JPEG", folder)
        assert (labelled(tmp_path), len(open_images(tmp_path, split="test"))) == (TRUTH, 4)


def test_photos_and_list_that_differ_are_never_passed_over(tmp_path, capsys):
    write_solution(write_imagenet(tmp_path))
    (tmp_path / "val/ILSVRC2012_val_00000002.JPEG").rename(tmp_path / "val/other.JPEG")
    with pytest.raises(IdadvError, match=r"no label for 1 of the 4 photos .* other\.JPEG"):
        labelled(tmp_path)
    (tmp_path / "val/other.JPEG").rename(tmp_path / "val/ILSVRC2012_val_00000001.png")
    with pytest.raises(IdadvError, match="keep one of them"):
        labelled(tmp_path)
    (tmp_path / "val/ILSVRC2012_val_00000001.png").unlink()
    assert len(labelled(tmp_path)) == 3
    assert "1 listed but not there (ilsvrc2012_val_00000002)" in capsys.readouterr().err


def test_the_devkits_lines_pair_with_the_numbers_in_the_names(tmp_path):
    path = write_devkit(write_imagenet(tmp_path))
    (tmp_path / "val/ILSVRC2012_val_00000001.JPEG").unlink()
    assert labelled(tmp_path).items() < TRUTH.items()
    for text, cause in (("1\n2\n3\n", "has 3 labels"), ("1\n0\n2\n3\n", "Line 2 "), ("1\n2\n\n4\n3\n", "Line 4 ")):
        path.write_text(text)
        with pytest.raises(IdadvError, match=cause):
            labelled(tmp_path)
    path.with_name("meta.mat").write_text("<html>")
    with pytest.raises(IdadvError, match="does not hold ImageNet's synsets"):
        labelled(tmp_path)
    path.with_name("meta.mat").unlink()
    with pytest.raises(IdadvError, match=r"only meta\.mat explains"):
        labelled(tmp_path)


@pytest.fixture(params=["solution", "annotations", "signs"])
def table(request, tmp_path):
    """A list's path, text, separator and meaning."""
    if request.param == "signs":
        for name in ("00000", "00001"):
            write_photo(tmp_path / f"GTSRB/Final_Test/Images/{name}.ppm")
        return tmp_path / "GT-final_test.csv", SIGNS, ";", {"00000": "00016", "00001": "00001"}
    write_imagenet(tmp_path)
    if request.param == "solution":
        return tmp_path / "LOC_val_solution.csv", SOLUTION, ",", TRUTH
    return tmp_path / "val/val_annotations.txt", ANNOTATIONS, "\t", TRUTH


def test_a_list_is_read_as_people_save_it(tmp_path, table):
    path, text, separator, expected = table
    header, _, body = text.partition("\n")
    for saved in (
        *(text.replace(separator, other) for other in ("\t", ";", ", ", "|")),
        *(text.replace("\n", end) for end in ("\r\n", "\r", "\n   \n", f"{separator * 2}\n{separator}\n")),
        "".join('"' + line.replace(separator, f'"{separator}"') + '"\n' for line in text.splitlines()),
        f"{header.upper()}\n{body}",
        f"\ufeff{text.rstrip()}",
        f"sep={separator}\nÉtiquettes\n\n{text}{text}",
        text + " " * (1 << 21),
    ):
        path.write_bytes(saved.encode())
        assert labelled(tmp_path) == expected, saved[:200]
    path.write_text(text, "utf-16")  # a spreadsheet's "Unicode text"
    assert labelled(tmp_path) == expected


def test_a_bad_list_is_refused_by_its_line(tmp_path, table):
    path, text, separator, _ = table
    first, second, third, *_ = text.splitlines()
    other = second.replace(B, A).replace(C, A).replace(";16", ";17")
    for lines, cause in (
        ([first, second, third.partition(separator)[0]], "Line 3 "),
        ([first, "", second, third.replace("n0", "0").replace(";1", ";43")], "Line 4 "),
        ([first, second, f"{third}é"], "Line 3 .* not in the encoding UTF-8"),
        ([first, second, other], "Lines 2 and 3 "),
        (["Name;Width", "0;0"], "Line 1 "),
    ):
        path.write_bytes("\r\n".join(lines).encode("cp1252"))
        with pytest.raises(IdadvError, match=cause):
            labelled(tmp_path)


def test_a_devkit_beside_other_data_is_left_alone(tmp_path):
    (tmp_path / "ILSVRC2012_validation_ground_truth.txt").write_text("1\n")
    for name in ("cat/0", "dog/1", "cover"):
        write_photo(tmp_path / "pets" / f"{name}.png")
    assert open_images(tmp_path / "pets").names == ["cat/0.png", "dog/1.png"]
