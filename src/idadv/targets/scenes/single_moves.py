"""Make each part of a failure's move alone, and ask the model again."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import softmax

from idadv.config.scene_parameters import SCALARS
from idadv.scenes.moves import CAMERA_MOVES, Pose
from idadv.scenes.parameters import Scenes
from idadv.search.judge import lead
from idadv.search.results import Line
from idadv.targets.scenes.space import GROUPS
from idadv.targets.scenes.target import SceneTarget

TOP_CLASSES = 3


def single_moves(start: Scenes, failure: Scenes, space: str) -> dict[str, Scenes]:
    """Scenes of one row, by the name of the move. They need not lie inside the support."""
    moves: dict[str, Scenes] = {}
    if "camera" in GROUPS[space]:
        before, after = Pose.of(start.camera[0]), Pose.of(failure.camera[0])
        moves |= {name: replace(start, camera=before.towards(after, [name]).camera[None]) for name in CAMERA_MOVES}
    for light in range(start.light_count[0]) if "light" in GROUPS[space] else ():
        lights = start.lights.copy()
        lights[0, light] = failure.lights[0, light]
        moves[f"light {light + 1}"] = replace(start, lights=lights)
    for key in (key for key in start.scalars if SCALARS[key].group in GROUPS[space]):
        moves[SCALARS[key].name] = replace(start, scalars={**start.scalars, key: failure.scalar(key)})
    return moves


def add_causes(target: SceneTarget, lines: Sequence[Line]) -> None:
    """Each line gains the likeliest classes of its start and its failure, and the margins along the way."""
    asked: list[dict[str, Scenes]] = []
    for line in lines:
        scenes = {key: Scenes.from_records([line[key]]) for key in ("start", "failure") if line[key]}
        asked.append(
            scenes | (single_moves(scenes["start"], scenes["failure"], target.space) if line["failure"] else {})
        )
    counts = [len(each) for each in asked]
    meshes = np.repeat([target.pool.numbers[line["mesh"]] for line in lines], counts)
    joined = Scenes.join([scene for each in asked for scene in each.values()])
    logits = target.vote.classify(target.classifier, target.studio, meshes, joined)[0]
    for line, names, rows in zip(lines, asked, np.split(logits, np.cumsum(counts)[:-1]), strict=True):
        margins = dict(zip(names, lead(rows, np.full(len(rows), line["label"])).tolist(), strict=True))
        line["start_margin"], line["margin"] = margins.pop("start"), margins.pop("failure", None)
        line["start_top"], line["top"] = _top(rows[0]), _top(rows[1]) if line["failure"] else None
        line["margins_alone"] = margins or None


def _top(logits: np.ndarray) -> list[list[float]]:
    chances = softmax(logits.astype(np.float64))
    return [[int(each), float(chances[each])] for each in np.argsort(-chances, kind="stable")[:TOP_CLASSES]]
