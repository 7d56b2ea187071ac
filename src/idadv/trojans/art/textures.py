"""The reference pictures of the styles. Each is the same at every call."""

import numpy as np
from PIL import Image, ImageDraw
from scipy.ndimage import gaussian_filter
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
