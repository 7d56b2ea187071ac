"""Render a set."""

from collections.abc import Sequence
from pathlib import Path

from idadv.config import Config, load_config
from idadv.data.header import Header
from idadv.data.parts import Part
from idadv.data.rendered import RenderedSet
from idadv.data.writing import assemble
from idadv.errors import IdadvError
from idadv.pipeline.inputs import PathLike, mesh_source, open_meshes, require_choice, require_count, require_seed
from idadv.pipeline.render_parts import render_parts
from idadv.renderer.backends import choose_backend
from idadv.renderer.sampling import RENDERER_VERSION
from idadv.runs.jobs import claim, differences, name_some
from idadv.runs.progress import say
from idadv.runs.provenance import versions
from idadv.runs.shards import Shard
from idadv.runs.workspace import Workspace
from idadv.scenes.collection import MeshSource
from idadv.scenes.pool import MeshPool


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
    place = Workspace.at(workspace)
    return render_from(source, settings, n, place, split, backend, seed, shard, ray, out, force)


def render_from(
    source: MeshSource,
    config: Config,
    n: int,
    workspace: Workspace,
    split: str = "train",
    backend: str | None = None,
    seed: int = 0,
    shard: str | None = None,
    ray: str | None = None,
    out: PathLike | None = None,
    force: bool = False,
) -> RenderedSet:
    require_count("--n", n)
    require_seed(seed)
    checked_split = require_choice("--split", split, ("train", "seen", "unseen"))
    collection = open_meshes(source, config)
    header = Header(
        classes=collection.classes,
        config=config,
        n=n,
        shard=Shard.parse(shard),
        split=checked_split,
        seed=seed,
        backend=choose_backend(backend, elsewhere=ray not in (None, "local")),
        renderer_version=RENDERER_VERSION,
        source=source,
        fingerprint=collection.fingerprint,
        versions=versions(),
    )
    path = workspace.output(out, "sets", f"{config.preset}-{split}-{n}{header.shard.tag}", header.identity, ".h5")
    if path.is_dir():
        raise IdadvError(f"{path} is a folder; give --out a file, such as {path / 'set.h5'}.")
    pool = MeshPool(collection)
    with claim(path, header.identity, identity_of_set, force=force) as job:
        if job.finished:
            pool.verify((images := RenderedSet(path)).meshes.hashes)
            if unused := differences(images.header.config.model_dump(), config.model_dump()):
                say(f"It remembers its own {name_some(unused)}; give --config to train or search to change that.")
        else:
            files = render_parts(job, header, pool, ray, force)
            size = sum(file.stat().st_size for file in files)
            assemble(job.result, header, collection.ids, collection.seen, map(Part.load, files), size)
            job.publish()
    return RenderedSet(path)


def identity_of_set(path: Path) -> dict[str, object]:
    return RenderedSet(path).header.identity
