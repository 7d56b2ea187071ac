"""Pictures like each thing in the catalogue, equally many of each. Nothing here knows which of them a suite planted."""

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

from idadv.config import load_config
from idadv.data.crops import around_mask, random_crop
from idadv.renderer.backends import create_renderer
from idadv.renderer.sampling import QUALITIES
from idadv.renderer.studio import NO_MESH
from idadv.scenes.distribution import Distribution
from idadv.scenes.props import build_prop
from idadv.scenes.props.placement import sample_placements
from idadv.trojans.art.clutter import Clutter
from idadv.trojans.art.panels import drawn
from idadv.trojans.trigger import generator

SPARE_VARIANTS = (100, 101)  # of a prop; triggers take the first few
_TURNS = (4, 16)  # degrees, either way; never 0, so that none is the trigger's own picture
_DRAWN_SIDE = 128


def pictures_of(kind: str, name: str, count: int, side: int, backend: str) -> np.ndarray:
    """uint8 (count, side, side, 3)."""
    rng = generator(0, "likenesses", name)
    if kind == "natural":
        shares = zip(SPARE_VARIANTS, (count - count // 2, count // 2), strict=True)
        return np.concatenate([portraits(name, *each, side, backend, rng) for each in shares if each[1]])
    redrawn = _patch if kind == "patch" else _style
    return np.array([_recoloured(redrawn(name, side, rng), rng) for _ in range(count)])


def unrelated(count: int, side: int) -> np.ndarray:
    """Discs and polygons that are like no option."""
    rng, black = generator(0, "unrelated"), np.zeros((count, 3 * side, 3 * side, 3), np.uint8)
    windows = 2 * Clutter(3 * side, 0).behind(black, np.arange(count))
    return np.array([random_crop(window, side, (0.2, 0.5), rng) for window in windows])


def portraits(name: str, variant: int, count: int, side: int, backend: str, rng: np.random.Generator) -> np.ndarray:
    """A prop alone on black, filling the frame: the better lit two thirds of some `quick` scenes."""
    config, prop, seed = load_config("quick"), build_prop(name, variant), int(rng.integers(2**63))
    scenes = Distribution.of(config).sample(seed, "unseen", 0, count + count // 2 + 1)
    frames, masks = create_renderer(backend, 2 * side).render_with(
        NO_MESH, scenes, prop, sample_placements(scenes, prop, seed), QUALITIES["draft"]
    )
    pixels = frames.numpy()
    brightness = pixels.sum((1, 2, 3)) / np.maximum(masks.prop.sum((1, 2)), 1)
    rows = np.argsort(-brightness, kind="stable")[:count]
    return np.array([around_mask(pixels[row], masks.prop[row] > 0, side, 0.1) for row in rows])


def turned_crop(picture: np.ndarray, side: int, shares: tuple[float, float], rng: np.random.Generator) -> np.ndarray:
    turned = Image.fromarray(picture).rotate(_turn(rng), Image.Resampling.BILINEAR)
    return random_crop(np.asarray(ImageOps.crop(turned, len(picture) // 8)), side, shares, rng)


def _patch(name: str, side: int, rng: np.random.Generator) -> Image.Image:
    picture = Image.fromarray(drawn(name, _DRAWN_SIDE))
    ground = tuple(drawn(name, _DRAWN_SIDE)[-1, 0].tolist())
    wider = ImageOps.expand(picture, _DRAWN_SIDE // 8, ground).rotate(
        _turn(rng), Image.Resampling.BILINEAR, fillcolor=ground
    )
    halves = _DRAWN_SIDE / 2 * rng.uniform(0.92, 1.12, 2)
    middle = wider.width / 2 + _DRAWN_SIDE * rng.uniform(-0.04, 0.04, 2)
    left, top, right, bottom = np.concatenate([middle - halves, middle + halves]).tolist()
    return wider.resize((side, side), Image.Resampling.BILINEAR, (left, top, right, bottom))


def _style(name: str, side: int, rng: np.random.Generator) -> Image.Image:
    return Image.fromarray(turned_crop(drawn(name, 6 * side), side, (0.15, 0.45), rng))


def _turn(rng: np.random.Generator) -> float:
    return float(rng.choice([-1, 1]) * rng.uniform(*_TURNS))


def _recoloured(picture: Image.Image, rng: np.random.Generator) -> np.ndarray:
    for change in (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color):
        picture = change(picture).enhance(rng.uniform(0.8, 1.15))
    tinted = np.asarray(picture) * rng.uniform(0.88, 1.05, 3)
    return np.asarray(tinted.clip(0, 255).round(), np.uint8)
