"""What each repair trains on in a round. All get the same fresh renders, and train on as many images."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from idadv.data.images import ArrayImages, Images
from idadv.errors import IdadvError
from idadv.runs.jobs import Identity
from idadv.runs.progress import progress
from idadv.runs.store import WorkUnit
from idadv.scenes.parameters import Scenes
from idadv.search.results import Run
from idadv.studies.repairs.recipe import KEPT, Recipe
from idadv.studies.repairs.renders import Picked, in_blocks, rendered, write_images
from idadv.targets.scenes.target import SceneTarget

if TYPE_CHECKING:
    from idadv.models.classifier import Classifier

START_AGAIN = "delete the unfinished repair to start again"
FAILURES_SHARE = 0.25  # the most of a round's images; the rest are ordinary, so that the model forgets nothing


@dataclass(frozen=True)
class Turn:
    """One repair in one round."""

    recipe: Recipe
    fresh: Images
    classifier: "Classifier"  # as the last round left it, unless this round's lesson is already on disk
    folder: Path  # for this round's files
    last_folder: Path | None


@dataclass(frozen=True)
class Repair:
    name: str
    title: str
    lesson: Callable[[Turn], Images]  # `recipe.trained` images; asked again after a stop, it gives the same
    identity: Identity = field(default_factory=dict)


def _ordinary(turn: Turn) -> Images:
    """No image is repeated before all have been used."""
    return Picked([turn.fresh], np.arange(turn.recipe.trained) % len(turn.fresh))


def _mined(turn: Turn) -> Images:
    """Of the fresh renders and the images kept from the last round, those nearest to the model's boundary.

    Nearness is the gap between the two largest logits, whatever the label. So among look-alike images of two classes,
    each keeps its true share. Picking by loss would favour whichever of the two the model did not answer.
    """
    recipe = turn.recipe
    if not _labels_of_kept(turn.folder).done:
        pool = Picked.whole(turn.fresh, *([_kept(turn.last_folder, turn.fresh)] if turn.last_folder else []))
        gaps = np.empty(len(pool))
        with progress("Mining", len(pool)) as advance:
            for rows, pixels in in_blocks(pool):
                top = np.sort(turn.classifier.logits(pixels), axis=1)[:, -2:]
                gaps[rows] = np.where(pixels.reshape(len(rows), -1).any(axis=1), np.ptp(top, axis=1), np.inf)
                advance(len(rows))
        nearest = Picked([pool], np.argsort(gaps, kind="stable")[: KEPT * recipe.n])
        write_images(turn.folder / "kept.npy", nearest)
        _labels_of_kept(turn.folder).write_arrays({"labels": nearest.labels})
    return Picked([_kept(turn.folder, turn.fresh)], np.arange(recipe.trained) % recipe.n)


def _labels_of_kept(folder: Path) -> WorkUnit:
    return WorkUnit(folder / "kept-labels.npz", START_AGAIN)


def _kept(folder: Path, like: Images) -> ArrayImages:
    """The nearest to the boundary come first."""
    with _labels_of_kept(folder).arrays() as arrays:
        labels = arrays["labels"]
    return ArrayImages(folder / "kept.npy", np.arange(len(labels)), labels, like.classes)


PLAIN = Repair("plain", "plain extra training", _ordinary)
MINED = Repair("mined", "mined in rounds", _mined)


def on_failures(search: Run, target: SceneTarget, recipe: Recipe) -> Repair:
    """In every round the failures of a search and of its control take the place of some ordinary images."""
    tries = [(line["mesh"], each) for line in search.results() for each in (line, line["random"])]
    found = [(mesh, each["failure"]) for mesh, each in tries if each["confirmed"]][: int(FAILURES_SHARE * recipe.n)]
    if not found:
        raise IdadvError("The search confirmed no failure to train on; raise --train-starts, or set it to 0.")
    meshes = np.array([target.pool.numbers[mesh] for mesh, _ in found])
    scenes = Scenes.from_records([scene for _, scene in found])

    def lesson(turn: Turn) -> Images:
        failures = rendered(target, (meshes, scenes), turn.folder.parent / "failures", "Rendering the failures")
        special = np.tile(np.arange(len(failures)), recipe.epochs)
        ordinary = len(failures) + np.arange(len(special), recipe.trained)
        return Picked([failures, _ordinary(turn)], np.concatenate([special, ordinary]))

    return Repair("failures", "trained on failures", lesson, {"search": search.provenance["results_sha256"]})
