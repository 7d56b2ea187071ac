"""The ball that bounds a latent. It says nothing about how far pixels move."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

Metric = Literal["linf", "l2"]

_NORM_FLOOR = 1e-8


@dataclass(frozen=True)
class Ball:
    """Latents are (N, ...), and each has a ball of its own."""

    metric: Metric
    radius: float

    def norm(self, latent: Tensor) -> Tensor:
        """Shaped to broadcast against `latent`."""
        flat = latent.flatten(1)
        norms = flat.abs().amax(1) if self.metric == "linf" else (flat * flat).sum(1).sqrt()
        return norms.view(-1, *[1] * (latent.ndim - 1))

    def project(self, latent: Tensor) -> Tensor:
        if self.metric == "linf":
            return latent.clamp(-self.radius, self.radius)
        norms = self.norm(latent)
        return latent * torch.where(norms > self.radius, self.radius / norms, 1)

    def steepest(self, gradient: Tensor) -> Tensor:
        """The step of length 1 that gains most."""
        return gradient.sign() if self.metric == "linf" else gradient / (self.norm(gradient) + _NORM_FLOOR)
