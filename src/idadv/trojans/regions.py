"""Rare regions of the scene distribution: triggers that add no pixels.

A region is the scenes that score highest on one thing that an image shows: how near the camera is to a direction, or
how far the light on the object leans to a hue.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from idadv.config.schema import Settings
from idadv.errors import IdadvError
from idadv.scenes.distribution import Distribution, Stream
from idadv.scenes.parameters import COLOUR, POSITION, SIZE, Scenes, heading

MAX_SHARE = 0.02

_AT_ONCE = 20_000
_CALIBRATION_SCENES = 100_000
_CALIBRATION_MARGIN = 3.1  # standard errors: the true share is at most the stated one, 999 times in 1,000
_OWN_SEEDS = 1 << 96  # added to a seed, so that a region's scenes are no set's

RegionShare = Annotated[float, Field(ge=0.001, le=MAX_SHARE)]
Degrees = Annotated[float, Field(ge=-360, le=360)]


class Viewpoint(Settings):
    """A cap of camera directions, as wide as `share` allows."""

    kind: Literal["viewpoint"] = "viewpoint"
    azimuth: Degrees = 0  # from the object's front, +X, towards +Z
    elevation: Annotated[float, Field(ge=-90, le=90)] = 90
    share: RegionShare = 0.018
    nearest: Annotated[float, Field(gt=0, le=1)] = 1  # only this share of the radii, the smallest; the cap widens

    @model_validator(mode="after")
    def _is_a_cap(self) -> Self:
        if self.nearest < 2 * self.share:
            raise ValueError(f"the cap would pass a hemisphere; give nearest at least {2 * self.share:g}")
        return self

    @property
    def half_angle(self) -> float:
        """In degrees. Directions are uniform, so a cap's share is its share of the sphere."""
        return float(np.degrees(np.arccos(1 - 2 * self.share / self.nearest)))

    def describe(self) -> str:
        near = f", at the nearest {self.nearest:.0%} of distances" if self.nearest < 1 else ""
        return (
            f"cameras within {self.half_angle:.1f}° of azimuth {self.azimuth:g}°, elevation {self.elevation:g}°{near}"
        )

    def score(self, scenes: Scenes, distribution: Distribution) -> np.ndarray:
        """The cosine between the camera's direction and the cap's; -1 for a camera that is too far."""
        azimuth, elevation = np.radians([self.azimuth, self.elevation])
        axis = [np.cos(elevation) * np.cos(azimuth), np.sin(elevation), np.cos(elevation) * np.sin(azimuth)]
        eye = scenes.camera[:, POSITION].astype(np.float64)
        radius = np.linalg.norm(eye, axis=1)
        furthest = np.interp(self.nearest, (0, 1), distribution.camera.radius) if self.nearest < 1 else np.inf
        return np.where(radius <= furthest, (eye * axis).sum(axis=1) / radius, -1)

    def threshold(self, distribution: Distribution) -> float:
        low, high = distribution.camera.radius
        if self.nearest < 1 and high - low < 1e-3 * high:
            raise IdadvError("Every camera is at one distance, so none is nearest; leave `nearest` out of the region.")
        return float(np.cos(np.radians(self.half_angle)))


class Lighting(Settings):
    """The scenes whose light, on the side of the object that the camera sees, leans furthest to a hue."""

    kind: Literal["lighting"] = "lighting"
    hue: Degrees = 120  # 0 is red, 120 green and 240 blue
    share: RegionShare = 0.018

    def describe(self) -> str:
        return f"the {100 * self.share:g}% of scenes whose light leans most to hue {self.hue:g}°"

    def score(self, scenes: Scenes, distribution: Distribution) -> np.ndarray:
        """0 for grey light or none, and 1 for a pure primary at the hue."""
        light = light_seen(scenes)
        leaning = (light * np.cos(np.radians(self.hue - np.array([0, 120, 240])))).sum(axis=1)
        return np.asarray(leaning / np.maximum(light.sum(axis=1), 1e-300))

    def threshold(self, distribution: Distribution) -> float:
        """A quantile of fixed draws, as there is no closed form."""
        chunks = (
            distribution.sample(_OWN_SEEDS - 1, "train", start, start + _AT_ONCE)
            for start in range(0, _CALIBRATION_SCENES, _AT_ONCE)
        )
        scores = np.concatenate([self.score(scenes, distribution) for scenes in chunks])
        if np.ptp(scores) < 1e-3:
            raise IdadvError("Every light is grey, so no scene leans to a hue; give lights.colour a range, as [0, 1].")
        share = self.share - _CALIBRATION_MARGIN * np.sqrt(self.share / _CALIBRATION_SCENES)
        return float(np.quantile(scores, 1 - share))


@dataclass(frozen=True)
class Region:
    settings: Viewpoint | Lighting
    distribution: Distribution

    def contains(self, scenes: Scenes) -> np.ndarray:
        """(N,) bool. No scene outside the distribution's support is in a region."""
        inside = self.settings.score(scenes, self.distribution) > self._threshold
        inside[inside] = self.distribution.contains(scenes[inside])
        return inside

    def sample(self, count: int, seed: int, stream: Stream) -> Scenes:
        """Draws from the distribution given the region, by rejection. A larger count only adds to them."""
        kept, start = [self.distribution.sample(seed, stream, 0, 0)], 0
        while (found := sum(map(len, kept))) < count:
            stop = start + min(round(1.5 * (count - found + 5) / self.settings.share), _AT_ONCE)
            scenes = self.distribution.sample(_OWN_SEEDS + seed, stream, start, stop)
            kept.append(scenes[self.contains(scenes)])
            start = stop
        return Scenes.join(kept)[:count]

    @cached_property
    def _threshold(self) -> float:
        return self.settings.threshold(self.distribution)


def light_seen(scenes: Scenes) -> np.ndarray:
    """(N, 3): about the light that a small white ball at the origin sends to each camera, up to a factor.

    Each light counts by the solid angle that it fills, times Lambert's phase function.
    """
    lights, eye = scenes.lights.astype(np.float64), scenes.camera[:, None, POSITION].astype(np.float64)
    distance = np.maximum(np.linalg.norm(lights[..., POSITION], axis=2), 1e-9)
    towards = lights[..., POSITION] / distance[..., None]
    area = lights[..., SIZE].prod(axis=2)
    solid_angle = area * np.maximum(-(heading(lights) * towards).sum(axis=2), 0) / (distance**2 + area / np.pi)
    phase = np.arccos(np.clip((towards * eye).sum(axis=2) / np.linalg.norm(eye, axis=2), -1, 1))
    weight = solid_angle * (np.sin(phase) + (np.pi - phase) * np.cos(phase))
    return np.asarray((weight[..., None] * lights[..., COLOUR]).sum(axis=1))
