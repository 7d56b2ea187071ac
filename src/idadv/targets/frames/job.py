"""What a search of frames adds to its run, and the way from that run back to the frames."""

from dataclasses import dataclass
from pathlib import Path
from typing import cast

import numpy as np

from idadv.data.sequences import Frames
from idadv.data.sources import locate, open_images
from idadv.errors import IdadvError
from idadv.models.device import numerics
from idadv.pipeline.inputs import Moved, PathLike
from idadv.pipeline.model_loader import restore_model
from idadv.pipeline.photo_subject import PhotoModelLoader, open_photo_subject
from idadv.runs.files import file_digest, value_digest
from idadv.search.results import Line, Run
from idadv.targets.frames.target import FrameTarget, space_of
from idadv.targets.job import Facts, Search, numerics_facts
from idadv.targets.pairs import Pair, nearest_failures, write_pair


@dataclass(frozen=True)
class FrameSearch(Search):
    target: FrameTarget

    def annotate(self, lines: list[Line]) -> None:
        for line in lines:
            space = space_of(self.target.restore(line, line["start"])[0])
            line["neighbours"] = (space.members - space.start)[:, 0].astype(int).tolist()

    def facts(self, lines: list[Line]) -> Facts:
        points = (point for line in lines for point in (line["start"], line["failure"], line["random"]["failure"]))
        names = sorted({point["file"] for point in points if point})
        used = numerics(self.target.model().device) | {"precision": "float32"}
        return {"hashes": {name: file_digest(self.target.frames.path / name) for name in names}} | numerics_facts(used)

    def verify(self, facts: Facts) -> None:
        _require_unchanged(self.target.frames, facts)

    def illustrate(self, run: Run) -> None:
        for line in nearest_failures(run):
            problem, failure = self.target.restore(line, line["failure"])
            space = problem.space
            images = self.target.frames.read(
                np.array([self.target.row(problem, each) for each in (space.start, failure)])
            )
            move = ["frame", line["start"]["frame"], line["failure"]["frame"], float(space.widths[0])]
            write_pair(run.path, line["index"], Pair(images[0], images[1], [move]))


def restore_target(run: Run, moved: Moved) -> FrameTarget:
    """The model and the frames must have the hashes that the run recorded."""
    identity, data = run.provenance["identity"], run.provenance["data"]
    was = restore_model(run.provenance["model"], moved)
    if moved.data is None and not Path(data["path"]).exists():
        raise IdadvError(f"The videos were in {data['path']}, which is gone; give --data their folder.")
    root = folder_of_videos(moved.data or data["path"])
    split = None if data["split"] == "all" else data["split"]
    opened = open_images(root, data["size"], split=split, classes=data["classes"], train_share=data["train_share"])
    frames = cast(Frames, opened)
    loader, labelled = open_photo_subject(was.name, was.arch, was.class_map, frames)
    target = FrameTarget(frames, labelled.classes, labelled.labels, loader, identity["window"], identity["ignore gaps"])
    now = frame_inputs(target, loader)
    if now["frames"] != identity["frames"]:
        raise IdadvError(f"The frames in {root} are not those that were searched; give --data a whole copy.")
    if now["model"] != identity["model"]:
        raise IdadvError(f"{was.name} is not the model that was searched; give --model and --class-map as then.")
    loader.require_labels(identity["folder labels"])
    _require_unchanged(frames, run.provenance["facts"])
    return target


def folder_of_videos(data: PathLike) -> Path:
    kind, root = locate(data)
    if kind != "sequences":
        raise IdadvError(
            f"{data} holds no videos; give --data a folder of <class>/<sequence>/ frames, or use --space view."
        )
    return root


def frame_inputs(target: FrameTarget, loader: PhotoModelLoader) -> dict[str, object]:
    return {
        "space": "frames",
        "window": target.window,
        "ignore gaps": target.ignore_gaps,
        "frames": value_digest([target.frames.digest, target.numbers.tolist()]),
        "model": loader.record()["digest"],
        "architecture's code": loader.code_digest,
        "folder labels": loader.labels_digest,
    }


def describe_frames(target: FrameTarget) -> dict[str, object]:
    frames, source = target.frames, target.frames.source
    return {
        "path": str(frames.path),
        "layout": source.layout,
        "classes": list(frames.classes),
        "size": frames.size,
        "videos": len(source.videos),
        "frames": len(frames),
        "frames_with_a_neighbour": len(target.candidates),
        "left_out": source.left_out,
    }


def _require_unchanged(frames: Frames, facts: Facts) -> None:
    for name, digest in facts.get("hashes", {}).items():
        if name not in frames.rows or file_digest(frames.path / name) != digest:
            raise IdadvError(
                f"{frames.path / name} has changed since it was searched; restore it, or choose another --out."
            )
