"""What a search of views adds to its run, and the way from that run back to the views."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np

from idadv.data.decoding import read_photo
from idadv.errors import IdadvError
from idadv.models.device import numerics
from idadv.pipeline.inputs import Moved
from idadv.pipeline.model_loader import restore_model
from idadv.pipeline.photo_subject import PhotoModelLoader
from idadv.runs.files import file_digest
from idadv.runs.progress import say
from idadv.search.results import Line, Run
from idadv.targets.job import Facts, Search, numerics_facts
from idadv.targets.pairs import Pair, nearest_failures, write_pair
from idadv.targets.views.depth import open_depth
from idadv.targets.views.multiplane import SYNTHESIS_VERSION, Synthesis
from idadv.targets.views.report import write_depth_picture
from idadv.targets.views.space import AXES, Reach
from idadv.targets.views.target import Deal, ViewTarget


@dataclass(frozen=True)
class ViewSearch(Search):
    target: ViewTarget

    def facts(self, lines: list[Line]) -> Facts:
        target, used = self.target, numerics(self.target.classifier.device)
        names = dict.fromkeys(line["mesh"] for line in lines)
        return {
            "hashes": {name: file_digest(target.photos / name) for name in names},
            "depth maps": {name: digest for name in names if (digest := target.depth.map_digest(target.photos, name))},
            **numerics_facts(used),
        }

    def verify(self, facts: Facts) -> None:
        _verify(self.target, facts)

    def illustrate(self, run: Run) -> None:
        for line in nearest_failures(run):
            write_pair(run.path, line["index"], _pair(self.target, line))
            write_depth_picture(run.path, line["index"], self.target.disparity(line["mesh"]))


def restore_target(run: Run, moved: Moved) -> ViewTarget:
    """The model, photos and depth must have the hashes that the run recorded."""
    provenance = run.provenance
    identity, was, recorded = provenance["identity"], provenance["model"], provenance["depth"]
    photos = Path(moved.data or provenance["data"]).expanduser().resolve()
    if not photos.is_dir():
        raise IdadvError(f"The photos were in {photos}, which is gone; give --data their folder.")
    if moved.depth is None and Path(recorded["name"]).is_absolute() and not Path(recorded["name"]).exists():
        raise IdadvError(f"The depth was in {recorded['name']}, which is gone; give --depth its folder.")
    source = open_depth(moved.depth or recorded["name"], recorded["kind"], recorded["digest"])
    if any(source.record()[name] != recorded[name] for name in ("source", "digest")):
        raise IdadvError(f"The search took its depth from {recorded['description']}; give --depth that, or drop it.")
    folders: dict[str, Any] = {name: tuple(was[name]) for name in ("folders", "folder_labels")}
    loader = PhotoModelLoader(**vars(restore_model(was, moved)) | folders)
    deal, reach = Deal(**provenance["deal"]), cast(Reach, tuple(identity["reach"]))
    synthesis = Synthesis(identity["planes"])
    target = ViewTarget(photos, identity["size"], deal, source, loader, reach, identity["grid"], synthesis)
    _verify(target, provenance["facts"])
    loader()
    loader.require_labels(identity["folder labels"])
    if identity["synthesis_version"] != SYNTHESIS_VERSION:
        say("The search was made with another version of the view synthesis, so borderline views may differ.")
    return target


def _pair(target: ViewTarget, line: Line) -> Pair:
    problem, failure = target.restore(line, line["failure"])
    moves = zip(AXES, problem.space.start.tolist(), failure.tolist(), problem.space.widths.tolist(), strict=True)
    view = np.asarray(target.views(line["mesh"], failure[None])[0].cpu())
    return Pair(read_photo(target.photos / line["mesh"], target.size), view, [list(move) for move in moves])


def _verify(target: ViewTarget, facts: Facts) -> None:
    remedy = "restore it, or search again with --force"
    for name, digest in facts.get("hashes", {}).items():
        if not (path := target.photos / name).is_file() or file_digest(path) != digest:
            raise IdadvError(f"The photo {path} has changed or gone since it was searched; {remedy}.")
    for name, digest in facts.get("depth maps", {}).items():
        if target.depth.map_digest(target.photos, name) != digest:
            raise IdadvError(f"The depth map of {name} has changed since it was searched; {remedy}.")
