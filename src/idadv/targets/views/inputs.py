"""What a search of views checks before it begins."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from idadv.data.depth_maps import find_map
from idadv.data.photos import PhotoFiles
from idadv.errors import IdadvError
from idadv.pipeline.inputs import require_within
from idadv.runs.progress import say
from idadv.targets.views.depth import Maps
from idadv.targets.views.space import Reach

DEFAULT_REACH = 0.05
MIN_REACH, MAX_REACH = 1e-4, 0.5
MAX_PLANES = 128

_MAPS_SAMPLED = 32
_FEWEST_MAPS_TO_DOUBT = 5
_SHARE_TO_DOUBT = 0.75


def parse_reach(reach: float | Sequence[float] | str) -> Reach:
    try:
        parts = re.split(r"[,;\s]+", reach.strip("[]() ")) if isinstance(reach, str) else np.ravel(reach).tolist()
        x, y, z = np.broadcast_to([float(part) for part in parts], 3).tolist()
    except (TypeError, ValueError):
        raise IdadvError(f"--reach is {reach!r}; give one number, such as 0.05, or three, as 0.05,0.05,0.1.") from None
    if not all(MIN_REACH <= end <= MAX_REACH for end in (x, y, z)):
        raise IdadvError(f"--reach is {reach}; give shares of the nearest depth, from {MIN_REACH:g} to {MAX_REACH:g}.")
    return x, y, z


def require_planes(planes: int) -> int:
    return require_within("--planes", planes, 2, MAX_PLANES)


def check_maps(maps: Maps, photos: PhotoFiles, names: list[str]) -> None:
    """Each start has a map of its own. In most photos the bottom is nearer than the top, so say if it is not."""
    stems = Counter(Path(name).stem.lower() for name in photos.names)
    for name in names:
        path = find_map(maps.folder, photos.path, name)
        if path.parent != (maps.folder / name).parent and stems[Path(name).stem.lower()] > 1:
            raise IdadvError(f"Several photos are named as {path} is; put each map in its photo's subfolder.")
    rows = [maps.disparity(photos.path, name, photos.size).mean(axis=1) for name in names[:_MAPS_SAMPLED]]
    upside_down = sum(each[: len(each) // 3].sum() > each[::-1][: len(each) // 3].sum() for each in rows)
    if len(rows) >= _FEWEST_MAPS_TO_DOUBT and upside_down >= _SHARE_TO_DOUBT * len(rows):
        say(
            f"Read as {maps.kind}, {upside_down} of {len(rows)} maps are nearer at the top than at the bottom, "
            "which is rare in photos; check --depth-kind."
        )
