"""Render one batch: find the touched pixels, then sample in stages, each for the cells still in doubt."""

import drjit as dr
import mitsuba as mi
import numpy as np

from idadv.config.schema import MAX_LIGHTS
from idadv.renderer.kernel import rays
from idadv.renderer.kernel.arrays import Array, opaque, table, zeros
from idadv.renderer.kernel.film import Film, add, develop, errors, find_peaks
from idadv.renderer.kernel.footprint import MISS, find_footprint
from idadv.renderer.kernel.geometry import Geometry
from idadv.renderer.kernel.views import upload_views
from idadv.renderer.sampling import LANES, STAGES, Sampling, lattice
from idadv.scenes.parameters import COLOUR, POSITION, SIZE, Scenes, heading, light_axes

# A job is a cell to sample: its pixel, that pixel's place among those traced, its light, and its own number.
PIXEL, PLACE, LIGHT, CELL = range(4)

_SMALL_OBJECT = 256  # pixels; below this an object is all edge, and cheap, so its tolerance tightens


class Batch:
    """Scenes come view by view, the same number for each window. The lists of work are kept on the host."""

    def __init__(self, geometry: Geometry, scenes: Scenes, windows: np.ndarray, size: int, max_lanes: int) -> None:
        self.geometry, self.images, self.size, self.max_lanes = geometry, len(scenes), size, max_lanes
        self.sets = len(scenes) // len(windows)
        self.window_ends = (windows[:, 2] * windows[:, 3]).cumsum()
        self.rectangles, colours, self.reaches = _upload_lights(scenes, geometry.corners)
        views = upload_views(scenes.camera[:: self.sets], windows, size)
        self.footprint = find_footprint(geometry, views, max_lanes)
        cells = int(self.window_ends[-1]) * self.sets * MAX_LIGHTS
        self.film = Film(views, opaque(self.sets), colours, zeros(mi.Float, 4 * cells), zeros(mi.Float, cells))
        self.first_hits = np.zeros(self.window_ends[-1], np.uint8)  # of each pixel's first eight rays

    def render(self, sampling: Sampling, linear: bool) -> Array:
        """Flat pixels, on the device."""
        frames = zeros(mi.Float if linear else mi.UInt8, self.images * self.size**2 * 3)
        pixels = np.flatnonzero(self.footprint.numpy() != MISS)
        if not len(pixels):
            return frames
        spots, points = table(pixels[:, None] * self.sets + np.arange(self.sets)), table(lattice())
        view = np.searchsorted(self.window_ends, pixels, side="right")
        jobs = self._first_jobs(pixels, view)
        tolerance = sampling.tolerance * np.sqrt(np.minimum(np.bincount(view) / _SMALL_OBJECT, 1))
        for before, total in zip((0, *STAGES), STAGES, strict=False):
            stage = rays.Stage(points, opaque(before), opaque(total - before), opaque(sampling.noise_seed))
            samples, at_once = dr.opaque(mi.Float, total), self.max_lanes // (total - before)
            for first in range(0, len(jobs), at_once):
                self._sample(jobs[first : first + at_once], stage, total - before, samples)
            peaks = zeros(mi.UInt32, self.images)
            find_peaks(len(spots), self.film, spots, peaks)
            if total >= sampling.most:
                break
            if total < sampling.least:
                continue
            error = errors(len(jobs), self.film, table(jobs[:, CELL]), samples, peaks, self.footprint).numpy()
            jobs = jobs.compress(error > tolerance[jobs[:, LIGHT] // (self.sets * MAX_LIGHTS)], axis=0)
            if not len(jobs):
                break
        develop(len(spots), self.film, spots, peaks, opaque(self.size), frames)
        return frames

    @property
    def coverage(self) -> np.ndarray:
        hits = np.add.reduceat(self.first_hits, np.append(0, self.window_ends[:-1]), dtype=np.int64)
        return np.repeat(hits / (LANES * self.size**2), self.sets)

    def _first_jobs(self, pixels: np.ndarray, view: np.ndarray) -> np.ndarray:
        stride = self.sets * MAX_LIGHTS
        which, slot = np.nonzero(self.reaches.reshape(-1, stride)[view])
        jobs = np.empty((len(which), 4), np.uint32)
        jobs[:, PIXEL] = pixels[which]
        jobs[:, LIGHT] = view[which] * stride + slot
        jobs[:, CELL] = jobs[:, PIXEL] * stride + slot
        return jobs

    def _sample(self, jobs: np.ndarray, stage: rays.Stage, count: int, samples: Array) -> None:
        """Trace each pixel once, however many lights and light sets ask for it."""
        scene, views = self.geometry.scene, self.film.views
        pixels = number_pixels(jobs)
        faces = dr.empty(mi.UInt32, len(pixels) * count)
        rays.trace(scene, views, stage, self.footprint, table(pixels), faces)
        sums = rays.shade(self.geometry, views, stage, self.rectangles, faces, table(jobs))
        add(self.film, table(jobs[:, CELL]), sums, samples)
        if count == STAGES[0]:
            self.first_hits[pixels] = np.bitwise_count(np.packbits(faces.numpy() != MISS))


def number_pixels(jobs: np.ndarray) -> np.ndarray:
    """The jobs' pixels, each once. Every job is told its pixel's place among them."""
    new_pixel = np.append(True, jobs[1:, PIXEL] != jobs[:-1, PIXEL])
    jobs[:, PLACE] = new_pixel.cumsum() - 1
    return jobs[:, PIXEL].compress(new_pixel)


def shine_towards(scenes: Scenes, corners: np.ndarray) -> np.ndarray:
    """(N, 4): the lights that have part of a box in front of them. `corners` is (8, 3), or (N, 8, 3)."""
    normal = heading(scenes.lights)
    furthest = (normal @ corners.swapaxes(-1, -2)).max(axis=-1)
    return np.asarray(scenes.used & (furthest > (normal * scenes.lights[..., POSITION]).sum(axis=-1)))


def _upload_lights(scenes: Scenes, corners: np.ndarray) -> tuple[Array, Array, np.ndarray]:
    """Rectangles, colours, and which lights are worth sampling."""
    lights = scenes.lights
    across, along, _ = light_axes(lights)
    half_size = lights[..., SIZE] / 2
    rectangles = [lights[..., POSITION], across * half_size[..., :1], along * half_size[..., 1:]]
    reaches = shine_towards(scenes, corners)
    reaches[:, 0] |= ~reaches.any(axis=1)  # a dark scene still needs camera rays, for its coverage
    area = lights[..., SIZE].prod(axis=-1)
    brightest = area / (np.pi * np.square(lights[..., POSITION]).sum(axis=-1) + area + 1e-30)
    return (
        table(np.concatenate([*rectangles, np.zeros((*area.shape, 7))], axis=-1)),
        table(np.concatenate([lights[..., COLOUR] * scenes.used[..., None], brightest[..., None]], axis=-1)),
        reaches,
    )
