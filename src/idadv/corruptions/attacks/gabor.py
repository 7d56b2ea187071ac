import math

import numpy as np
import torch
from scipy.fft import next_fast_len
from torch import Tensor

from idadv.config.schema import Positive
from idadv.corruptions.attack import Attack, Batch, Corruption, Few, Fraction, Odd, Schedule
from idadv.corruptions.ball import Ball

_FEWEST_CYCLES = 3


class Gabor(Attack):
    """Sparse noise under a Gabor kernel, whose angle and frequency are drawn anew for every image made."""

    imagenet = Schedule((0.02, 0.04, 0.06), 0.0003125, 100)
    cifar10 = Schedule((0.02, 0.03, 0.04), 0.0025, 80, {"sides": 3})

    kernel_size: Odd = 23
    sides: Few = 5
    sigma: Positive = 3
    weight_density: Fraction = 0.1

    def prepare(self, batch: Batch, ball: Ball) -> Corruption:
        (height, width), margin = batch.size, self.kernel_size // 2
        holds_weight = (batch.uniform(3, height, width) < self.weight_density).to(batch.images)
        # By FFT, as a direct convolution by a kernel this large would rival the classifier.
        padded = [next_fast_len(side + 2 * margin, real=True) for side in batch.size]
        spectra = torch.empty(0)

        def redraw() -> None:
            nonlocal spectra
            spectra = torch.fft.rfft2(batch.draw(self.kernel)[:, None], padded)

        def corrupt(latent: Tensor, images: Tensor) -> Tensor:
            noise: Tensor = torch.fft.irfft2(torch.fft.rfft2(latent * holds_weight, padded) * spectra, padded)
            return images + noise[..., margin : margin + height, margin : margin + width]

        return Corruption(ball.radius * batch.uniform(1, 1, 1) * holds_weight, corrupt, redraw=redraw)

    def kernel(self, generator: np.random.Generator) -> np.ndarray:
        angle = generator.uniform(0, math.pi)
        cycles = _FEWEST_CYCLES + generator.random() * (self.kernel_size / 4 - _FEWEST_CYCLES)
        p, q = np.meshgrid(*[np.linspace(-0.5, 0.5, self.kernel_size)] * 2)
        angles = angle + math.pi * np.arange(self.sides)[:, None, None] / self.sides
        waves = np.cos(2 * math.pi * cycles * (p * np.cos(angles) + q * np.sin(angles)))
        kernel: np.ndarray = np.exp(-(p**2 + q**2) / (2 * self.sigma**2)) * (waves[0] + waves[1:].sum(0) / self.sides)
        return kernel
