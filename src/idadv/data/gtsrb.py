"""The German traffic signs, as torchvision unpacks them."""

import csv
from pathlib import Path

from idadv.config.loading import read_settings
from idadv.data.listing import pictures, subfolders
from idadv.data.photos import PhotoFiles
from idadv.data.splits import NotThere
from idadv.errors import IdadvError

SIZE = 32  # the signs have all sizes from 25 px, and this is the usual choice
CLASSES = tuple(f"{number:05}" for number in range(43))
_TRAINING = ("GTSRB/Training", "GTSRB/Final_Training/Images")
_TEST, _TEST_LABELS = "GTSRB/Final_Test/Images", "GT-final_test.csv"


def find_gtsrb(root: Path) -> Path | None:
    """The folder that holds `GTSRB`, given that folder, the one above it, or `GTSRB` itself."""
    folders = (root, root / "gtsrb", *([root.parent] if root.name == "GTSRB" else []))
    return next((each for each in folders if any((each / part).is_dir() for part in (*_TRAINING, _TEST))), None)


def open_gtsrb(root: Path, size: int | None, split: str | None, resize: int | None) -> PhotoFiles:
    training = next((part for part in _TRAINING if (root / part).is_dir()), None)
    rows: list[tuple[str, int]] = []
    if training and split != "test":
        for name in (name for name in subfolders(root / training) if name in CLASSES):
            rows += [(f"{training}/{name}/{each}", int(name)) for each in pictures(root / training / name)]
    if (root / _TEST).is_dir() and split != "train":
        rows += _test_rows(root / _TEST_LABELS)
    if not rows:
        raise NotThere(f"{root} lacks GTSRB's {split or 'train'} images; fetch them with torchvision.datasets.GTSRB.")
    names, labels = zip(*rows, strict=True)
    return PhotoFiles(root, CLASSES, names, labels, SIZE if size is None else size, resize)


def _test_rows(path: Path) -> list[tuple[str, int]]:
    remedy = "unpack GTSRB_Final_Test_GT.zip there"
    if not path.is_file():
        raise IdadvError(f"{path} is missing, so the test images have no labels; {remedy}.")
    try:
        lines = read_settings(path, f"GTSRB's labels; {remedy}").splitlines()
        delimiter = ";" if ";" in "".join(lines[:1]) else ","
        table = csv.DictReader(lines, delimiter=delimiter, skipinitialspace=True)
        return [(f"{_TEST}/{Path(row['Filename']).name}", CLASSES.index(f"{int(row['ClassId']):05}")) for row in table]
    except (KeyError, ValueError, TypeError, csv.Error):
        raise IdadvError(f"{path} does not give a Filename and a ClassId from 0 to 42 in each row; {remedy}.") from None
