"""Augmentation of 8-bit images."""

import numpy as np

from idadv.config.schema import Augmentation

DRAWS_AN_IMAGE = 6


def augmented(images: np.ndarray, settings: Augmentation, draws: np.ndarray) -> np.ndarray:
    """`draws` is uniform on [0, 1), of shape (n, DRAWS_AN_IMAGE). What a shift uncovers is black."""
    if not (settings.flip or settings.shift or settings.shuffle_colours):
        return images
    _, height, width, _ = images.shape
    reach = (settings.shift * np.array([height, width])).astype(int)
    flips = (draws[:, 0] < 0.5) & settings.flip
    shifts = (draws[:, 1:3] * (2 * reach + 1)).astype(int) - reach
    colours = draws[:, 3:].argsort(axis=1)

    result = np.zeros_like(images)
    for target, image, flip, (down, right), colour in zip(result, images, flips, shifts, colours, strict=True):
        source = (image[:, ::-1] if flip else image)[_kept(-down, height), _kept(-right, width)]
        window = target[_kept(down, height), _kept(right, width)]
        for channel in range(3):  # NumPy copies whole planes faster than mirrored pixels
            window[..., channel] = source[..., colour[channel] if settings.shuffle_colours else channel]
    return result


def _kept(shift: int, side: int) -> slice:
    return slice(max(shift, 0), side + min(shift, 0))
