"""The distribution of cameras and lights: drawing from it, membership of it, and the way back into it."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from idadv.config.schema import MAX_LIGHTS, CameraRanges, LightRanges
from idadv.scenes.parameters import COLOUR, FOV, LOOK_AT, POSITION, SIZE, UP, Scenes

Stream = Literal["train", "seen", "unseen", "seen starts", "unseen starts"]
STREAMS: tuple[Stream, ...] = ("train", "seen", "unseen", "seen starts", "unseen starts")

_DRAWS = 56  # for each scene: 10 for the camera, 44 for lights, 1 for their count, and a multiple of Philox's 4
_ROUNDING = 5e-7  # relative; a few float32 steps

Ends = tuple[float | np.ndarray, float | np.ndarray]


@dataclass(frozen=True)
class Distribution:
    """Look-ats are bounded by the camera's radius, so the support is no box and belongs to whole scenes."""

    camera: CameraRanges
    lights: LightRanges

    def sample(self, seed: int, stream: Stream, start: int, stop: int) -> Scenes:
        """Scenes `start` to `stop`. Each depends on seed, stream and its own index alone."""
        bits = np.random.Philox(np.random.SeedSequence([seed, STREAMS.index(stream)])).advance(start * _DRAWS // 4)
        draws = (bits.random_raw((stop - start, _DRAWS)) >> np.uint64(11)) * 2.0**-53
        camera, lights = draws[:, :10].copy(), draws[:, 10:54].reshape(-1, MAX_LIGHTS, 11).copy()

        camera[:, POSITION] = _on_shell(camera[:, POSITION], self.camera.radius)
        radius = np.linalg.norm(camera[:, POSITION], axis=1, keepdims=True)
        camera[:, LOOK_AT] *= self.camera.look_at_factor * radius
        camera[:, UP] = _between(camera[:, UP], self._up)
        camera[:, FOV] = _between(camera[:, FOV], self.camera.fov)

        lights[..., POSITION] = _on_shell(lights[..., POSITION], self.lights.radius)
        lights[..., LOOK_AT] *= self.lights.look_at_factor * radius[..., None]
        lights[..., SIZE] = _between(lights[..., SIZE], self.lights.size)
        lights[..., COLOUR] = _between(lights[..., COLOUR], self.lights.colour)

        fewest, most = self.lights.count
        count = fewest + (draws[:, 54] * (most - fewest + 1)).astype(int)
        lights[np.arange(MAX_LIGHTS) >= count[:, None]] = 0
        return self.project(Scenes(camera, lights, count))  # rounding to float32 may have crossed an edge

    def contains(self, scenes: Scenes) -> np.ndarray:
        """(N,) bool, exact for the float32 values. Only a range of no width is allowed a rounding error."""
        camera, lights = scenes.camera.astype(np.float64), scenes.lights.astype(np.float64)
        radius = np.linalg.norm(camera[:, POSITION], axis=1, keepdims=True)
        good_camera = (
            _within(radius, self.camera.radius)
            & _within(camera[:, LOOK_AT], (0, self.camera.look_at_factor * radius))
            & _within(camera[:, UP], self._up)
            & _within(camera[:, [FOV]], self.camera.fov)
        )
        good_lights = (
            _within(np.linalg.norm(lights[..., POSITION], axis=2, keepdims=True), self.lights.radius)
            & _within(lights[..., LOOK_AT], (0, self.lights.look_at_factor * radius[..., None]))
            & _within(lights[..., SIZE], self.lights.size)
            & _within(lights[..., COLOUR], self.lights.colour)
        )
        good_count = _within(scenes.light_count[:, None], self.lights.count)
        return np.asarray(good_camera & good_count & (good_lights | ~scenes.used).all(axis=1))

    def project(self, scenes: Scenes, *, keep_lights: bool = False) -> Scenes:
        """Move scenes that are outside the support to its edge: radii first, then what depends on them.

        With `keep_lights`, the camera stays far enough out for the lights' look-ats as they are.
        """
        camera, lights = scenes.camera.astype(np.float64), scenes.lights.astype(np.float64)
        nearest: float | np.ndarray = self.camera.radius[0]
        if keep_lights and self.lights.look_at_factor:
            needed = lights[..., LOOK_AT].max(axis=(1, 2))[:, None] / self.lights.look_at_factor
            nearest = np.clip(needed, *self.camera.radius)
        camera[:, POSITION] = _clip_radius(camera[:, POSITION], (nearest, self.camera.radius[1]))
        radius = np.linalg.norm(camera[:, POSITION], axis=1, keepdims=True)
        camera[:, LOOK_AT] = _clip(camera[:, LOOK_AT], (0, self.camera.look_at_factor * radius))
        camera[:, UP] = _clip(camera[:, UP], self._up)
        camera[:, FOV] = _clip(camera[:, FOV], self.camera.fov)
        if not keep_lights:
            lights[..., POSITION] = _clip_radius(lights[..., POSITION], self.lights.radius)
            lights[..., LOOK_AT] = _clip(lights[..., LOOK_AT], (0, self.lights.look_at_factor * radius[..., None]))
            lights[..., SIZE] = _clip(lights[..., SIZE], self.lights.size)
            lights[..., COLOUR] = _clip(lights[..., COLOUR], self.lights.colour)
            lights[~scenes.used] = 0
        inside = self.contains(scenes)
        camera[inside], lights[inside] = scenes.camera[inside], scenes.lights[inside]
        return Scenes(camera, lights, scenes.light_count)

    @property
    def camera_widths(self) -> np.ndarray:
        """What a change of each parameter is divided by, in a distance."""
        ranges, furthest = self.camera, self.camera.radius[1]
        widths = [2 * furthest, ranges.look_at_factor * furthest, 2 * ranges.up_spread, np.ptp(ranges.fov)]
        return np.repeat(widths, [3, 3, 3, 1])

    @property
    def light_widths(self) -> np.ndarray:
        ranges = self.lights
        look_at = ranges.look_at_factor * self.camera.radius[1]
        return np.repeat([2 * ranges.radius[1], look_at, np.ptp(ranges.size), np.ptp(ranges.colour)], [3, 3, 2, 3])

    @property
    def _up(self) -> Ends:
        centre = np.array(self.camera.up_centre)
        return centre - self.camera.up_spread, centre + self.camera.up_spread


def _between(draws: np.ndarray, ends: Ends) -> np.ndarray:
    return np.asarray(ends[0] + draws * (ends[1] - ends[0]))


def _on_shell(draws: np.ndarray, radii: Ends) -> np.ndarray:
    """A uniform direction, by Archimedes' theorem, times a uniform radius."""
    height, angle = 2 * draws[..., 0] - 1, 2 * np.pi * draws[..., 1]
    ring = np.sqrt(1 - height**2)
    direction = np.stack([ring * np.cos(angle), height, ring * np.sin(angle)], axis=-1)
    return np.asarray(direction * _between(draws[..., 2:], radii))


def _within(values: np.ndarray, ends: Ends) -> np.ndarray:
    low, high = ends
    rounding = _ROUNDING * np.abs(high)
    slack = np.where(high - low < 2 * rounding, 2 * rounding, 0)
    return np.asarray(((values >= low - slack) & (values <= high + slack)).all(axis=-1))


def _clip(values: np.ndarray, ends: Ends) -> np.ndarray:
    """Clip just inside the ends, so that rounding to float32 cannot lead out again."""
    low, high = ends
    middle = (low + high) / 2
    inner_low, inner_high = low + _ROUNDING * np.abs(low), high - _ROUNDING * np.abs(high)
    return np.asarray(np.clip(values, np.minimum(inner_low, middle), np.maximum(inner_high, middle)))


def _clip_radius(positions: np.ndarray, radii: Ends) -> np.ndarray:
    positions = np.where(positions.any(axis=-1, keepdims=True), positions, [0, 0, 1e-9])
    radius = np.linalg.norm(positions, axis=-1, keepdims=True)
    return np.asarray(positions * (_clip(radius, radii) / radius))
