"""Render each judging scene once, and show it to every model."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from idadv.models.checkpoint import Checkpoint
from idadv.pipeline.voting import Vote
from idadv.runs.progress import say
from idadv.scenes.distribution import Stream
from idadv.search.judge import judge_answers
from idadv.search.protocols import Answers
from idadv.targets.draws.job import Desk
from idadv.targets.draws.table import Draws
from idadv.targets.scenes.target import SceneTarget

if TYPE_CHECKING:
    from idadv.models.classifier import Classifier


@dataclass(frozen=True)
class Entry:
    """A row of the comparison."""

    title: str
    models: Sequence[Checkpoint]  # one for each seed
    vote: int = 1
    repaired: bool = False


@dataclass(frozen=True)
class Outcomes:
    """For each entry, booleans with a row for each of its models and a column for each scene."""

    by_entry: Sequence[np.ndarray]
    meshes: np.ndarray
    labels: np.ndarray


@dataclass(frozen=True)
class Judged:
    entries: Sequence[Entry]  # the control comes first
    classes: Sequence[str]
    failed: Outcomes  # on the scenes of `idadv risk`
    right: dict[str, Outcomes]  # on those of `idadv eval`, for each split


def judge_entries(
    desk: Desk, target: SceneTarget, entries: Sequence[Entry], arch: str | None, queries: int, test_images: int
) -> Judged:
    panel, ends = _Panel(target, entries, arch), np.cumsum([len(entry.models) for entry in entries])

    def outcomes(stream: Stream, count: int, column: str) -> Outcomes:
        draws = desk.classify(range(count), partial(panel.classify, stream), stream.replace(" ", "-"))
        return Outcomes(np.split(draws[column].T, ends[:-1]), draws["group"], draws["label"])

    say(f"Judging {ends[-1]} models on the same scenes: their risk, and then their accuracy")
    failed = outcomes(target.stream, queries, "each_failed")
    splits: list[Stream] = ["seen"] if target.pool.collection.seen.all() else ["seen", "unseen"]
    return Judged(entries, target.classes, failed, {each: outcomes(each, test_images, "each_right") for each in splits})


@dataclass(frozen=True)
class _Panel:
    """It loads the models when first asked, and so can be sent to a worker."""

    target: SceneTarget
    entries: Sequence[Entry]
    arch: str | None

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "members"}

    @cached_property
    def members(self) -> list[tuple["Classifier", int]]:
        """Each model, with the number of views that it votes over."""
        from idadv.models.device import default_device

        return [(each.load(default_device(), self.arch), entry.vote) for entry in self.entries for each in entry.models]

    def classify(self, stream: Stream, draws: range) -> Draws:
        """It adds `each_failed` and `each_right`, with a column for each model.

        The target's own stream is that of `idadv risk`, and the others are those of `idadv eval`. Each is judged in
        that command's precision, so that the figures are the same.
        """
        from idadv.models.device import default_device, halves_precision

        target, collection = self.target, self.target.pool.collection
        where = (target.seed, stream, draws.start, draws.stop)
        meshes, scenes = target.pool.draw(*where), target.distribution.sample(*where)
        exact = stream != target.stream and halves_precision(default_device())
        logits = np.empty((len(self.members), len(draws), len(collection.classes)), np.float32)
        visible = np.empty(len(draws), bool)
        for rows, frames in target.studio.groups(meshes, scenes):
            visible[rows] = frames.lit_pixels() >= 1
            for own, (classifier, views) in zip(logits, self.members, strict=True):
                if views == 1:
                    own[rows] = classifier.logits(frames.pixels, exact=exact, steady=True)
        for own, (classifier, views) in zip(logits, self.members, strict=True):
            if views > 1:
                own[:] = Vote(target.distribution, views).classify(
                    classifier, target.studio, meshes, scenes, exact=exact
                )[0]
        labels, inside = collection.labels[meshes], target.distribution.contains(scenes)
        verdicts = [judge_answers(labels, Answers(each, visible), inside) for each in logits]
        return Draws.of(draws, labels, [collection.ids[mesh] for mesh in meshes.tolist()], verdicts[0]).adding(
            each_failed=np.stack([each.failed for each in verdicts], axis=1),
            each_right=np.stack([each.predicted == labels for each in verdicts], axis=1),
        )
