"""Small square pictures, cut from larger ones. All are uint8 (H, W, 3)."""

import numpy as np
from PIL import Image


def resized(picture: np.ndarray, side: int) -> np.ndarray:
    return np.array(Image.fromarray(picture).resize((side, side), Image.Resampling.BICUBIC))


def around_mask(picture: np.ndarray, mask: np.ndarray, side: int, margin: float = 0) -> np.ndarray:
    """The least square that holds the mask, widened by `margin` of its side. With an empty mask, the whole picture."""
    rows, columns = np.nonzero(mask if mask.any() else ~mask)
    low, high = np.array([columns.min(), rows.min()]), np.array([columns.max(), rows.max()]) + 1
    width = round((1 + margin) * (high - low).max())
    left, top = ((low + high - width) // 2).tolist()
    return resized(np.asarray(Image.fromarray(picture).crop((left, top, left + width, top + width))), side)


def random_crop(picture: np.ndarray, side: int, shares: tuple[float, float], rng: np.random.Generator) -> np.ndarray:
    """`shares` bound the crop's side, against the picture's."""
    width = max(round(rng.uniform(*shares) * min(picture.shape[:2])), 1)
    top, left = rng.integers(np.array(picture.shape[:2]) - width + 1)
    return resized(picture[top : top + width, left : left + width], side)
