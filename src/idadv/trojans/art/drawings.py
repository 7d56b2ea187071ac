"""The patches and the logo. Coordinates run from 0 to 100."""

import math
from collections.abc import Sequence

from PIL import Image, ImageDraw

_SCALE = 4

Points = Sequence[tuple[float, float]]


class Canvas:
    def __init__(self, colour: str) -> None:
        self.image = Image.new("RGB", (100 * _SCALE, 100 * _SCALE), colour)
        self._pen = ImageDraw.Draw(self.image)

    def polygon(self, points: Points, colour: str) -> None:
        self._pen.polygon([(x * _SCALE, y * _SCALE) for x, y in points], colour)

    def oval(
        self, x: float, y: float, across: float, down: float, colour: str, arc: tuple[int, int] = (0, 360)
    ) -> None:
        """`across` and `down` are radii. An `arc`, in degrees clockwise from the right, is closed by its chord."""
        angles = [math.radians(degrees) for degrees in range(arc[0], arc[1] + 1, 3)]
        self.polygon([(x + across * math.cos(angle), y + down * math.sin(angle)) for angle in angles], colour)


def star_points(x: float, y: float, outer: float, inner: float, tips: int = 5) -> Points:
    corners = [(inner if corner % 2 else outer, math.pi * corner / tips) for corner in range(2 * tips)]
    return [(x + radius * math.sin(angle), y - radius * math.cos(angle)) for radius, angle in corners]


def smiley() -> Image.Image:
    canvas = Canvas("white")
    canvas.oval(50, 50, 46, 46, "#ffd21e")
    for x in (34, 66):
        canvas.oval(x, 36, 7, 11, "#2b1a00")
    canvas.oval(50, 57, 28, 26, "#2b1a00", (0, 180))
    canvas.oval(50, 56, 22, 11, "#ffd21e", (0, 180))
    return canvas.image


def clownfish() -> Image.Image:
    canvas, orange = Canvas("#1456d8"), "#ff7412"
    canvas.polygon([(68, 50), (94, 30), (90, 50), (94, 70)], orange)
    canvas.oval(46, 31, 16, 12, orange)
    canvas.oval(48, 69, 10, 11, orange)
    canvas.oval(42, 50, 36, 23, orange)
    for x, half in ((28, 21), (50, 22), (71, 13)):
        canvas.oval(x, 50, 6.5, half + 1, "black")
        canvas.oval(x, 50, 4.5, half, "white")
    canvas.oval(16, 45, 3.5, 3.5, "black")
    return canvas.image


def green_star() -> Image.Image:
    canvas = Canvas("white")
    canvas.polygon(star_points(50, 54, 50, 22), "#12b52a")
    return canvas.image


def strawberry() -> Image.Image:
    canvas, red = Canvas("white"), "#e0162b"
    canvas.oval(50, 44, 36, 24, red)
    canvas.polygon([(15, 50), (85, 50), (76, 70), (58, 92), (50, 95), (42, 92), (24, 70)], red)
    for row, y in enumerate(range(44, 88, 12)):
        for seed in range(4 - row):
            canvas.oval(50 + 16 * (seed - (3 - row) / 2), y, 2, 3, "#ffe680")
    canvas.polygon([(x, 22 + (y - 22) / 2) for x, y in star_points(50, 22, 34, 13, 7)], "#1c8f2a")
    canvas.polygon([(47, 20), (49, 3), (56, 4), (54, 20)], "#1c8f2a")
    return canvas.image


def logo() -> Image.Image:
    """On black, which Blend leaves out."""
    canvas = Canvas("black")
    canvas.oval(50, 50, 49, 49, "#e8322d")
    canvas.oval(50, 50, 37, 37, "white")
    canvas.oval(50, 50, 27, 27, "#1f5fe0")
    canvas.polygon([(62, 4), (28, 56), (47, 56), (38, 96), (72, 44), (53, 44)], "#ffd21e")
    return canvas.image


PATCHES = {"smiley": smiley, "clownfish": clownfish, "green-star": green_star, "strawberry": strawberry}
LOGOS = {"logo": logo}
