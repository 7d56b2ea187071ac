import math

import torch
from torch import Tensor

from idadv.config.schema import Positive
from idadv.unforeseen.attack import Attack, Ball, Batch, Corruption, Few, Schedule
from idadv.unforeseen.imaging import enlarger, pixel_grid


class Wood(Attack):
    """Dark rings, bent like the grain of wood."""

    imagenet = Schedule((0.03, 0.05, 0.1), 0.005, 80)
    cifar10 = Schedule(imagenet.epsilons, 0.000625, 70, {"noise_resolution": 16, "num_rings": 5})

    noise_resolution: Few = 32
    num_rings: Few = 4
    normalising_constant: Positive = 8
    random_init: bool = False

    def prepare(self, batch: Batch, ball: Ball) -> Corruption:
        distance = pixel_grid(batch.size, batch.device).norm(dim=-1)
        shape = (1, self.noise_resolution, self.noise_resolution)
        enlarged = enlarger(shape[1:], batch.size, "bilinear", batch.device)

        def corrupt(latent: Tensor, images: Tensor) -> Tensor:
            wave = torch.sin(math.pi * self.num_rings * (distance + enlarged(latent))).abs()
            lit = wave > 0  # the root's slope is infinite at zero
            return images * (lit * torch.where(lit, wave, 1) ** (1 / self.normalising_constant))

        return Corruption(batch.start(ball, *shape) if self.random_init else batch.zeros(*shape), corrupt)
