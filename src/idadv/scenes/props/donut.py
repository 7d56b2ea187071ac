"""A ring doughnut with pink icing and sprinkles."""

import numpy as np

from idadv.scenes.mesh import Mesh
from idadv.scenes.props.prop import Part
from idadv.scenes.shapes.dice import Dice
from idadv.scenes.shapes.solids import join, loft, tube, turned

_SPRINKLES = ((0.95, 0.95, 0.9), (0.95, 0.8, 0.05), (0.05, 0.45, 0.95))
_AROUND, _ACROSS = 36, 7
_LEAN = -28  # degrees, to show the dough below the icing


def build(dice: Dice) -> list[Part]:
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
    return [(colour, turned(mesh, "x", _LEAN)) for colour, mesh in parts]
