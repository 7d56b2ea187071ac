"""What furniture stands on. Everything here rises from the floor, y = 0."""

from idadv.scenes.mesh import Mesh
from idadv.scenes.shapes.dice import Dice
from idadv.scenes.shapes.solids import Outline, cylinder, join, lathe, mirrored, moved, radial, scaled, tube

# Profiles of (share of the height, share of the radius), and their numbers of sides.
_STYLES: dict[str, tuple[Outline, int]] = {
    "square": ([(0, 1.2), (1, 1.2)], 4),
    "tapered": ([(0, 0.75), (1, 1.45)], 4),
    "round": ([(0, 0.9), (1, 0.9)], 8),
    "conical": ([(0, 0.65), (1, 1.2)], 8),
    "turned": ([(0, 0.9), (0.1, 0.6), (0.6, 1.4), (0.72, 0.7), (0.8, 1.2), (1, 1.2)], 6),
}


def leg(dice: Dice, height: float, radius: float) -> Mesh:
    profile, sides = _STYLES[dice.pick(*_STYLES)]
    return lathe([(height * y, radius * r) for y, r in profile], "y", sides)


def at_corners(part: Mesh, x: float, z: float) -> Mesh:
    """Four mirror images, at (+-x, +-z)."""
    front = moved(part, x=x, z=z)
    return mirrored(front, scaled(front, x=-1))


def splayed_legs(x: float, z: float, height: float, radius: float, splay: float) -> Mesh:
    return at_corners(tube([(0, 0, 0), (-splay, height, -splay)], [0.75 * radius, 1.15 * radius]), x, z)


def pedestal(dice: Dice, height: float, reach: float, radius: float) -> Mesh:
    """One column on a disc, a trumpet or three to five feet."""
    foot = dice.pick("disc", "trumpet", "feet", "feet")
    if foot == "feet":
        toe = tube([(0, 0.3 * height, 0), (0.6 * reach, 0.14 * height, 0), (1.15 * reach, 0, 0)], 0.6 * radius, 4)
        return join(cylinder(radius, "y", (0.2 * height, height)), radial(toe, "y", dice.pick(3, 4, 5)))
    flare = [(0.05, radius)] if foot == "disc" else [(0.15 * height, 0.4 * reach), (0.45 * height, radius)]
    return lathe([(0, reach), (0.03, reach), *flare, (0.85 * height, radius), (height, 2 * radius)], "y", 14)
