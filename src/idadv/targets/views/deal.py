"""Choose the photos that a search of views starts from."""

from collections.abc import Sequence

import numpy as np

from idadv.data.photos import PhotoFiles
from idadv.data.splits import split_folders
from idadv.errors import IdadvError
from idadv.models.classifier import Classifier
from idadv.runs.execution import blocks
from idadv.runs.progress import progress, say
from idadv.search.engine import Plan
from idadv.targets.views.target import Deal, photo_logits

_PHOTOS_AT_ONCE = 16
_DRAWS_BEFORE_GIVING_UP = 300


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
