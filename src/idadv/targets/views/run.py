"""Search views synthesised from photographs for a model's failures."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import cast

from idadv.config import Config, load_config
from idadv.config.schema import SearchSettings
from idadv.data.depth_maps import KINDS, maps_digest
from idadv.data.photos import PhotoFiles
from idadv.data.sources import locate
from idadv.errors import IdadvError
from idadv.models.checkpoint import Checkpoint
from idadv.pipeline.inputs import PathLike, require_choice, require_count, require_seed
from idadv.pipeline.model_choice import latest_photo_model, named_or_chosen
from idadv.pipeline.model_loader import find_checkpoint
from idadv.pipeline.photo_data import photos_to_test_on
from idadv.pipeline.photo_subject import open_photo_subject
from idadv.runs.jobs import differences, name_some
from idadv.runs.progress import say
from idadv.runs.shards import Shard
from idadv.runs.workspace import Workspace
from idadv.search.engine import Plan
from idadv.search.results import Run
from idadv.search.strategies import check_strategy
from idadv.targets.job import run_search
from idadv.targets.views.deal import deal_photos
from idadv.targets.views.depth import DEFAULT_DEPTH, Maps, open_depth
from idadv.targets.views.inputs import DEFAULT_REACH, check_maps, parse_reach, require_planes
from idadv.targets.views.job import ViewSearch
from idadv.targets.views.multiplane import SYNTHESIS_VERSION, Synthesis
from idadv.targets.views.space import reaches
from idadv.targets.views.target import ViewTarget

CAVEAT = "the views are synthesised from single photos, and no model was trained on such views"

_SETTINGS_USED = ("search.starts", "search.block", "search.offspring", "search.generations")


def search_views(
    data: PathLike,
    model: Checkpoint | PathLike | None = None,
    *,
    arch: str | None = None,
    starts: int | None = None,
    strategy: str = "cma",
    depth: PathLike = DEFAULT_DEPTH,
    depth_kind: str | None = None,
    reach: float | Sequence[float] | str = DEFAULT_REACH,
    grid: bool = False,
    planes: int = Synthesis.planes,
    size: int | None = None,
    classes: Sequence[str] = (),
    class_map: PathLike | None = None,
    preset: str | None = None,
    config: PathLike | None = None,
    seed: int = 0,
    shard: str | None = None,
    ray: str | None = None,
    out: PathLike | None = None,
    workspace: PathLike | None = None,
    force: bool = False,
) -> Run:
    """From up to `starts` correctly classified photos, search the camera's offset for a view that is misclassified.

    `depth` is a monocular model, a folder of maps that hold `depth_kind`, or the stand-in "ramp" or "flat". `reach` is
    the largest offset, for all axes or for each, as a share of the nearest depth. With `grid`, each photo is searched
    at 27 levels of it. Photos are the held-out ones, if the data or the model's training has any.

    The same call resumes stopped work, or returns the finished run.
    """
    check_strategy(strategy)
    require_count("--starts", starts)
    require_seed(seed)
    ends, synthesis = parse_reach(reach), Synthesis(require_planes(planes))
    part, place, root = Shard.parse(shard), Workspace.at(workspace), _folder_of_photos(data)
    source = open_depth(depth, None if depth_kind is None else require_choice("--depth-kind", depth_kind, KINDS))
    if model is None and shard is not None:
        raise IdadvError("A shard never guesses a model; name it with --model.")
    command = ("views", root, arch, starts, strategy, depth, ends, grid, planes, size, config, seed, out)
    with named_or_chosen(model, place, command, lambda: _latest_model(place, arch, root)) as model:
        checkpoint = find_checkpoint(model)
        settings = _settings(preset, config, checkpoint.config if checkpoint else None)
        photos = cast(PhotoFiles, photos_to_test_on(root, checkpoint, size, classes).images)
        if isinstance(source, Maps):
            source = replace(source, digest=maps_digest(source.folder, photos.path, photos.names))
        depth_record = source.record()
        loader, _ = open_photo_subject(model, arch, class_map, photos)
        say(f"This is not an in-distribution search: {CAVEAT}.")
        say(f"Depth is {depth_record['description']}.")

        levels = len(reaches(ends, grid))
        plan = Plan(strategy, settings.offspring, settings.generations, levels if grid else settings.block, seed)
        deal, chosen = deal_photos(loader(), photos, loader.folder_labels, starts or settings.starts, plan, levels)
        if isinstance(source, Maps):
            check_maps(source, photos, chosen)
        target = ViewTarget(photos.path, photos.size, deal, source, loader, ends, grid, synthesis)
        inputs = {
            "space": "view",
            "model": loader.record()["digest"],
            "architecture's code": loader.code_digest,
            "folder labels": loader.labels_digest,
            "photos": photos.digest,
            "size": photos.size,
            "depth": {name: depth_record[name] for name in ("source", "kind", "digest")},
            "reach": list(ends),
            "grid": grid,
            "planes": planes,
            "synthesis_version": SYNTHESIS_VERSION,
        }
        provenance = {
            "target": "views",
            "classes": list(loader.classes),
            "model": loader.record(),
            "data": str(photos.path),
            "deal": asdict(deal),
            "depth": depth_record,
            "repeats": levels,
        }
        title = checkpoint.architecture if checkpoint else loader.name
        stood_in = f"; depth is {depth_record['description']}" if depth_record["source"] == "stand-in" else ""
        space = "view grid" if grid else "view"
        labels = {"model": title, "in_distribution": False, "caveat": CAVEAT + stood_in}
        labels |= {"space": space, "strategy": strategy}
        search = ViewSearch(target, plan, len(chosen) * levels, part, inputs, provenance, labels)
        path = place.output(out, "searches", f"{title}-{space.replace(' ', '-')}{part.tag}", search.identity)
        return run_search(search, path, ray, force)


def _settings(preset: str | None, file: PathLike | None, base: Config | None) -> SearchSettings:
    config = load_config(preset, file, base=base)
    changed = differences(config.model_dump(), load_config(config.preset, base=base).model_dump())
    if unused := [name for name in changed if name not in _SETTINGS_USED]:
        say(f"Views have no use for {name_some(unused)} in {file}; --reach sets their range, which scales their steps.")
    return config.search


def _folder_of_photos(data: PathLike) -> Path:
    kind, root = locate(data)
    if kind not in ("photos", "sequences"):
        raise IdadvError(f"{data} is not a folder of photos; give one with a subfolder for each class.")
    return root


def _latest_model(workspace: Workspace, arch: str | None, root: Path) -> Path:
    if (latest := latest_photo_model(workspace, arch, root)) is None:
        raise IdadvError(
            f"No model in {workspace.root} was trained on these photos; "
            "name one, such as --model resnet18.a1_in1k or --model clip:ViT-B-32/openai."
        )
    return latest
