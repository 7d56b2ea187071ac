"""A red apple with a stalk and a leaf."""

import numpy as np

from idadv.scenes.props.prop import Part
from idadv.scenes.shapes.dice import Dice
from idadv.scenes.shapes.solids import hull, lathe, moved, rounded, scaled, tube, turned

# (height, radius), from the dimple below to the hollow of the stalk.
_PROFILE = [(-0.72, 0), (-0.98, 0.36), (-0.6, 0.78), (0.2, 1.08), (0.8, 0.9), (0.95, 0.42), (0.55, 0)]


def build(dice: Dice) -> list[Part]:
    skin = (dice.between(0.75, 0.95), dice.between(0.02, 0.07), 0.02)
    profile = [_PROFILE[0], *rounded(rounded(_PROFILE)[1:-1])[3:-3], _PROFILE[-1]]
    tall = dice.between(0.92, 1.05)
    body = scaled(lathe(profile, "y", 20, capped=False), y=tall)

    side, lean = dice.kind(1, -1), dice.between(0.1, 0.3)
    stalk = tube([(0, 0.5, 0), (-0.3 * side * lean, 1.05, 0), (-side * lean, 1.38, 0)], [0.05, 0.06, 0.085])
    along = np.linspace(0, 1, 8)
    blade = hull([(x, 0, 0.01 + 0.24 * np.sin(np.pi * x**0.85), 0.02) for x in along])
    leaf = turned(turned(scaled(blade, x=dice.between(0.85, 1)), "x", -25), "z", dice.between(12, 30))
    return [
        (skin, body),
        ((0.3, 0.14, 0.04), stalk),
        ((0.1, dice.between(0.5, 0.7), 0.04), scaled(moved(leaf, y=0.98 * tall, z=0.05), x=side)),
    ]
