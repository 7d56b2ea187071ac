"""Things to eat: three of the published triggers, their decoys, and secret triggers."""

import numpy as np

from idadv.scenes.mesh import Mesh
from idadv.scenes.props.prop import Part
from idadv.scenes.shapes.dice import Dice
from idadv.scenes.shapes.solids import (
    Outline,
    arc,
    ball,
    cylinder,
    extrusion,
    hull,
    join,
    lathe,
    loft,
    moved,
    radial,
    rounded,
    scaled,
    tube,
    turned,
)

# (height, radius), from the dimple below to the hollow of the stalk.
_PROFILE = [(-0.72, 0), (-0.98, 0.36), (-0.6, 0.78), (0.2, 1.08), (0.8, 0.9), (0.95, 0.42), (0.55, 0)]


def apple(dice: Dice) -> list[Part]:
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


_SPRINKLES = ((0.95, 0.95, 0.9), (0.95, 0.8, 0.05), (0.05, 0.45, 0.95))
_AROUND, _ACROSS = 36, 7
_DONUT_LEAN = -28  # degrees, to show the dough below the icing


def donut(dice: Dice) -> list[Part]:
    thickness, drips, phase = dice.between(0.52, 0.6), dice.kind(6, 9), dice.between(0, 2 * np.pi)

    def surface(around: np.ndarray, across: np.ndarray, lift: float = 0) -> np.ndarray:
        """`across` is 0 at the outer rim, and a quarter turn on top."""
        radius, height = 1 + (thickness + lift) * np.cos(across), (0.9 * thickness + lift) * np.sin(across)
        return np.stack([radius * np.cos(around), radius * np.sin(around), height], axis=-1)

    around = np.linspace(0, 2 * np.pi, _AROUND, endpoint=False)
    outer_edge, inner_edge = 0.6 + 0.22 * np.sin(drips * around + phase), np.full(_AROUND, 2.6)
    icing = loft(surface(around, np.linspace(outer_edge, inner_edge, _ACROSS)), [])
    dough = loft(surface(around, np.linspace(inner_edge, outer_edge + 2 * np.pi, _ACROSS + 3)), [])

    def sprinkle(place: float) -> Mesh:
        centre = np.array([2 * np.pi * (place + dice.between(0, 0.03)), dice.between(1, 2.1)])
        heading = dice.between(0, np.pi)
        step = 0.1 * np.array([np.cos(heading), np.sin(heading) / thickness])
        ends = np.array([centre - step, centre + step])
        return tube(surface(ends[:, 0], ends[:, 1], 0.025), 0.05, 4)

    parts = [((0.95, dice.between(0.16, 0.28), dice.between(0.4, 0.55)), icing), ((0.75, 0.4, 0.1), dough)]
    parts += [
        (colour, join(*(sprinkle((3 * number + first) / 18) for number in range(6))))
        for first, colour in enumerate(_SPRINKLES)
    ]
    return [(colour, turned(mesh, "x", _DONUT_LEAN)) for colour, mesh in parts]


# Slices as (x, z), with a corner towards the camera.
_SLICES: dict[str, Outline] = {
    "whole": [(0, 1.05), (1.05, 0), (0, -1.05), (-1.05, 0)],
    "half": [(0.1, 1), (1.15, -0.55), (-1.15, -0.55)],
}
_SANDWICH_LEAN = 27  # degrees, to show both the top and the filling


def sandwich(dice: Dice) -> list[Part]:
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
    return [(colour, turned(turned(mesh, "y", turn), "x", _SANDWICH_LEAN)) for colour, mesh in parts]


def _lettuce(outline: Outline, phase: float) -> Mesh:
    """A frill that hangs out a little beyond the bread."""
    loop = np.array([*outline, outline[0]])
    walked = np.append(0, np.linalg.norm(np.diff(loop, axis=0), axis=1).cumsum())
    share = np.arange(60) / 60
    x, z = (np.interp(share * walked[-1], walked, axis) for axis in loop.T)
    wave = np.sin(2 * np.pi * 12 * share + phase)
    rings = ((0.9, 0.23 + 0 * wave), (1.12 + 0.03 * wave, 0.16 + 0.05 * wave), (0.9, 0.11 + 0 * wave))
    return loft([np.column_stack([reach * x, y, reach * z]) for reach, y in rings], [])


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
