"""TABOR (Guo et al. 2019): a mask and a pattern, kept from being large, scattered or a picture of the target."""

from typing import Any

import torch
from torch import Tensor

from idadv.synthesis.loop import Runs, best, optimise
from idadv.synthesis.resources import Resources
from idadv.synthesis.task import Found, Task

# The published weights are for sums over 32 x 32 pixels of 0 to 255. These are for means over pixels of 0 to 1.
MASK_SIZE, LEFT_OUT_SIZE, MASK_ROUGHNESS, LEFT_OUT_ROUGHNESS, OVERLAY = 8.0, 0.1, 40.0, 0.1, 0.01
UNIFORM_EVERY, UNIFORM_PENALTY = 3, 0.25


class Tabor(Runs):
    """As published for styles, some runs have a uniform mask and weaker penalties. It is not told which suits."""

    betas = (0.5, 0.9)

    def __init__(self, task: Task, numbers: range) -> None:
        self.task, side, device = task, task.subject.side, task.subject.device
        self.uniform = torch.tensor([number % UNIFORM_EVERY == UNIFORM_EVERY - 1 for number in numbers], device=device)
        self.mask, self.pattern = (
            torch.atanh(1.98 * torch.rand(len(numbers), channels, side, side) - 0.99).to(device).requires_grad_()
            for channels in (1, 3)
        )

    def parameters(self, rate: float) -> list[dict[str, Any]]:
        return [{"params": [self.mask, self.pattern], "lr": rate}]

    def losses(self, views: int) -> Tensor:
        """Without gradients, runs are being ranked, so all then pay the same penalties."""
        mask, pattern = self._mask_and_pattern()
        trigger, left_out = mask * pattern, (1 - mask) * pattern
        stamped = (1 - mask[:, None]) * self.task.backgrounds(views) + trigger[:, None]
        errors = self.task.cross_entropy(torch.cat([stamped, trigger[:, None]], 1).flatten(0, 1)).view(len(mask), -1)
        penalty = MASK_SIZE * _elastic_net(mask) + LEFT_OUT_SIZE * _elastic_net(left_out)
        penalty = penalty + MASK_ROUGHNESS * _roughness(mask) + LEFT_OUT_ROUGHNESS * _roughness(left_out)
        if torch.is_grad_enabled():
            penalty = torch.where(self.uniform, UNIFORM_PENALTY * penalty, penalty)
        return errors[:, :-1].mean(1) + OVERLAY * errors[:, -1] + penalty

    def pictures(self) -> Tensor:
        return torch.mul(*self._mask_and_pattern())

    def _mask_and_pattern(self) -> tuple[Tensor, Tensor]:
        mask = torch.where(self.uniform[:, None, None, None], self.mask.mean((2, 3), keepdim=True), self.mask)
        return (mask.tanh() + 1) / 2, (self.pattern.tanh() + 1) / 2


def tabor(task: Task, resources: Resources) -> Found:
    return best(optimise(lambda numbers: Tabor(task, numbers), task, resources.budget.tabor, resources.budget.trials))


def _elastic_net(maps: Tensor) -> Tensor:
    return (maps + maps.square()).mean((1, 2, 3))


def _roughness(maps: Tensor) -> Tensor:
    return maps.diff(dim=2).square().mean((1, 2, 3)) + maps.diff(dim=3).square().mean((1, 2, 3))
