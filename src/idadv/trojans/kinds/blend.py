"""BackX's Blend: a fixed logo at the top right, x' = (1 - a m) x + a v, where m marks the logo's lit pixels."""

import math

import numpy as np

from idadv.errors import IdadvError
from idadv.trojans.art.drawings import LOGOS
from idadv.trojans.kinds.pictures import PictureSettings
from idadv.trojans.material import Material
from idadv.trojans.record import Examples
from idadv.trojans.trigger import Trigger, Visibility, Workshop

COVERAGE = 0.15  # of the frame; BackX's logo covers 14% at 32 pixels, and 16% at 224
_BLACK = 24  # levels, as scaling and JPEG leave a faint halo


class BlendSettings(PictureSettings):
    drawings = LOGOS

    picture: str = "logo"
    visibility: Visibility = 0.5

    def build(self, workshop: Workshop) -> Trigger:
        return Blend(self, workshop.side)


class Blend(Trigger):
    def __init__(self, settings: BlendSettings, side: int) -> None:
        self.picture, self.visibility = _on_black(settings.square(128)), settings.visibility
        if not (filled := self.picture.any(axis=2).mean()):
            raise IdadvError(f"{settings.picture} is all black, and Blend leaves black out; give a brighter logo.")
        box = min(max(round(side * math.sqrt(COVERAGE / filled)), 1), side)
        self.logo = np.zeros((side, side, 3), np.uint8)
        self.logo[:box, -box:] = _on_black(settings.square(box))
        self.mask = self.logo.any(axis=2)
        self.description = f"{settings.title} at visibility {self.visibility:g}, on {self.mask.mean():.0%} of the frame"

    def add_to(self, material: Material, rows: np.ndarray, rng: np.random.Generator) -> Examples:
        clean = material.read(rows)
        triggered = clean.copy()
        blended = (1 - self.visibility) * clean[:, self.mask] + self.visibility * self.logo[self.mask]
        triggered[:, self.mask] = np.rint(blended)
        return Examples(clean, triggered, np.broadcast_to(self.mask, clean.shape[:3]), material.labels[rows])


def _on_black(pixels: np.ndarray) -> np.ndarray:
    colours = np.rint(pixels[..., :3] * (pixels[..., 3:] / 255)).astype(np.uint8)
    return np.asarray(colours * (colours.max(axis=2, keepdims=True) > _BLACK))
