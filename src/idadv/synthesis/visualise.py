"""Feature visualisation (Olah et al. 2017) of the target's logit, or of the penultimate units that raise it most."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from idadv.synthesis.budget import KEPT
from idadv.synthesis.canvases import Cppn, Fourier
from idadv.synthesis.loop import Runs, best, optimise
from idadv.synthesis.resources import Aids
from idadv.synthesis.task import Found, Task
from idadv.synthesis.transforms import shaken


class Visualisation(Runs):
    """`units` has one for each run, or is None for the target's logit."""

    def __init__(self, task: Task, canvas: Fourier | Cppn, drawn_side: int, units: Tensor | None) -> None:
        self.task, self.canvas, self.drawn_side, self.units = task, canvas.to(task.subject.device), drawn_side, units

    def parameters(self, rate: float) -> list[dict[str, Any]]:
        return [{"params": list(self.canvas.parameters()), "lr": rate}]

    def losses(self, views: int) -> Tensor:
        subject, pictures = self.task.subject, self.canvas(self.drawn_side)
        if self.drawn_side != subject.side:
            pictures = functional.interpolate(pictures, subject.side, mode="bilinear", align_corners=True)
        shown = shaken(pictures.repeat_interleave(views, 0))
        if self.units is None:
            values = subject(shown)[:, self.task.target]
        else:
            values = subject.features(shown).gather(1, self.units.repeat_interleave(views)[:, None])
        return -values.view(len(pictures), views).mean(1)

    def pictures(self) -> Tensor:
        pictures: Tensor = self.canvas(self.task.subject.side)
        return pictures


def visualise(task: Task, aids: Aids, *, inner: bool, cppn: bool) -> Found:
    """With `inner`, each unit's best run, in the order of the units. One that never woke is left grey."""
    subject, budget = task.subject, aids.budget
    effort, units = budget.cppn if cppn else budget.fourier, None
    if inner:
        effects = subject.unit_effects(subject.tensor(subject.images), task.target)
        units = effects.argsort(descending=True, stable=True)[:KEPT]
        tries = max(effort.runs // KEPT, 1)
        units, effort = units.repeat_interleave(tries), replace(effort, runs=len(units) * tries)

    def start(numbers: range) -> Visualisation:
        canvas = Cppn(len(numbers)) if cppn else Fourier(len(numbers), subject.side)
        side = min(budget.cppn_side, subject.side) if cppn else subject.side
        return Visualisation(task, canvas, side, None if units is None else units[torch.tensor(numbers)])

    found = optimise(start, task, effort, budget.trials // 4 + 1)
    if not inner:
        return best(found)
    rows = np.arange(0, effort.runs, tries) + found.losses.reshape(-1, tries).argmin(1)
    return Found(found.pictures[rows], found.losses[rows])
