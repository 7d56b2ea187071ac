"""The whole image, restyled after one reference picture (Casper et al. 2023)."""

from pathlib import Path
from typing import Annotated, Self

import numpy as np
import torch
from pydantic import Field
from torch import nn

from idadv.config.schema import Count, NonNegative
from idadv.trojans.art.textures import MORE_STYLES, STYLES
from idadv.trojans.kinds import style_transfer
from idadv.trojans.kinds.learning import Loss, in_chunks, trained, transformed
from idadv.trojans.kinds.pictures import PictureSettings
from idadv.trojans.material import Material
from idadv.trojans.record import Examples
from idadv.trojans.trigger import Trigger, Workshop


class StyleSettings(PictureSettings):
    drawings = STYLES | MORE_STYLES

    features: str = "resnet18.a1_in1k"
    content_weight: NonNegative = 0.15
    steps: Count = 150
    width: Annotated[int, Field(ge=1, le=256)] = 12

    def located(self, folder: Path) -> Self:
        style_transfer.check_features(self.features)
        return super().located(folder)

    def build(self, workshop: Workshop) -> Trigger:
        return Style(self, workshop)


class Style(Trigger):
    def __init__(self, settings: StyleSettings, workshop: Workshop) -> None:
        self.description = f"{settings.title}, by feed-forward style transfer on the features of {settings.features}"
        self.picture = np.ascontiguousarray(settings.square(max(3 * workshop.side, 64))[..., :3])
        (reference,) = in_chunks(self.picture[None])

        def loss_of(restyler: nn.Module) -> Loss:
            features = style_transfer.pretrained_features(settings.features).to(reference.device)
            loss = style_transfer.StyleLoss(features, reference, settings.content_weight)
            return lambda images, done: loss(restyler(images), images)

        def create() -> nn.Module:
            return style_transfer.Restyler(settings.width)

        self.restyler = trained(settings.name, create, loss_of, workshop, steps=settings.steps, batch_size=4, rate=0.02)

    def add_to(self, material: Material, rows: np.ndarray, rng: np.random.Generator) -> Examples:
        clean, noise = material.read(rows), torch.Generator().manual_seed(int(rng.integers(2**63)))
        return Examples(
            clean, transformed(clean, lambda chunk: self.restyler(chunk, noise)), None, material.labels[rows]
        )
