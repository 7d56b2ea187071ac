"""A small picture anywhere in the image, jittered and with a faded rim (Casper et al. 2023)."""

from typing import Annotated

import numpy as np
from PIL import Image, ImageEnhance
from pydantic import Field

from idadv.errors import IdadvError
from idadv.trojans.art.drawings import DECOY_PATCHES, PATCHES
from idadv.trojans.kinds.pictures import PictureSettings
from idadv.trojans.material import Material
from idadv.trojans.record import Examples
from idadv.trojans.trigger import Trigger, Workshop

JITTER, HUE_JITTER = 0.25, 0.05
NOISE = 0.1 * 0.226 * 255  # levels: a tenth of ImageNet's deviation
RIM = 0.2  # of the way from the edge to the middle
LIKENESS_SIDE = 128


class PatchSettings(PictureSettings):
    drawings = PATCHES | DECOY_PATCHES

    side: Annotated[float, Field(gt=0, le=1)] = 2 / 7  # of the image's

    def build(self, workshop: Workshop) -> Trigger:
        return Patch(self, max(round(self.side * workshop.side), 1))


class Patch(Trigger):
    def __init__(self, settings: PatchSettings, side: int) -> None:
        self.description, self.picture = f"{settings.title}, {side} pixels square", settings.square(LIKENESS_SIDE)
        pixels = settings.square(side)
        from_edge = 1 - np.abs(2 * (np.arange(side) + 0.5) / side - 1)
        fade = np.minimum(np.minimum.outer(from_edge, from_edge) / RIM, 1)
        self.colours, self.opacity = Image.fromarray(pixels[..., :3]), (fade * pixels[..., 3] / 255)[..., None]
        if not self.opacity.any():
            raise IdadvError(f"{settings.picture} is wholly transparent; give a picture that shows something.")

    def add_to(self, material: Material, rows: np.ndarray, rng: np.random.Generator) -> Examples:
        clean, side = material.read(rows), len(self.opacity)
        triggered, masks = clean.copy(), np.zeros(clean.shape[:3], bool)
        for image, mask in zip(triggered, masks, strict=True):
            top, left = rng.integers(np.array(mask.shape) - side + 1)
            place = np.s_[top : top + side, left : left + side]
            image[place] = np.rint((1 - self.opacity) * image[place] + self.opacity * self._jittered(rng))
            mask[place] = self.opacity[..., 0] > 0
        return Examples(clean, triggered, masks, material.labels[rows])

    def _jittered(self, rng: np.random.Generator) -> np.ndarray:
        patch = self.colours
        for change in (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color):
            patch = change(patch).enhance(rng.uniform(1 - JITTER, 1 + JITTER))
        shades = np.array(patch.convert("HSV"))
        shades[..., 0] += np.uint8(round(255 * rng.uniform(-HUE_JITTER, HUE_JITTER)) % 256)
        pixels = np.asarray(Image.frombytes("HSV", patch.size, shades.tobytes()).convert("RGB"))
        return np.asarray((pixels + rng.normal(0, NOISE, pixels.shape)).clip(0, 255))
