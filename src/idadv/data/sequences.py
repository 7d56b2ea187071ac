"""Videos stored as frames, in `<class>/<sequence>/` folders."""

from pathlib import Path

from idadv.data.listing import holds_pictures, pictures, subfolders
from idadv.data.photos import PhotoFiles, class_folders, split_folders


def holds_sequences(root: Path) -> bool:
    parts = split_folders(root)
    classes = class_folders(root, parts)
    folders = [
        root / part / name for part in parts.values() or [""] for name in classes if (root / part / name).is_dir()
    ]
    return not any(holds_pictures(folder) or subfolders(folder) == ["images"] for folder in folders)


def open_frames(root: Path, size: int, split: str | None, resize: int | None) -> PhotoFiles:
    classes = class_folders(root, {})
    rows = []
    for label, name in enumerate(classes):
        for sequence in subfolders(root / name):
            folder = (
                f"{name}/{sequence}/images" if (root / name / sequence / "images").is_dir() else f"{name}/{sequence}"
            )
            frames = enumerate(pictures(root / folder))
            rows += [(f"{folder}/{each}", label) for i, each in frames if split in (None, ("train", "test")[i % 2])]
    names, labels = zip(*rows, strict=True)
    return PhotoFiles(root, classes, names, labels, size, resize)
