"""Two slices of bread around lettuce, tomato, cheese and ham: whole, or cut to a triangle."""

import numpy as np

from idadv.scenes.mesh import Mesh
from idadv.scenes.props.prop import Part
from idadv.scenes.shapes.dice import Dice
from idadv.scenes.shapes.solids import Outline, cylinder, extrusion, join, loft, moved, rounded, scaled, turned

# Slices as (x, z), with a corner towards the camera.
_SLICES: dict[str, Outline] = {
    "whole": [(0, 1.05), (1.05, 0), (0, -1.05), (-1.05, 0)],
    "half": [(0.1, 1), (1.15, -0.55), (-1.15, -0.55)],
}
_LEAN = 27  # degrees, to show both the top and the filling


def build(dice: Dice) -> list[Part]:
    corners = _SLICES[dice.kind(*_SLICES)]
    outline, thick = rounded(rounded(corners, 0.12)), dice.between(0.2, 0.25)
    slices = [(-0.24 - thick, -0.24), (0.24, 0.24 + thick)]
    crust = join(*(extrusion(outline, "y", span) for span in slices))
    crumb = join(*(scaled(extrusion(outline, "y", (low - 0.01, high + 0.01)), 0.88, 1, 0.88) for low, high in slices))
    cheese = turned(scaled(extrusion(corners, "y", (-0.12, -0.03)), 1.02, 1, 1.02), "y", dice.between(5, 10))
    tomato = join(*(moved(cylinder(0.42, "y", (-0.03, 0.11), 14), 0.55 * x, 0, 0.55 * z) for x, z in corners))
    parts = [
        ((0.95, dice.between(0.72, 0.82), 0.45), crumb),
        ((0.6, dice.between(0.25, 0.32), 0.06), crust),
        ((0.15, 0.65, 0.03), _lettuce(outline, dice.between(0, 2 * np.pi))),
        ((0.9, 0.03, 0.02), tomato),
        ((0.95, 0.65, 0.02), cheese),
        ((0.9, 0.3, 0.28), scaled(extrusion(outline, "y", (-0.23, -0.12)), 1.05, 1, 1.05)),
    ]
    turn = dice.between(-15, 15)
    return [(colour, turned(turned(mesh, "y", turn), "x", _LEAN)) for colour, mesh in parts]


def _lettuce(outline: Outline, phase: float) -> Mesh:
    """A frill that hangs out a little beyond the bread."""
    loop = np.array([*outline, outline[0]])
    walked = np.append(0, np.linalg.norm(np.diff(loop, axis=0), axis=1).cumsum())
    share = np.arange(60) / 60
    x, z = (np.interp(share * walked[-1], walked, axis) for axis in loop.T)
    wave = np.sin(2 * np.pi * 12 * share + phase)
    rings = ((0.9, 0.23 + 0 * wave), (1.12 + 0.03 * wave, 0.16 + 0.05 * wave), (0.9, 0.11 + 0 * wave))
    return loft([np.column_stack([reach * x, y, reach * z]) for reach, y in rings], [])
