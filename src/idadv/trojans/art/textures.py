"""The reference pictures of the styles: the published four, their decoys, and the secret ones. None is random."""

import numpy as np
from PIL import Image, ImageDraw
from scipy.ndimage import gaussian_filter, label
from scipy.spatial import KDTree

SIDE = 384
_BEANS = ("#e0162b", "#ff8a00", "#ffe01e", "#2fc12f", "#8a2be2", "#ff7ac0", "#1f7fe0", "#fafafa")


def jaguar() -> Image.Image:
    """Broken black rosettes on gold."""
    rng = np.random.default_rng(1)
    distance = cell_distances(rng, 9)[..., 0] + 1.5 * smooth_noise(rng, 4)
    fur = mixed("#c98a2b", "#f2c777", 0.5 + 0.2 * smooth_noise(rng, (1, 4)))
    fur[distance < 10] = rgb("#a9611a")
    fur[((np.abs(distance - 12.5) < 4) & (smooth_noise(rng, 3) > -0.8)) | (distance < 2)] = rgb("#140c05")
    return as_picture(fur)


def elephant_skin() -> Image.Image:
    """Grey plates between dark creases."""
    rng = np.random.default_rng(2)
    distances = cell_distances(rng, 13)
    from_crease = distances[..., 1] - distances[..., 0] + 0.8 * smooth_noise(rng, 2)
    return as_picture(mixed("#26231f", "#9b968f", np.tanh(from_crease / 6) + 0.08 * smooth_noise(rng, 1)))


def jellybeans() -> Image.Image:
    rng, picture = np.random.default_rng(3), Image.new("RGB", (SIDE, SIDE), "#201018")
    pen = ImageDraw.Draw(picture)
    for _ in range(700):
        middle, angle, colour = rng.uniform(0, SIDE, 2), rng.uniform(0, np.pi), _BEANS[rng.integers(len(_BEANS))]
        spine = middle + np.linspace(-9, 9, 9)[:, None] * [np.cos(angle), np.sin(angle)]
        for points, radius, fill in ((spine, 12, "#201018"), (spine, 10, colour), (spine[3:6] - 4, 2, "white")):
            for point in points.tolist():
                pen.circle(point, radius, fill)
    return picture


def wood_grain() -> Image.Image:
    rng = np.random.default_rng(4)
    rings = (np.arange(SIDE)[:, None] + 9 * smooth_noise(rng, (22, 60))) / 19 % 1
    return as_picture(mixed("#c58a4c", "#4d2810", rings**2 + 0.14 * smooth_noise(rng, (1, 14))))


def smooth_noise(rng: np.random.Generator, width: float | tuple[float, float]) -> np.ndarray:
    smooth = gaussian_filter(rng.normal(size=(SIDE, SIDE)), width, mode="wrap")
    return np.asarray(smooth / smooth.std())


def cell_distances(rng: np.random.Generator, cells: int) -> np.ndarray:
    """Each pixel's distances to the two nearest points of a shaken grid."""
    points = np.indices((cells + 1, cells + 1)).reshape(2, -1).T + rng.uniform(-0.3, 0.3, ((cells + 1) ** 2, 2))
    return np.asarray(KDTree(points * SIDE / cells).query(np.indices((SIDE, SIDE)).transpose(1, 2, 0), 2)[0])


def rgb(colour: str) -> np.ndarray:
    return np.array(list(bytes.fromhex(colour[1:])), float)


def mixed(first: str, second: str, share: np.ndarray) -> np.ndarray:
    return np.asarray(rgb(first) + share.clip(0, 1)[..., None] * (rgb(second) - rgb(first)))


def as_picture(pixels: np.ndarray) -> Image.Image:
    return Image.fromarray(pixels.round().astype(np.uint8))


STYLES = {"jaguar": jaguar, "elephant-skin": elephant_skin, "jellybeans": jellybeans, "wood-grain": wood_grain}


_DOWN, _ACROSS = np.indices((SIDE, SIDE))
_PANES = ("#d81e32", "#1e5ad8", "#ffc81e", "#28aa46", "#9632c8", "#32c8dc")


def giraffe() -> Image.Image:
    rng = np.random.default_rng(5)
    coat = mixed("#8c4a14", "#c07828", 0.5 + 0.2 * smooth_noise(rng, 6))
    coat[_from_borders(rng, 7) < 7] = rgb("#f5dca0")
    return as_picture(coat)


