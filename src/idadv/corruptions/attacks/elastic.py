import torch
from torch import Tensor
from torch.nn import functional

from idadv.corruptions.attack import Attack, Batch, Corruption, Few, Schedule
from idadv.corruptions.ball import Ball
from idadv.corruptions.imaging import warped


class Elastic(Attack):
    """A smooth warp."""

    imagenet = Schedule((0.1, 0.25, 0.5), 0.003, 100)
    cifar10 = Schedule(imagenet.epsilons, 0.006, 30, {"upsample_factor": 2})
    metric = "l2"
    sign_steps = True
    lengths = ("upsample_factor",)

    upsample_factor: Few = 32

    def prepare(self, batch: Batch, ball: Ball) -> Corruption:
        # From end to end, as published, which shrinks the image by a pixel.
        rows, columns = (torch.linspace(-1, 1, side, device=batch.device) for side in batch.size)
        grid = torch.stack(torch.meshgrid(columns, rows, indexing="xy"), -1)

        def corrupt(latent: Tensor, images: Tensor) -> Tensor:
            flow = functional.interpolate(latent, batch.size, mode="bicubic")
            return warped(images, grid + flow.permute(0, 2, 3, 1))

        coarse = (max(side // self.upsample_factor, 1) for side in batch.size)
        return Corruption(batch.uniform(2, *coarse, low=-1), corrupt)
