"""A stout fork with a blue handle, tines up: a slender one would lose its tines in a small image."""

import numpy as np

from idadv.scenes.mesh import Mesh
from idadv.scenes.props.prop import Part
from idadv.scenes.shapes.dice import Dice
from idadv.scenes.shapes.solids import around, extrusion, join, loft, moved, rectangle, rounded

_HALF_THICKNESS = 0.02


def build(dice: Dice) -> list[Part]:
    tines, half_width, grip = dice.kind(4, 3), dice.between(0.37, 0.41), dice.between(0.17, 0.2)
    half_tine = half_width / (2 * tines - 1)
    tine = _strip([(0.42, half_tine), (0.65, half_tine), (0.85, 0.85 * half_tine), (1, 0.35 * half_tine)])
    head = _strip([(-0.2, 0.07), (0.05, 0.08), (0.14, 0.18), (0.23, 0.85 * half_width), (0.42, half_width)])
    steel = join(head, *(moved(tine, x) for x in np.linspace(half_tine - half_width, half_width - half_tine, tines)))
    steel.vertices[:, 2] += 0.45 * np.square(np.maximum(steel.vertices[:, 1] - 0.42, 0))
    outline = rounded(rounded([(-0.12, -0.07), (0.12, -0.07), (grip, -0.95), (-grip, -0.95)], 0.1))
    shade = dice.between(0.75, 0.9)
    return [
        ((shade, shade, shade), steel),
        ((0.03, dice.between(0.15, 0.3), 0.95), extrusion(outline, "z", around(0, 0.05))),
    ]


def _strip(stations: list[tuple[float, float]]) -> Mesh:
    """A flat piece along y, through stations of (y, half width)."""
    thickness = around(0, _HALF_THICKNESS)
    return loft([[(x, y, z) for x, z in rectangle(around(0, half), thickness)] for y, half in stations])
