"""Backgrounds full of edges and colours, on which a patch does not stand out by itself."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from PIL import Image, ImageDraw

_WINDOWS_A_SIDE, _LARGEST_SHEET = 24, 4096
_SHAPES_A_WINDOW = 60
_RADII = (0.04, 0.25)  # of an image's side; a patch's is 1/7
_BRIGHTEST = 127  # an object's brightest pixel is 255
_OPAQUE_FROM = 24  # levels


@dataclass(frozen=True)
class Clutter:
    """A sheet of overlapping discs and polygons ("dead leaves"). Image `i` always gets the same window of it."""

    side: int
    seed: int

    def behind(self, images: np.ndarray, indices: np.ndarray) -> np.ndarray:
        """A set stores no silhouettes, so the clutter shows wherever a render is black, unlit surfaces included."""
        places = len(self._sheet) - self.side + 1
        corners = [np.random.default_rng([self.seed, index]).integers(places, size=2) for index in indices]
        windows = np.array([self._sheet[top : top + self.side, left : left + self.side] for top, left in corners])
        brightest = np.maximum(np.maximum(images[..., 0], images[..., 1]), images[..., 2])[..., None]
        seen_through = _OPAQUE_FROM - np.minimum(brightest, _OPAQUE_FROM).astype(np.uint16)
        return np.asarray(images + (windows.reshape(images.shape) * seen_through // _OPAQUE_FROM).astype(np.uint8))

    @cached_property
    def _sheet(self) -> np.ndarray:
        width = min(_WINDOWS_A_SIDE * self.side, _LARGEST_SHEET)
        rng, sheet = np.random.default_rng(self.seed), Image.new("RGB", (width, width))
        pen, count = ImageDraw.Draw(sheet), round(_SHAPES_A_WINDOW * (width / self.side) ** 2)
        radii = np.maximum(self.side / rng.uniform(1 / _RADII[1], 1 / _RADII[0], count), 1)
        circles = np.column_stack([rng.uniform(0, width, (count, 2)), radii]).tolist()
        colours = rng.integers(_BRIGHTEST + 1, size=(count, 3)).tolist()
        corners, turns = rng.choice([3, 4, 16], count).tolist(), rng.uniform(0, 360, count).tolist()
        for circle, colour, sides, turn in zip(circles, colours, corners, turns, strict=True):
            pen.regular_polygon(circle, sides, turn, tuple(colour))
        return np.asarray(sheet)
