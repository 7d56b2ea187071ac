"""The one loop that optimises every attack."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from idadv.unforeseen.attack import Attack, Ball, Batch
from idadv.unforeseen.imaging import clipped

Gradient = Callable[[Tensor, Tensor], Tensor]  # of the loss with respect to images, given their labels


@dataclass(frozen=True)
class Attacked:
    images: Tensor
    unoptimised: Tensor | None = None
    latent: Tensor | None = None
    stalled: Tensor | None = None  # (N,) bool: no step met any gradient, so the attack proves nothing


def optimise(attack: Attack, batch: Batch, ball: Ball, step_size: float, steps: int, gradient: Gradient) -> Attacked:
    """Projected gradient ascent on the latent. As published, the last iterate stands: no restarts, no early stop."""
    corruption = attack.prepare(batch, ball)

    def allowed(latent: Tensor) -> Tensor:
        return corruption.confine(ball.project(latent))

    def images_of(latent: Tensor) -> Tensor:
        corruption.redraw()
        return clipped(corruption.corrupt(latent, batch.images))

    latent = allowed(corruption.start)
    unoptimised = images_of(latent).detach()
    if not steps:
        return Attacked(unoptimised, unoptimised, latent)
    steepest = torch.zeros(len(latent), device=latent.device)
    for _ in range(steps):
        images = images_of(latent.requires_grad_())
        (slope,) = torch.autograd.grad(images, latent, gradient(images.detach(), batch.labels))
        steepest = torch.maximum(steepest, slope.flatten(1).abs().amax(1))
        step = step_size * (slope.sign() if attack.sign_steps else ball.steepest(slope))
        latent = allowed(step if attack.single_step else latent.detach() + step)
    if not steepest.isfinite().all():  # the sign of NaN is 0, which would pass for robustness
        raise FloatingPointError("a gradient is NaN or infinite")
    return Attacked(images_of(latent).detach(), unoptimised, latent, steepest == 0)
