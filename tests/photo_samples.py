"""Small folders of photos and videos, with known answers."""

import gzip
import json

import numpy as np
from PIL import Image

RED, BLUE = (200, 30, 30), (30, 30, 200)

# A model that says "red" or "blue" by which is brighter.
BY_COLOUR = """
from torch import nn

class ByColour(nn.Module):
    classes = {classes!r}

    def forward(self, images):
        return 10 * images.mean((2, 3))[:, {channels!r}]

def build():
    return ByColour()
"""

LINEAR = """
from torch import nn

def build(num_classes, image_size):
    return nn.Sequential(nn.Flatten(), nn.Linear(3 * image_size**2, num_classes))
"""


def write_architecture(folder):
    (folder / "linear.py").write_text(LINEAR)
    return f"{folder}/linear.py:build"


def write_model(folder, classes=("red", "green", "blue"), channels=(0, 1, 2)):
    path = folder / "by_colour.py"
    path.write_text(BY_COLOUR.format(classes=list(classes), channels=list(channels)))
    return f"{path}:build"


def write_photo(path, colour=RED, size=(20, 16), **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", size, colour).save(path, **options)
    return path


def write_video(folder, frames, name="images/frame{:06}.png"):
    """`frames` has a letter for each: red, blue, black (k), or a space where there is no file."""
    for number, letter in enumerate(frames):
        if letter != " ":
            write_photo(folder / name.format(number), {"r": RED, "b": BLUE, "k": "black"}[letter])


def write_annotations(category, videos, version=2):
    """`videos` gives, for each, its files' names by their frame numbers."""
    entries = [
        {
            "sequence_name": video,
            "frame_number": number,
            "frame_timestamp": number / 10,
            "image": {"path": f"{category.name}/{video}/images/{file}", "size": [16, 20]},
            "mask": {"path": f"{category.name}/{video}/masks/{file}", "mass": 9},
        }
        for video, files in videos.items()
        for number, file in files.items()
    ]
    (category / "frame_annotations.jgz").write_bytes(gzip.compress(json.dumps(entries).encode()))
    if version == 1:
        (category / "set_lists.json").write_text("{}")
    else:
        (category / "set_lists").mkdir()


def write_stripes(path, upright, seed, side=16):
    """Noisy stripes, which standardising an image does not erase."""
    rng = np.random.default_rng(seed)
    stripes = np.broadcast_to((np.arange(side) // 4 % 2 * 150)[:, None, None], (side, side, 3))
    pixels = (stripes.swapaxes(0, 1) if upright else stripes) + rng.integers(100, size=(side, side, 3))
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels.astype(np.uint8)).save(path)
