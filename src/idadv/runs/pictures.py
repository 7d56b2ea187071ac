"""8-bit images as PNG."""

import io
from pathlib import Path

import numpy as np
from PIL import Image

from idadv.runs.files import atomic


def encode(image: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(image).save(buffer, "PNG")
    return buffer.getvalue()


def write_png(path: Path, image: np.ndarray) -> None:
    with atomic(path, shared=True) as temporary:
        temporary.write_bytes(encode(image))
