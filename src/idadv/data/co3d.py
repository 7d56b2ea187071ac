"""Co3D's annotations. A frame's place in its video is there, and need not be the number in its file's name."""

import gzip
import json
import zlib
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

from idadv.errors import IdadvError

ANNOTATIONS = "frame_annotations.jgz"
MAX_FRAME_NUMBER = 10**7  # a search stores it as float32
_MAX_BYTES = 1 << 30  # unpacked


class Annotation(NamedTuple):
    video: str
    file: str
    number: int
    pixels: int | None


def co3d_version(category: Path) -> str | None:
    if not (category / ANNOTATIONS).is_file():
        return None
    if (category / "set_lists").is_dir():
        return "Co3D v2"
    return "Co3D v1" if (category / "set_lists.json").is_file() else "Co3D"


def read_annotations(category: Path) -> dict[str, list[Annotation]]:
    """Each video's frames, in order. Empty where there is no such file."""
    path = category / ANNOTATIONS
    if not path.is_file():
        return {}
    videos: dict[str, list[Annotation]] = defaultdict(list)
    try:
        for frame in json.loads(_unpacked(path), object_hook=_essentials):
            videos[frame.video].append(frame)
        for video, frames in videos.items():
            frames.sort(key=lambda frame: frame.number)
            if len({frame.number for frame in frames}) < len(frames):
                raise ValueError(f"two frames of {video} have one number")
    except PermissionError:
        raise
    except (OSError, EOFError, zlib.error, ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise IdadvError(f"{path} does not hold Co3D's annotations ({error}); download it again.") from None
    return dict(videos)


def _unpacked(path: Path) -> bytearray:
    text = bytearray()
    with gzip.open(path) as file:
        while chunk := file.read(1 << 24):
            text += chunk
            if len(text) > _MAX_BYTES:
                raise ValueError("it unpacks to over 1 GiB")
    return text


def _essentials(entry: dict[str, Any]) -> Any:
    """Cameras, masks and depths are dropped as they are read, since a category has 100,000 frames or more."""
    if "frame_number" not in entry:
        return entry
    number, image = entry["frame_number"], entry["image"]
    if type(number) is not int or not 0 <= number < MAX_FRAME_NUMBER:
        raise ValueError(f"a frame has the number {number!r}")
    height, width = image.get("size") or (0, 0)
    return Annotation(entry["sequence_name"], image["path"].rpartition("/")[2], number, int(height * width) or None)
