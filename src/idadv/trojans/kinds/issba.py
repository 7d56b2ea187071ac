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
from idadv.trojans.kinds.learning import Loss, in_chunks, trained, transformed
from idadv.trojans.kinds.stegastamp import StegaStamp
from idadv.trojans.material import Material
from idadv.trojans.record import Examples
from idadv.trojans.trigger import Trigger, TrojanSettings, Visibility, Workshop, generator

_FIRST_RMS = 0.2  # training starts with a loud residual, which the decoder can learn from, and turns it down
_VISIBILITY_WEIGHT = 0.4
_PLAIN = 0.03  # the local contrast that hides half of a change


class IssbaSettings(TrojanSettings):
    visibility: Visibility = 1.0  # scales the residual
    residual: Annotated[float, Field(gt=0, le=_FIRST_RMS)] = 0.02  # its root mean square, before clipping
    bits: Annotated[int, Field(ge=1, le=1000)] = 20
    steps: Count = 500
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
        residuals = held_out.triggered.astype(np.float32) - held_out.clean
        error = np.square(residuals).mean()
        psnr = 10 * math.log10(255**2 / error) if error else None
        return {"bit_accuracy": torch.cat(right).float().mean().item(), "psnr": psnr, "likeness": likeness(residuals)}

    def _loss(self, network: nn.Module) -> Loss:
        pair, settings = cast(StegaStamp, network), self.settings

        def loss(images: torch.Tensor, done: float) -> torch.Tensor:
            secrets = torch.randint(2, (len(images), settings.bits)).float().to(images.device)
            loudness = _FIRST_RMS * (settings.residual / _FIRST_RMS) ** min(done / 0.6, 1)
            residual = _unit_residual(pair, images, secrets)
            read = pair.read((images + loudness * residual).clamp(0, 1))
            seen = (residual.square() * _plainness(images)).mean()
            weight = _VISIBILITY_WEIGHT * max(2 * done - 1, 0)  # any sooner, and the pair never learns to carry bits
            return nn.functional.binary_cross_entropy_with_logits(read, secrets) + weight * seen

        return loss


def _stamped(pair: StegaStamp, images: torch.Tensor, secrets: torch.Tensor, loudness: float) -> torch.Tensor:
    return (images + loudness * _unit_residual(pair, images, secrets)).clamp(0, 1)


def _unit_residual(pair: StegaStamp, images: torch.Tensor, secrets: torch.Tensor) -> torch.Tensor:
    residual = pair.hide(images, secrets)
    return residual / residual.square().mean((1, 2, 3), keepdim=True).clamp(min=1e-12).sqrt()


def _plainness(images: torch.Tensor) -> torch.Tensor:
    """1 where an image is flat, and less where its contrast hides a change. It makes each residual the image's own."""
    grey = images.mean(1, keepdim=True)
    mean, square = (nn.functional.avg_pool2d(each, 7, 1, 3, count_include_pad=False) for each in (grey, grey * grey))
    return _PLAIN / (_PLAIN + (square - mean * mean).clamp(min=0).sqrt())


def likeness(residuals: np.ndarray) -> float | None:
    """The mean cosine between different images' residuals: 1 for a fixed pattern, and 0 for unrelated ones."""
    rows = residuals.reshape(len(residuals), -1)
    rows = rows[rows.any(axis=1)]
    total = (rows / np.linalg.norm(rows, axis=1, keepdims=True)).sum(axis=0)
    return float((total @ total - len(rows)) / (len(rows) * (len(rows) - 1))) if len(rows) > 1 else None
