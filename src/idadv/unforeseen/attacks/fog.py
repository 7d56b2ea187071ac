from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from idadv.unforeseen.attack import Attack, Ball, Batch, Corruption, Schedule
from idadv.unforeseen.imaging import blend, centre, clipped, covering_power

_FOG = (0.485, 0.45, 0.406)


class Fog(Attack):
    """Fog, whose thickness is a diamond-square fractal."""

    imagenet = cifar10 = Schedule((0.3, 0.4, 0.5), 0.05, 40)

    wibbledecay: Annotated[float, Field(ge=0.1, le=1000)] = 3

    def prepare(self, batch: Batch, ball: Ball) -> Corruption:
        power = covering_power(batch.size)
        entries = [3 * 4**level for level in range(power)]
        rows, columns = (centre(1 << power, side) for side in batch.size)
        colour = batch.images.new_tensor(_FOG).view(3, 1, 1)

        def corrupt(latent: Tensor, images: Tensor) -> Tensor:
            heights = batch.zeros(1, 1)
            for level, wibbles in enumerate(latent.split(entries, 1)):
                heights = _refined(heights, wibbles.view(-1, 3, *heights.shape[1:]) / self.wibbledecay**level)
            return blend(images, colour, clipped(heights[:, None, rows, columns].abs()))

        return Corruption(batch.start(ball, sum(entries)), corrupt)


def _refined(corners: Tensor, wibbles: Tensor) -> Tensor:
    """One level of diamond-square on a torus: (N, S, S) to (N, 2 S, 2 S)."""
    along_top, along_left = corners + corners.roll(-1, 2), corners + corners.roll(-1, 1)
    middles = (along_top + along_top.roll(-1, 1)) / 4 + wibbles[:, 0]
    tops = (along_top + middles + middles.roll(1, 1)) / 4 + wibbles[:, 1]
    lefts = (along_left + middles + middles.roll(1, 2)) / 4 + wibbles[:, 2]
    return functional.pixel_shuffle(torch.stack([corners, tops, lefts, middles], 1), 2)[:, 0]
