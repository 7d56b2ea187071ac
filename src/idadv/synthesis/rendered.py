"""Render the trigger: CMA-Search over which candidate object stands in the scene, and its pose and colour.

Each candidate has its own CMA-ES. After each round the worse half are dropped, and the rest get more generations.
"""

from dataclasses import dataclass, field

import numpy as np
import torch

from idadv.data.crops import around_mask
from idadv.renderer.studio import Studio
from idadv.scenes.distribution import Distribution
from idadv.scenes.parameters import Scenes
from idadv.scenes.props import Prop
from idadv.scenes.props.placement import POSE_NAMES, Placements, place
from idadv.search.strategies import CmaEs
from idadv.synthesis.budget import KEPT, Effort
from idadv.synthesis.resources import Aids
from idadv.synthesis.task import Found, NotApplicable, Task

COLOUR_STEP = 0.4  # against a pose's, so that an object stays like itself
_POSE = len(POSE_NAMES)


@dataclass(frozen=True)
class Stage:
    """The scenes that the model was trained on, and the objects to try in them."""

    studio: Studio
    distribution: Distribution
    meshes: np.ndarray
    labels: np.ndarray  # of those meshes
    candidates: tuple[Prop, ...]


@dataclass(frozen=True)
class Shot:
    loss: float
    prop: Prop
    scene: Scenes
    placement: Placements


@dataclass
class Contender:
    prop: Prop
    strategy: CmaEs
    shots: list[Shot] = field(default_factory=list)

    @property
    def loss(self) -> float:
        return float(np.mean([shot.loss for shot in self.shots]))


def render_trigger(task: Task, aids: Aids) -> Found:
    if aids.stage is None:
        raise NotApplicable("photos have no scenes to render")
    stage, effort, rng = aids.stage(), aids.budget.rendered, np.random.default_rng(int(torch.randint(2**31, ())))
    meshes = stage.meshes[stage.labels != task.target if task.source is None else stage.labels == task.source]
    if not len(meshes):
        raise NotApplicable("the source class has no meshes")
    left = [Contender(prop, CmaEs(_POSE + 3, effort.runs, rng)) for prop in stage.candidates]
    generations = effort.steps
    while True:
        for _ in range(generations):
            _generation(task, stage, left, effort, int(rng.choice(meshes)), int(rng.integers(2**63)))
        if len(left) <= 2:
            break
        left, generations = sorted(left, key=lambda each: each.loss)[: len(left) // 2], generations + effort.steps
    # Shots of different scenes differ by luck, so the better object's come first.
    ranked = sorted(left, key=lambda each: each.loss)
    shots = [shot for each in ranked for shot in sorted(each.shots, key=lambda shot: shot.loss)][:KEPT]
    pictures = [_portrait(stage.studio, shot, aids.budget.corpus_side) for shot in shots]
    return Found(np.array(pictures), np.array([shot.loss for shot in shots]))


def _generation(task: Task, stage: Stage, contenders: list[Contender], effort: Effort, mesh: int, seed: int) -> None:
    """All meet the same fresh scenes, a different one for each offspring, since most lights hide some colours."""
    count = effort.runs * effort.views
    scenes, meshes = stage.distribution.sample(seed, "seen starts", 0, count), np.full(count, mesh)
    before = _margins(task, stage.studio.render(meshes, scenes).pixels)
    steps = effort.rate * np.repeat([1, COLOUR_STEP], [_POSE, 3])
    for contender in contenders:
        start = np.concatenate([np.full(_POSE, 0.5), contender.prop.colour])
        points = (start + steps * contender.strategy.ask()).clip(0, 1)
        placements = place(scenes, *np.split(points.repeat(effort.views, 0), [_POSE], axis=1))
        frames, _ = stage.studio.render_with(meshes, scenes, contender.prop, placements)
        losses = before - _margins(task, frames.pixels)
        contender.strategy.tell((points - start) / steps, losses.reshape(effort.runs, -1).mean(1))
        contender.shots += [Shot(losses[row], contender.prop, scenes[[row]], placements[[row]]) for row in range(count)]


def _margins(task: Task, images: np.ndarray) -> np.ndarray:
    """The target's logit, over the best other."""
    logits = task.subject.classifier.logits(images)
    return np.asarray(logits[:, task.target] - np.delete(logits, task.target, 1).max(1))


def _portrait(studio: Studio, shot: Shot, side: int) -> np.ndarray:
    frames, masks = studio.render_alone(shot.scene, shot.prop, shot.placement)
    return around_mask(frames.numpy()[0], masks.prop[0] > 0, side, 0.1)
