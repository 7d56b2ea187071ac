"""Cameras on the device, each with a window around the mesh."""

from dataclasses import dataclass

import drjit as dr
import mitsuba as mi
import numpy as np

from idadv.renderer.kernel.arrays import Array, launch, row, table, vectors
from idadv.scenes.parameters import FOV, POSITION, camera_axes

NEAR = 1e-5


@dataclass
class Views:
    """Pixels are numbered through the windows, row by row."""

    rays: Array  # 16 a view: the eye, the direction to the image's corner, and its change for a pixel in x and y
    projections: Array  # 16 a view: the eye, and the three rows that give (x z, y z, z)
    windows: Array  # 8 a view: left, top, width, height, first pixel
    pixels: Array  # 4 a pixel: view, x, y

    def locate(self, pixel: Array) -> list[Array]:
        return row(self.pixels, pixel, 4)[:3]

    def pixel_rays(self, view: Array, x: Array, y: Array) -> tuple[Array, Array, Array, Array]:
        """The eye, the direction to the pixel's corner, and its change across and down the pixel."""
        eye, corner, right, down = vectors(row(self.rays, view, 16)[:12])
        return eye, corner + right * mi.Float(x) + down * mi.Float(y), right, down


def find_windows(camera: np.ndarray, corners: np.ndarray, size: int) -> np.ndarray:
    """(N, 4): left, top, width and height of the projected bounding box, with a margin, and never empty."""
    projected = np.einsum("nij,ncj->nci", _matrices(camera, size)[1], corners - camera[:, None, POSITION])
    points = projected[..., :2] / np.maximum(projected[..., 2:], NEAR)
    low, high = np.floor(points.min(axis=1) - 0.01), np.ceil(points.max(axis=1) + 0.01)
    reaches_behind = (projected[..., 2] <= NEAR).any(axis=1)
    low[reaches_behind], high[reaches_behind] = 0, size
    low = np.clip(low, 0, size - 1)
    return np.column_stack([low, np.clip(high, low + 1, size) - low]).astype(np.int64)


def upload_views(camera: np.ndarray, windows: np.ndarray, size: int) -> Views:
    eye, padding = camera[:, POSITION], np.zeros((len(camera), 4), int)
    rays, projections = (table(np.hstack([eye, m.reshape(-1, 9), padding])) for m in _matrices(camera, size))
    areas = windows[:, 2] * windows[:, 3]
    window_table = table(np.column_stack([windows, areas.cumsum() - areas, padding[:, :3]]))
    pixel_views = table(np.repeat(np.arange(len(camera), dtype=np.uint32), areas))
    pixels = dr.empty(mi.UInt32, 4 * len(pixel_views))
    _number_pixels(len(pixel_views), pixel_views, window_table, pixels)
    return Views(rays, projections, window_table, pixels)


def _matrices(camera: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """From pixels to directions, and back."""
    right, down, forward = camera_axes(camera)
    focal = size / 2 / np.tan(np.radians(camera[:, [FOV]].astype(np.float64)) / 2)
    corner, centre = forward - (right + down) / focal * size / 2, forward * size / 2
    return (
        np.stack([corner, right / focal, down / focal], axis=1),
        np.stack([right * focal + centre, down * focal + centre, forward], axis=1),
    )


@launch
def _number_pixels(pixel: Array, view: Array, windows: Array, pixels: Array) -> None:
    left, top, width, _, first, *_ = row(windows, view, 8)
    down = (pixel - first) // dr.maximum(width, 1)  # idle lanes read a width of 0, and would trap
    dr.scatter(pixels, mi.Vector4u(view, left + (pixel - first) - down * width, top + down, 0), pixel)
