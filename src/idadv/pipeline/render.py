"""Render a set in parts, leaving out those that an earlier try finished."""

import time
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from idadv.config import Config, load_config
from idadv.data.header import Header
from idadv.data.parts import Part, compress
from idadv.data.rendered import RenderedSet
from idadv.data.writing import assemble
from idadv.errors import IdadvError
from idadv.pipeline.inputs import PathLike, mesh_source, open_meshes, require_choice, require_count, require_seed
from idadv.renderer.backends import choose_backend
from idadv.renderer.frames import Bands
from idadv.renderer.sampling import RENDERER_VERSION
from idadv.renderer.studio import Studio
from idadv.runs.cores import thread_count
from idadv.runs.execution import Advance, Background, map_ahead, run_blocks
from idadv.runs.jobs import Job, claim, differences, name_some
from idadv.runs.options import RunOptions
from idadv.runs.progress import progress, say
from idadv.runs.provenance import versions
from idadv.scenes.collection import MeshSource
from idadv.scenes.distribution import Distribution
from idadv.scenes.pool import LONGEST_RUN, MeshPool

PART_SECONDS = 15
_MOST_COMPRESSORS = 4
_RUNS_A_PART = 4  # of each class, since a mesh whose views are split between parts is loaded for both
_FASTEST_GROWTH = 16  # from one part to the next; each that brings new meshes loads the old ones again
_FIRST_PART, _LARGEST_PART, _LARGEST_PART_BYTES = 4, 1 << 15, 1 << 31


def render_set(
    n: int,
    *,
    preset: str | None = None,
    config: PathLike | None = None,
    meshes: PathLike | None = None,
    classes: Sequence[str] = (),
    up: str | None = None,
    split: str = "train",
    size: int | None = None,
    quality: str | None = None,
    backend: str | None = None,
    seed: int = 0,
    shard: str | None = None,
    ray: str | None = None,
    out: PathLike | None = None,
    workspace: PathLike | None = None,
    force: bool = False,
) -> RenderedSet:
    """Render `n` scenes into one HDF5 file. The same call resumes stopped work, or returns the finished set."""
    settings = load_config(preset, config, flags={"render": {"size": size, "quality": quality}})
    source = mesh_source(meshes, classes, up)
    return render_from(source, settings, n, RunOptions.given(workspace, out, force, shard, ray), split, backend, seed)


def render_from(
    source: MeshSource,
    config: Config,
    n: int,
    where: RunOptions,
    split: str = "train",
    backend: str | None = None,
    seed: int = 0,
) -> RenderedSet:
    require_count("--n", n)
    require_seed(seed)
    checked_split = require_choice("--split", split, ("train", "seen", "unseen"))
    collection = open_meshes(source, config)
    header = Header(
        classes=collection.classes,
        config=config,
        n=n,
        shard=where.shard,
        split=checked_split,
        seed=seed,
        backend=choose_backend(backend, elsewhere=where.elsewhere),
        renderer_version=RENDERER_VERSION,
        source=source,
        fingerprint=collection.fingerprint,
        versions=versions(),
    )
    path = where.output("sets", f"{config.preset}-{split}-{n}", header.identity, ".h5")
    if path.is_dir():
        raise IdadvError(f"{path} is a folder; give --out a file, such as {path / 'set.h5'}.")
    pool = MeshPool(collection)
    with claim(path, header.identity, identity_of_set, force=where.force) as job:
        if job.finished:
            pool.verify((images := RenderedSet(path)).meshes.hashes)
            if unused := differences(images.header.config.model_dump(), config.model_dump()):
                say(f"It remembers its own {name_some(unused)}; give --config to train or search to change that.")
        else:
            files = render_parts(job, header, pool, where.ray, where.force)
            size = sum(file.stat().st_size for file in files)
            assemble(job.result, header, collection.ids, collection.seen, map(Part.load, files), size)
            job.publish()
    return RenderedSet(path)


def identity_of_set(path: Path) -> dict[str, object]:
    return RenderedSet(path).header.identity


class PartRenderer:
    """Images are compressed on a pool of threads, while the next batch is rendered."""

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
        scenes = Distribution.of(header.config).sample(*draws)
        chunks, coverage = [b""] * len(block), np.zeros(len(block), np.float32)

        def store(batch: tuple[np.ndarray, Bands]) -> int:
            rows, bands = batch
            coverage[rows] = bands.coverage
            for row, (top, band) in zip(rows.tolist(), bands, strict=True):
                chunks[row] = compress(band, top, header.config.render.size)
            return len(rows)

        threads = min(thread_count(), _MOST_COMPRESSORS)
        for count in map_ahead(store, studio.bands(meshes, scenes), threads, ahead=threads):
            advance(count)
        columns = scenes.columns | {"labels": collection.labels[meshes], "mesh": meshes, "coverage": coverage}
        shown = {name: self.pool.digests[name] for name in (collection.ids[mesh] for mesh in np.unique(meshes))}
        return Part(chunks, columns, shown, dict(self.pool.refused)), time.monotonic() - began


def render_parts(job: Job, header: Header, pool: MeshPool, ray: str | None, force: bool) -> list[Path]:
    """An image depends on its scene alone, so parts can have any size.

    They are sized by the clock, so that a stop costs little, but take up to four times as long to keep a mesh's views
    together.
    """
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
        in_time = int(len(block) * PART_SECONDS / max(seconds, 1e-3))
        by_views = min(_RUNS_A_PART * LONGEST_RUN * len(header.classes), 4 * in_time)
        size = max(min(max(in_time, by_views), _FASTEST_GROWTH * size, largest), 1)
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