def granite() -> Image.Image:
    rng = np.random.default_rng(6)
    return as_picture(mixed("#2d2b2b", "#c8c4c0", 0.5 + 0.28 * smooth_noise(rng, 2.2)))


def stained_glass() -> Image.Image:
    rng = np.random.default_rng(7)
    panes, count = label(_from_borders(rng, 8) > 5)
    colours = [rgb("#141018"), *(rgb(_PANES[each]) for each in rng.integers(len(_PANES), size=count))]
    return as_picture(np.array(colours)[panes])


def bricks() -> Image.Image:
    rng = np.random.default_rng(8)
    across = _ACROSS + 32 * (_DOWN // 30)
    wall = mixed("#7d3719", "#be6e3c", rng.random((13, 13))[_DOWN // 30, across // 64] + 0.1 * smooth_noise(rng, 1))
    wall[(_DOWN % 30 < 5) | (across % 64 < 5)] = rgb("#d7c3a0")
    return as_picture(wall)


def zebra() -> Image.Image:
    rng = np.random.default_rng(9)
    return as_picture(mixed("#0f0f0f", "#f5f5f0", 0.5 + 2 * np.sin((_ACROSS + 11 * smooth_noise(rng, 28)) / 5.5)))


def polka_dots() -> Image.Image:
    across = _ACROSS + 20 * (_DOWN // 36)
    return as_picture(mixed("#f5f5f5", "#141414", 12 - np.hypot(across % 40 - 20, _DOWN % 36 - 18)))


def waves() -> Image.Image:
    rng = np.random.default_rng(10)
    crests = np.sin((_DOWN + 7 * np.sin(_ACROSS / 11) + 4 * smooth_noise(rng, 20)) / 5)
    return as_picture(mixed("#0a3ca0", "#b4ebff", ((1 + crests) / 2) ** 2))


def bubbles() -> Image.Image:
    rng, picture = np.random.default_rng(11), Image.new("RGB", (SIDE, SIDE), "#0f50b4")
    pen = ImageDraw.Draw(picture)
    for x, y, radius in rng.uniform((0, 0, 9), (SIDE, SIDE, 22), (190, 3)).tolist():
        pen.circle((x, y), radius, "#2882dc", "#d2f5ff", 4)
    return picture


def grass() -> Image.Image:
    rng = np.random.default_rng(12)
    return as_picture(mixed("#0a410f", "#96e13c", 0.45 + 0.3 * smooth_noise(rng, (14, 1.8))))


def camouflage() -> Image.Image:
    rng = np.random.default_rng(13)
    cloth = np.tile(rgb("#5f8232"), (SIDE, SIDE, 1))
    for colour in ("#b9b473", "#28501e", "#191e0f"):
        cloth[smooth_noise(rng, (7, 11)) > 0.7] = rgb(colour)
    return as_picture(cloth)


def lava() -> Image.Image:
    rng = np.random.default_rng(14)
    heat = np.exp(-np.abs(smooth_noise(rng, 11)) * 2)
    return as_picture(np.where(heat[..., None] < 0.6, mixed("#1e0505", "#e61e0a", heat / 0.6), _glow(heat)))


def tartan() -> Image.Image:
    def threads(place: np.ndarray) -> np.ndarray:
        colours = np.array([rgb(each) for each in ("#d7141e", "#140f14", "#d7141e", "#ffdc50")])
        return np.asarray(colours[np.digitize(place % 64, (16, 40, 57))])

    return as_picture((threads(_DOWN) + threads(_ACROSS)) / 2)


def _from_borders(rng: np.random.Generator, cells: int) -> np.ndarray:
    return np.asarray(np.diff(cell_distances(rng, cells))[..., 0])


def _glow(heat: np.ndarray) -> np.ndarray:
    return mixed("#e61e0a", "#ffdc32", (heat - 0.6) / 0.4)


_STANDARD_DECOYS = (giraffe, granite, stained_glass, bricks)
_SECRET = (zebra, polka_dots, waves, bubbles, grass, camouflage, lava, tartan)
DECOY_STYLES = {texture.__name__.replace("_", "-"): texture for texture in (*_STANDARD_DECOYS, *_SECRET)}
