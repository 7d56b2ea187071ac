"""What a search of views checks and chooses before it begins."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from idadv.data.depth_maps import find_map
from idadv.data.photos import PhotoFiles
from idadv.data.splits import split_folders
from idadv.errors import IdadvError
from idadv.models.classifier import Classifier
from idadv.runs.execution import blocks
from idadv.runs.progress import progress, say
from idadv.search.engine import Plan
from idadv.targets.views import Deal, photo_logits
from idadv.targets.views_depth import Maps
from idadv.targets.views_space import Reach
from idadv.workflows.inputs import require_within

DEFAULT_REACH = 0.05
MIN_REACH, MAX_REACH = 1e-4, 0.5
MAX_PLANES = 128

_PHOTOS_AT_ONCE = 16
_DRAWS_BEFORE_GIVING_UP = 300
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


def deal_photos(
    classifier: Classifier, photos: PhotoFiles, folder_labels: Sequence[int], wanted: int, plan: Plan, levels: int
) -> tuple[Deal, list[str]]:
    """Draw photos without replacement until `wanted` are classified correctly. Also gives the names of those."""
    bits = np.random.Philox(np.random.SeedSequence(plan.seed)).random_raw(len(photos))
    order = np.argsort(bits, kind="stable")  # from raw bits, which NumPy promises never to change
    labels = np.array(folder_labels)[photos.labels]
    right: list[int] = []
    with progress("Choosing photos", min(wanted, len(photos))) as advance:
        for places in blocks(range(len(order)), _PHOTOS_AT_ONCE):
            names = [photos.names[row] for row in order[places]]
            predicted = photo_logits(classifier, photos.path, names, photos.size).argmax(axis=1)
            found = np.array(places)[predicted == labels[order[places]]].tolist()
            advance(min(len(found), wanted - len(right)))
            right += found
            if len(right) > wanted or (not right and places.stop >= _DRAWS_BEFORE_GIVING_UP):
                break
    if not right:
        raise IdadvError(
            f"The model gets none of {places.stop} photos right; check that its classes and class map fit them."
        )
    if len(right) < wanted:
        say(f"The model gets {len(right):,} of the {len(photos):,} photos right, so those are all the starts.")
    if len(right) <= wanted:
        # Every right photo is a start, so the wrong ones after the last must count against the accuracy too.
        order[[right[-1], -1]] = order[[-1, right[-1]]]
        right[-1] = len(order) - 1
    del right[wanted:]
    drawn, a_block = order[: right[-1] + 1], plan.block // levels
    firsts = [0, *(place + 1 for place in right[a_block - 1 : -1 : a_block])]
    by_folder = dict(zip(photos.classes, folder_labels, strict=True))
    deal = Deal([photos.names[row] for row in drawn], plan.block, firsts, by_folder, bool(split_folders(photos.path)))
    return deal, [deal.names[place] for place in right]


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
