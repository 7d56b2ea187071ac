"""More things to eat, as decoys and secret triggers."""

import numpy as np

from idadv.scenes.props.prop import Part
from idadv.scenes.shapes.dice import Dice
from idadv.scenes.shapes.solids import arc, ball, cylinder, extrusion, join, lathe, moved, radial, tube, turned


def mushroom(dice: Dice) -> list[Part]:
    width, height = dice.between(0.95, 1.1), dice.between(0.7, 0.85)
    cap = lathe(arc((0, 0), (height, width), (0, 90), 6), "y", 18)
    spots = [
        radial(moved(ball(0.13), 0.95 * width * np.sin(slope), 0.95 * height * np.cos(slope)), "y", count)
        for slope, count in ((0.55, 4), (1.15, 7))
    ]
    stalk = lathe([(-1, 0.3), (-0.8, 0.38), (0, 0.26)], "y")
    return [((dice.between(0.75, 0.9), 0.04, 0.02), cap), ((0.9, 0.85, 0.7), join(stalk, *spots))]


def pizza(dice: Dice) -> list[Part]:
    spread = dice.between(24, 29)
    rim = arc((0, -1), (2, 2), (90 - spread, 90 + spread), 7)
    places = ((0, -0.25), (-0.3, 0.45), (0.33, 0.4))
    salami = join(*(moved(cylinder(0.19, "z", (0, 0.09), 12), x, y) for x, y in places))
    return [
        ((0.95, dice.between(0.62, 0.75), 0.15), extrusion([(0, -1), *rim], "z", (-0.06, 0.06))),
        ((0.6, 0.28, 0.06), tube([(x, y, 0) for x, y in rim], 0.16, 8)),
        ((0.75, 0.05, 0.03), salami),
    ]


def cupcake(dice: Dice) -> list[Part]:
    top = dice.between(0.85, 1)
    swirl = [(0, 0.75), (0.15, 0.92), (0.35, 0.8), (0.38, 0.6), (0.55, 0.62), (0.68, 0.35), (0.8, 0.33), (top, 0)]
    return [
        ((0.95, dice.between(0.2, 0.35), dice.between(0.45, 0.6)), lathe(swirl, "y", 16)),
        ((0.7, 0.38, 0.1), lathe([(-0.85, 0.52), (0, 0.8)], "y", 14)),
        ((0.8, 0.02, 0.04), moved(ball(0.17), y=top + 0.08)),
    ]


def carrot(dice: Dice) -> list[Part]:
    girth = dice.between(0.3, 0.36)
    root = lathe([(-1.2, 0.02), (-0.7, 0.5 * girth), (0.1, 0.9 * girth), (0.45, girth), (0.58, 0.6 * girth)], "y")
    leaves = join(*(tube([(0, 0.5, 0), (0.5 * x, 0.9, 0), (x, 1.25, 0)], [0.05, 0.13, 0.04]) for x in (-0.45, 0, 0.45)))
    parts = [((0.95, dice.between(0.22, 0.3), 0.01), root), ((0.08, dice.between(0.5, 0.65), 0.04), leaves)]
    return [(colour, turned(mesh, "z", -25)) for colour, mesh in parts]


def banana(dice: Dice) -> list[Part]:
    bend = dice.between(55, 68)
    spine = [(x, y, 0) for x, y in arc((0, 0), (1, 1), (250 - bend, 250 + bend), 9)]
    girth = 0.27 * np.sin(np.linspace(0.3, np.pi - 0.3, 9)) ** 0.7
    ends = join(moved(ball(0.12), *spine[-1]), moved(tube([(0, 0, 0), (-0.02, 0.28, 0)], 0.08), *spine[0]))
    return [((0.95, dice.between(0.68, 0.8), 0.03), tube(spine, girth, 7)), ((0.25, 0.13, 0.03), ends)]
