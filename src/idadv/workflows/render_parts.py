"""Render a set's scenes into parts, leaving out those that an earlier try finished."""

import time
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import numpy as np

from idadv.data.header import Header
from idadv.data.parts import Part, compress
from idadv.errors import IdadvError
from idadv.renderer.studio import Studio
from idadv.runs.execution import Advance, Background, run_blocks
from idadv.runs.jobs import Job
from idadv.runs.progress import progress, say
from idadv.scenes.distribution import Distribution
from idadv.scenes.pool import MeshPool

PART_SECONDS = 15
_FIRST_PART, _LARGEST_PART, _LARGEST_PART_BYTES = 4, 1 << 15, 1 << 31


class PartRenderer:
    """Compression runs in a thread of its own, while the next mesh is rendered."""

    def __init__(self, header: Header, pool: MeshPool) -> None:
        self.header, self.pool = header, pool

    @cached_property
    def studio(self) -> Studio:
        return Studio(self.pool, self.header.config.render, self.header.backend)

    def __call__(self, block: range, advance: Advance) -> tuple[Part, float]:
        """The part, and the seconds that it took."""
        header, collection, studio, began = self.header, self.pool.collection, self.studio, time.monotonic()
        draws = header.seed, header.split, block.start, block.stop
        meshes = self.pool.draw(*draws)
        scenes = Distribution(header.config.camera, header.config.lights).sample(*draws)
        chunks, coverage = [b""] * len(block), np.zeros(len(block), np.float32)

        def store(rows: np.ndarray, images: np.ndarray) -> None:
            for row, image in zip(rows, images, strict=True):
                chunks[row] = compress(image)

        with Background() as background:
            for rows, frames in studio.groups(meshes, scenes):
                background.run(store, rows, frames.numpy())
                coverage[rows] = frames.coverage
                advance(len(rows))
        columns = vars(scenes) | {"labels": collection.labels[meshes], "mesh": meshes, "coverage": coverage}
        shown = {name: self.pool.digests[name] for name in (collection.ids[mesh] for mesh in np.unique(meshes))}
        return Part(chunks, columns, shown, dict(self.pool.refused)), time.monotonic() - began


def render_parts(job: Job, header: Header, pool: MeshPool, ray: str | None, force: bool) -> list[Path]:
    """An image depends on its scene alone, so parts can be sized by the clock: a stop then costs little."""
    done = _finished_parts(job, pool, force)
    scenes, size = header.scenes, _FIRST_PART
    largest = max(min(_LARGEST_PART, _LARGEST_PART_BYTES // (3 * header.config.render.size**2)), 1)
    resumed = sum(map(len, done))
    if resumed:
        say(f"Resuming with {resumed:,} of {len(scenes):,} images rendered.")

    def gaps(filled: list[range]) -> Iterator[range]:
        first = scenes.start
        for part in [*filled, range(scenes.stop, scenes.stop)]:
            while first < part.start:
                block = range(first, min(first + size, part.start))
                first = block.stop
                yield block
            first = part.stop

    def keep(block: range, result: tuple[Part, float]) -> None:
        nonlocal size
        part, seconds = result
        size = max(min(int(len(block) * PART_SECONDS / max(seconds, 1e-3)), 4 * size, largest), 1)
        background.run(part.save, _part_path(job, block))
        done.append(block)

    with Background() as background, progress("Rendering", len(scenes), resumed) as advance:
        run_blocks(PartRenderer(header, pool), gaps(list(done)), keep, advance, ray)
    return [_part_path(job, block) for block in sorted(done, key=lambda block: block.start)]


def _part_path(job: Job, block: range) -> Path:
    return job.scratch / f"{block.start:012}-{block.stop:012}.npz"


def _finished_parts(job: Job, pool: MeshPool, force: bool) -> list[range]:
    done = []
    for path in sorted(job.scratch.glob("*-*.npz")):
        try:
            part = Part.load(path, images=False)
            pool.verify(part.digests, part.refused)
            done.append(range(*map(int, path.stem.split("-"))))
        except IdadvError:
            if not force:
                raise
            path.unlink()
    return done
