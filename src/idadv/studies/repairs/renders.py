"""Images on disk for the rounds of a repair."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from idadv.data.images import ArrayImages, Images
from idadv.pipeline.voting import scenes_at_once
from idadv.runs.execution import blocks
from idadv.runs.files import atomic, read_json, write_json
from idadv.runs.progress import progress
from idadv.scenes.parameters import Scenes
from idadv.targets.scenes.target import SceneTarget

Shots = tuple[np.ndarray, Scenes]  # meshes, and their cameras and lights

_BYTES_AT_ONCE = 1 << 26


def rendered(target: SceneTarget, shots: Shots, folder: Path, title: str) -> ArrayImages:
    """Stopped work resumes at its last whole block. Scenes go in order of their mesh, so that each is loaded once."""
    meshes, scenes = shots
    path, record, side = folder / "images.npy", folder / "rendered.json", target.config.render.size
    done = read_json(record)["images"] if record.exists() else 0
    if done < len(meshes):
        folder.mkdir(parents=True, exist_ok=True)
        pixels = np.lib.format.open_memmap(path, "r+" if done else "w+", np.uint8, (len(meshes), side, side, 3))
        order = np.argsort(meshes, kind="stable")
        with progress(title, len(meshes), done) as advance:
            for block in blocks(range(done, len(meshes)), scenes_at_once(target.studio)):
                some = order[block.start : block.stop]
                for rows, frames in target.studio.groups(meshes[some], scenes[some]):
                    pixels[some[rows]] = frames.numpy()
                pixels.flush()
                write_json(record, {"images": block.stop})
                advance(len(block))
    return ArrayImages(path, np.arange(len(meshes)), target.pool.collection.labels[meshes], target.classes)


@dataclass(frozen=True)
class Picked:
    """Some rows of several sets of images, which are numbered one after the other. A row may be repeated."""

    sources: Sequence[Images]
    rows: np.ndarray

    @classmethod
    def whole(cls, *sources: Images) -> "Picked":
        return cls(sources, np.arange(sum(map(len, sources))))

    @property
    def classes(self) -> Sequence[str]:
        return self.sources[0].classes

    @cached_property
    def labels(self) -> np.ndarray:
        return np.asarray(np.concatenate([each.labels for each in self.sources])[self.rows])

    def __len__(self) -> int:
        return len(self.rows)

    def read(self, indices: np.ndarray) -> np.ndarray:
        rows, firsts = self.rows[indices], np.cumsum([0, *map(len, self.sources)])
        homes = np.searchsorted(firsts, rows, side="right") - 1
        parts = [self.sources[home].read(rows[homes == home] - firsts[home]) for home in np.unique(homes)]
        if len(parts) == 1:
            return parts[0]
        return np.concatenate(parts)[np.argsort(np.argsort(homes, kind="stable"))]


def in_blocks(images: Images) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Row numbers and their pixels: enough at a time to fill a card, in bounded memory."""
    each = images.read(np.zeros(1, int)).nbytes
    for block in blocks(range(len(images)), max(_BYTES_AT_ONCE // each, 1)):
        rows = np.arange(block.start, block.stop)
        yield rows, images.read(rows)


def write_images(path: Path, images: Images) -> None:
    shape = (len(images), *images.read(np.zeros(1, int)).shape[1:])
    with atomic(path) as temporary, temporary.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "|u1", "fortran_order": False, "shape": shape})
        for _, pixels in in_blocks(images):
            file.write(np.ascontiguousarray(pixels).data)
