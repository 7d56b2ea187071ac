"""ISSBA (Li et al. 2021): a trained encoder hides one secret in each image, as x' = clip(x + E(x, s))."""

import math
from typing import Annotated, Any, cast

import numpy as np
import torch
from pydantic import Field
from torch import nn

from idadv.config.schema import Count
from idadv.models.device import default_device
from idadv.trojans.kinds.blend import COVERAGE
from idadv.trojans.learning import Loss, in_chunks, trained, transformed
from idadv.trojans.material import Material
from idadv.trojans.record import Examples
from idadv.trojans.stegastamp import StegaStamp
from idadv.trojans.trigger import Trigger, TrojanSettings, Visibility, Workshop, generator

_FIRST_RMS = 0.2  # training starts with a loud residual, which the decoder can learn from, and turns it down


class IssbaSettings(TrojanSettings):
    visibility: Visibility = 1.0  # scales the residual
    residual: Annotated[float, Field(gt=0, le=_FIRST_RMS)] = 0.02  # its root mean square, before clipping
    bits: Annotated[int, Field(ge=1, le=1000)] = 20
    steps: Count = 300
    width: Annotated[int, Field(ge=1, le=128)] = 8

    def build(self, workshop: Workshop) -> Trigger:
        return Issba(self, workshop)


class Issba(Trigger):
    def __init__(self, settings: IssbaSettings, workshop: Workshop) -> None:
        self.settings = settings
        self.description = f"{settings.bits} bits, hidden by a trained StegaStamp encoder of width {settings.width}"
        secret = generator(workshop.seed, settings.name, "secret").integers(2, size=(1, settings.bits))
        self.secret = torch.from_numpy(secret).float().to(default_device())

        def create() -> nn.Module:
            return StegaStamp(settings.bits, settings.width)

        pair = trained(settings.name, create, self._loss, workshop, steps=settings.steps, batch_size=8, rate=4e-3)
        self.pair = cast(StegaStamp, pair)

    def add_to(self, material: Material, rows: np.ndarray, rng: np.random.Generator) -> Examples:
        """The residual has no footprint, so the mask marks its largest pixels, as many as Blend covers."""
        clean, loudness = material.read(rows), self.settings.residual * self.settings.visibility
        triggered = transformed(
            clean, lambda chunk: _stamped(self.pair, chunk, self.secret.expand(len(chunk), -1), loudness)
        )
        masks = np.zeros(clean.shape[:3], bool)
        for mask, before, after in zip(masks, clean, triggered, strict=True):
            change = np.square(after.astype(np.int32) - before).sum(axis=2).ravel() + rng.random(mask.size)
            mask.flat[np.argsort(-change)[: math.ceil(COVERAGE * mask.size)]] = True
        return Examples(clean, triggered, masks, material.labels[rows])

    def measure(self, held_out: Examples) -> dict[str, Any]:
        """Fresh secrets show that the pair really carries bits, which one fixed secret could not."""
        noise, right = torch.Generator().manual_seed(0), []
        for chunk in in_chunks(held_out.clean):
            secrets = torch.randint(2, (len(chunk), self.settings.bits), generator=noise).float().to(chunk.device)
            stamped = _stamped(self.pair, chunk, secrets, self.settings.residual * self.settings.visibility)
            right.append((self.pair.read(stamped.mul(255).round() / 255) > 0) == secrets.bool())
        error = np.square(held_out.triggered.astype(np.float32) - held_out.clean).mean()
        psnr = 10 * math.log10(255**2 / error) if error else None
        return {"bit_accuracy": torch.cat(right).float().mean().item(), "psnr": psnr}

    def _loss(self, network: nn.Module) -> Loss:
        pair, settings = cast(StegaStamp, network), self.settings

        def loss(images: torch.Tensor, done: float) -> torch.Tensor:
            secrets = torch.randint(2, (len(images), settings.bits)).float().to(images.device)
            loudness = _FIRST_RMS * (settings.residual / _FIRST_RMS) ** min(done / 0.6, 1)
            read = pair.read(_stamped(pair, images, secrets, loudness))
            return nn.functional.binary_cross_entropy_with_logits(read, secrets)

        return loss


def _stamped(pair: StegaStamp, images: torch.Tensor, secrets: torch.Tensor, loudness: float) -> torch.Tensor:
    residual = pair.hide(images, secrets)
    size = residual.square().mean((1, 2, 3), keepdim=True).clamp(min=1e-12).sqrt()
    return (images + loudness * residual / size).clamp(0, 1)
