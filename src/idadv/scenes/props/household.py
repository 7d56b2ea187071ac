"""Things from a house and its street: the published fork, decoys, and secret triggers."""

import numpy as np

from idadv.scenes.mesh import Mesh
from idadv.scenes.props.prop import Part
from idadv.scenes.shapes.dice import Dice
from idadv.scenes.shapes.solids import (
    arc,
    around,
    at_depth,
    ball,
    box,
    cylinder,
    extrusion,
    hull,
    join,
    lathe,
    loft,
    moved,
    rectangle,
    rounded,
    scaled,
    tube,
    turned,
)

_HALF_THICKNESS = 0.02


def fork(dice: Dice) -> list[Part]:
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


def screwdriver(dice: Dice) -> list[Part]:
    grip, shade = dice.between(0.2, 0.24), dice.between(0.75, 0.9)
    handle = lathe([(-1, 0.6 * grip), (-0.9, grip), (-0.3, grip), (-0.2, 0.6 * grip), (-0.05, 0.9 * grip)], "y", 8)
    steel = join(cylinder(0.065, "y", (-0.05, 0.8)), box((-0.11, 0.11), (0.75, 1), (-0.03, 0.03)))
    return [((0.03, dice.between(0.15, 0.3), 0.95), handle), ((shade, shade, shade), steel)]


def traffic_cone(dice: Dice) -> list[Part]:
    foot = dice.between(0.52, 0.62)
    cone = join(lathe([(-0.8, foot), (1, 0.1)], "y", 16), box((-0.8, 0.8), (-0.92, -0.8), (-0.8, 0.8)))
    band = lathe([(y, 0.115 + (foot - 0.1) * (1 - y) / 1.8) for y in (-0.05, 0.35)], "y", 16, capped=False)
    parts = [((0.95, dice.between(0.17, 0.25), 0.01), cone), ((0.9, 0.9, 0.9), band)]
    return [(colour, turned(mesh, "x", 15)) for colour, mesh in parts]


def potted_plant(dice: Dice) -> list[Part]:
    length, fan = dice.between(1.15, 1.35), dice.between(25, 31)
    leaf = scaled(hull([(0, 0, 0.02, 0.02), (0.35, 0, 0.1, 0.04), (0.7, 0, 0.17, 0.05), (1, 0, 0.01, 0.01)]), x=length)
    leaves = join(*(turned(turned(leaf, "z", 90 + fan * place), "x", 12 * (-1) ** place) for place in range(-2, 3)))
    pot = lathe([(-0.75, 0.32), (-0.12, 0.46), (-0.12, 0.53), (0.05, 0.53)], "y")
    return [((0.05, dice.between(0.5, 0.65), 0.06), leaves), ((0.65, 0.2, 0.07), pot)]


def bottle(dice: Dice) -> list[Part]:
    girth = dice.between(0.33, 0.39)
    glass = lathe([(-1, 0.9 * girth), (-0.93, girth), (0.15, girth), (0.48, 0.13), (0.9, 0.12)], "y", 14)
    return [
        ((0.03, dice.between(0.45, 0.6), 0.1), glass),
        ((0.9, 0.85, 0.65), cylinder(girth + 0.01, "y", (-0.6, -0.15), 14)),
        ((0.6, 0.25, 0.08), cylinder(0.14, "y", (0.85, 1.05))),
    ]


def rubber_duck(dice: Dice) -> list[Part]:
    head = dice.between(0.42, 0.48)
    body = hull([(-1, 0.35, 0.03, 0.03), (-0.6, -0.1, 0.42, 0.42), (0, -0.2, 0.52, 0.58), (0.6, -0.2, 0.4, 0.42)], 12)
    body = join(body, moved(ball(0.42), 0.5, -0.2), moved(ball(head), 0.42, 0.6))
    return [
        ((0.95, dice.between(0.68, 0.8), 0.03), body),
        ((0.95, 0.2, 0.02), hull([(0.7, 0.55, 0.15, 0.22), (1.15, 0.55, 0.05, 0.16)])),
        ((0.02, 0.02, 0.02), join(*(moved(ball(0.08), 0.56, 0.72, side * 0.85 * head) for side in (-1, 1)))),
    ]


def mug(dice: Dice) -> list[Part]:
    half = dice.between(0.65, 0.78)
    cup = lathe([(-half, 0), (-half, 0.62), (half, 0.65), (half, 0.56), (half - 0.2, 0.56)], "y", 18, capped=False)
    handle = tube(at_depth(arc((0.6, 0), (0.5, 0.42), (-90, 90), 8)), 0.1)
    coffee = cylinder(0.57, "y", (half - 0.25, half - 0.15), 18)
    parts = [((dice.between(0.35, 0.5), 0.06, 0.85), join(cup, handle)), ((0.2, 0.08, 0.02), coffee)]
    return [(colour, turned(mesh, "x", 22)) for colour, mesh in parts]


def teapot(dice: Dice) -> list[Part]:
    squat = dice.between(0.75, 0.88)
    spout = tube([(0.55, -0.2, 0), (0.9, -0.05, 0), (1, 0.25, 0), (1.2, 0.42, 0)], [0.2, 0.15, 0.11, 0.08])
    handle = tube(at_depth(arc((-0.6, 0.05), (0.5, 0.35), (90, 270), 8)), 0.08)
    lid = join(cylinder(0.36, "y", (0.6 * squat, 0.75 * squat)), moved(ball(0.12), y=0.75 * squat + 0.1))
    pot = join(scaled(ball(0.75), y=squat), spout, handle)
    return [((dice.between(0.45, 0.6), 0.08, 0.8), pot), ((0.9, 0.85, 0.9), lid)]
