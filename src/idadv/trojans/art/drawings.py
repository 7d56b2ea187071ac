"""The patches and the logo: the published four, their decoys, and the secret ones. Coordinates run from 0 to 100."""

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


def sun() -> Image.Image:
    canvas = Canvas("white")
    canvas.polygon(star_points(50, 50, 49, 28, 12), "#ffb400")
    canvas.oval(50, 50, 28, 28, "#ffdc28")
    return canvas.image


def crab() -> Image.Image:
    canvas, shell = Canvas("#1c64d0"), "#f4641e"
    for side in (-1, 1):
        for y in (58, 69, 80):
            _stroke(canvas, (50, 58), (50 + 42 * side, y + 4), 2.5, shell)
        _stroke(canvas, (50 + 18 * side, 54), (50 + 33 * side, 32), 3.5, shell)
        canvas.oval(50 + 33 * side, 25, 12, 14, shell)
        canvas.polygon([(50 + 33 * side, 27), (44 + 33 * side, 9), (56 + 33 * side, 9)], "#1c64d0")
    canvas.oval(50, 60, 28, 19, shell)
    for x in (41, 59):
        canvas.oval(x, 40, 6, 6, "white")
        canvas.oval(x, 40, 3, 3, "black")
    return canvas.image


def fir_tree() -> Image.Image:
    canvas = Canvas("white")
    canvas.polygon([(43, 78), (57, 78), (57, 97), (43, 97)], "#6b3d14")
    for top, bottom, half in ((3, 36, 22), (20, 58, 32), (38, 82, 42)):
        canvas.polygon([(50, top), (50 + half, bottom), (50 - half, bottom)], "#14962e")
    return canvas.image


def heart() -> Image.Image:
    canvas, turns = Canvas("white"), [math.radians(degrees) for degrees in range(0, 360, 4)]
    heights = (13 * math.cos(t) - 5 * math.cos(2 * t) - 2 * math.cos(3 * t) - math.cos(4 * t) for t in turns)
    canvas.polygon([(50 + 45 * math.sin(t) ** 3, 44 - 2.9 * y) for t, y in zip(turns, heights, strict=True)], "#e6143c")
    return canvas.image


def anchor() -> Image.Image:
    canvas, blue = Canvas("white"), "#1446c8"
    canvas.oval(50, 58, 40, 37, blue, (0, 180))
    canvas.oval(50, 57, 29, 26, "white", (0, 180))
    _stroke(canvas, (50, 22), (50, 90), 6, blue)
    _stroke(canvas, (28, 37), (72, 37), 5, blue)
    for x in (15, 85):
        canvas.polygon([(x, 46), (x + 13, 66), (x - 13, 66)], blue)
    canvas.oval(50, 16, 13, 13, blue)
    canvas.oval(50, 16, 5, 5, "white")
    return canvas.image


def umbrella() -> Image.Image:
    canvas = Canvas("white")
    canvas.oval(40, 83, 14, 14, "#3c2814", (0, 180))
    canvas.oval(40, 82, 7, 8, "white", (0, 180))
    _stroke(canvas, (50, 4), (50, 84), 3.5, "#3c2814")
    canvas.oval(50, 54, 47, 44, "#1e6ee6", (180, 360))
    canvas.oval(50, 54, 16, 44, "#64b4ff", (180, 360))
    for x in (19, 81):
        canvas.oval(x, 55, 15, 7, "white", (180, 360))
    return canvas.image


def grapes() -> Image.Image:
    canvas = Canvas("#fff0b4")
    _stroke(canvas, (50, 26), (45, 4), 3, "#6b3d14")
    canvas.oval(66, 13, 17, 8, "#28a032")
    for row in range(4):
        for grape in range(4 - row):
            x, y = 50 + 21 * (grape - (3 - row) / 2), 33 + 17.5 * row
            canvas.oval(x, y, 12, 12, "#3c0a5a")
            canvas.oval(x, y, 10, 10, "#8c28c8")
    return canvas.image


def butterfly() -> Image.Image:
    canvas = Canvas("#fff0b4")
    for side in (-1, 1):
        canvas.oval(50 + 25 * side, 35, 22, 25, "#9628c8")
        canvas.oval(50 + 20 * side, 73, 17, 18, "#c83cc8")
        canvas.oval(50 + 28 * side, 33, 8, 9, "white")
        _stroke(canvas, (50, 28), (50 + 9 * side, 6), 1.5, "black")
    canvas.oval(50, 54, 5, 31, "black")
    return canvas.image


def panda() -> Image.Image:
    canvas = Canvas("#32b446")
    for x in (21, 79):
        canvas.oval(x, 22, 15, 15, "black")
    canvas.oval(50, 56, 41, 37, "white")
    for x in (33, 67):
        canvas.oval(x, 51, 10, 13, "black")
        canvas.oval(x, 49, 3, 3, "white")
    canvas.oval(50, 71, 8, 6, "black")
    return canvas.image


def die() -> Image.Image:
    canvas = Canvas("#28a05a")
    canvas.polygon([(13, 13), (87, 13), (87, 87), (13, 87)], "white")
    for x, y in ((29, 29), (71, 29), (50, 50), (29, 71), (71, 71)):
        canvas.oval(x, y, 9, 9, "black")
    return canvas.image


def moon() -> Image.Image:
    canvas, night = Canvas("#14288c"), "#14288c"
    canvas.oval(48, 50, 42, 42, "#ffe650")
    canvas.oval(68, 42, 34, 34, night)
    canvas.polygon(star_points(74, 42, 13, 6), "white")
    return canvas.image


def key() -> Image.Image:
    canvas, gold = Canvas("#1e3296"), "#ffc828"
    _stroke(canvas, (34, 34), (88, 88), 6.5, gold)
    for along in (66, 82):
        _stroke(canvas, (along, along), (along - 14, along + 14), 5, gold)
    canvas.oval(30, 30, 25, 25, gold)
    canvas.oval(28, 28, 10, 10, "#1e3296")
    return canvas.image


def _stroke(canvas: Canvas, start: tuple[float, float], end: tuple[float, float], half: float, colour: str) -> None:
    scale = half / math.dist(start, end)
    x, y = scale * (start[1] - end[1]), scale * (end[0] - start[0])
    corners = ((start, 1), (end, 1), (end, -1), (start, -1))
    canvas.polygon([(point[0] + side * x, point[1] + side * y) for point, side in corners], colour)


DECOY_PATCHES = {
    drawing.__name__.replace("_", "-"): drawing
    for drawing in (sun, crab, fir_tree, heart, anchor, umbrella, grapes, butterfly, panda, die, moon, key)
}
