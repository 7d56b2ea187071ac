"""What an attack is: a differentiable function from a latent and an image to an image, and its published settings."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, ClassVar, Literal

import numpy as np
import torch
from pydantic import AfterValidator, Field
from torch import Tensor

from idadv.config.schema import Settings

Metric = Literal["linf", "l2"]

_NORM_FLOOR = 1e-8

LEVELS = ("low", "medium", "high")

Few = Annotated[int, Field(ge=1, le=512)]

Fraction = Annotated[float, Field(ge=0, le=1)]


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


def _odd(side: int) -> int:
    if side % 2 == 0:
        raise ValueError("it should be odd")
    return side


Odd = Annotated[Few, AfterValidator(_odd)]


@dataclass(frozen=True)
class Schedule:
    """An attack's settings for one size of image. None stands for what a user must give."""

    epsilons: Sequence[float] | None  # one for each of LEVELS
    step_size: float | None
    num_steps: int | None
    parameters: Mapping[str, object] = field(default_factory=dict)  # those that differ from the class's defaults


@dataclass(frozen=True)
class Batch:
    """Each image has its own generator, so nothing that is drawn depends on its neighbours or on the device."""

    images: Tensor  # float [0, 1], (N, 3, H, W)
    labels: Tensor
    generators: Sequence[np.random.Generator]
    strangers: Callable[[], Tensor]  # for each image, one of another class

    @property
    def size(self) -> tuple[int, int]:
        return self.images.shape[2], self.images.shape[3]

    @property
    def device(self) -> torch.device:
        return self.images.device

    def draw(self, one: Callable[[np.random.Generator], np.ndarray]) -> Tensor:
        return torch.from_numpy(np.stack([one(generator) for generator in self.generators])).to(self.images)

    def uniform(self, *shape: int, low: float = 0, high: float = 1) -> Tensor:
        """(N, *shape)."""
        drawn = torch.empty(len(self.generators), *shape, dtype=torch.float32, pin_memory=self.images.is_cuda)
        for generator, own in zip(self.generators, drawn.numpy(), strict=True):
            generator.random(dtype=np.float32, out=own)
        return low + (high - low) * drawn.to(self.images)

    def zeros(self, *shape: int) -> Tensor:
        return self.images.new_zeros(len(self.images), *shape)

    def start(self, ball: Ball, *shape: int) -> Tensor:
        """The usual random latent, which as published has no negative entry."""
        entries = self.uniform(*shape)
        if ball.metric == "linf":
            return ball.radius * entries
        return ball.radius * self.uniform(*[1] * len(shape)) * ball.steepest(entries)


@dataclass(frozen=True)
class Corruption:
    """An attack whose masks, shapes and kernels have been drawn for one batch."""

    start: Tensor
    corrupt: Callable[[Tensor, Tensor], Tensor]  # of a latent and the images
    confine: Callable[[Tensor], Tensor] = lambda latent: latent  # after the ball, and never away from zero
    redraw: Callable[[], None] = lambda: None  # before each image that is made


class Attack(Settings):
    """Its fields are its parameters, at their ImageNet values. The first line of its docstring is shown to users."""

    imagenet: ClassVar[Schedule]
    cifar10: ClassVar[Schedule]
    published: ClassVar[bool] = True
    revision: ClassVar[int] = 0  # raise it when the attack makes other images, so that kept work is not reused
    metric: ClassVar[Metric] = "linf"
    sign_steps: ClassVar[bool] = False  # even in an L2 ball
    single_step: ClassVar[bool] = False  # taken from zero, with the gradient at the start
    lengths: ClassVar[tuple[str, ...]] = ()  # the parameters that grow with the image's side
    odd_lengths: ClassVar[tuple[str, ...]] = ()  # those of them that are the sides of kernels

    def prepare(self, batch: Batch, ball: Ball) -> Corruption:
        raise NotImplementedError
