"""The adversarial patch (Brown et al. 2017): pixels that work on any background, wherever they are put."""

from typing import Any

import torch
from torch import Tensor

from idadv.synthesis.budget import Placing
from idadv.synthesis.loop import Runs, best, optimise
from idadv.synthesis.resources import Resources
from idadv.synthesis.task import Found, Task
from idadv.synthesis.transforms import PUBLISHED_SIDE, inserted, total_variation

SIDE = 64 / PUBLISHED_SIDE  # of the image's
CROSS_ENTROPY = 3
# Published as 0.001 / 32, on normalised pictures of 256 pixels. An outline's variation grows with the side.
VARIATION_A_SIDE = 0.001 / 32 * 256 / 0.226


class PixelPatch(Runs):
    def __init__(self, task: Task, count: int) -> None:
        self.task, side = task, max(round(SIDE * task.subject.side), 2)
        self.pixels = torch.rand(count, 3, side, side).to(task.subject.device).requires_grad_()

    def parameters(self, rate: float) -> list[dict[str, Any]]:
        return [{"params": [self.pixels], "lr": rate}]

    def losses(self, views: int) -> Tensor:
        return patch_losses(self.task, self.pixels, views, Placing())

    def pictures(self) -> Tensor:
        return self.pixels

    def project(self) -> None:
        self.pixels.clamp_(0, 1)


def adversarial_patch(task: Task, resources: Resources) -> Found:
    return best(
        optimise(lambda numbers: PixelPatch(task, len(numbers)), task, resources.budget.patch, resources.budget.trials)
    )


def patch_losses(task: Task, patches: Tensor, views: int, placing: Placing) -> Tensor:
    """Cross-entropy over random insertions, and total variation."""
    errors = task.cross_entropy(inserted(patches, task.backgrounds(views), placing)).view(len(patches), views)
    return CROSS_ENTROPY * errors.mean(1) + VARIATION_A_SIDE / patches.shape[-1] * total_variation(patches)
