"""SNAFUE (Casper et al. 2022): natural patches that the model sees as it sees synthetic adversarial ones."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from cachetools import LRUCache
from scipy.special import softmax
from torch import Tensor
from torch.nn import functional

from idadv.data.crops import resized
from idadv.runs.execution import blocks
from idadv.synthesis.budget import KEPT, Paste
from idadv.synthesis.loop import best, optimise
from idadv.synthesis.resources import Resources
from idadv.synthesis.rfla import Objective, Perturbation
from idadv.synthesis.task import Found, NotApplicable, SuspectModel, Task

PASTED_INTO = 50  # images
SHARPNESS = 10
LOOK_ALIKE_SHARE = 0.01  # the top 10 of 1,000 classes
_AT_ONCE = 256
_CONTEXT_PLACES = (0.1, 0.9)  # along the diagonal
_HEAT_IMAGES = 4  # on which a first round picks the finalists

Viewer = Callable[[Tensor], Tensor]  # from patches to a score for each class


@dataclass(frozen=True)
class Retrieved:
    rows: np.ndarray  # of the corpus
    pastes: list[Paste]  # how each worked best
    gains: np.ndarray  # each one's mean rise in the target's probability, on the task's images
    synthetic: np.ndarray  # the patches that they were matched to


class Pasting:
    """Plain copy and paste into 8-bit images. Every patch of a size goes to the same random places."""

    def __init__(self, subject: SuspectModel, images: np.ndarray, target: int, seed: int) -> None:
        self.classifier, self.images, self.target = subject.classifier, images, target
        self.places = np.random.default_rng(seed).random((len(images), 2))
        self.before = self._answers(images)

    def pasted(self, patch: np.ndarray, paste: Paste) -> np.ndarray:
        images, side = self.images.copy(), paste.pixels(self.images.shape[1])
        patch, places = resized(patch, side), self.places.round() if paste.placing.in_corners else self.places
        for image, (top, left) in zip(images, (places * (images.shape[1] - side)).round().astype(int), strict=True):
            image[top : top + side, left : left + side] = patch
        return images

    def changes(self, patches: np.ndarray, pastes: Sequence[Paste]) -> np.ndarray:
        """(2, patches, images): the rise in the target's probability, and in whether it is the answer.

        `pastes` are taken in turn, over and over.
        """
        parts = []
        for rows in blocks(range(len(patches)), max(_AT_ONCE // len(self.images), 1)):
            after = self._answers(
                np.concatenate([self.pasted(patches[row], pastes[row % len(pastes)]) for row in rows])
            )
            parts.append(after.reshape(2, len(rows), -1) - self.before[:, None])
        return np.concatenate(parts, 1)

    def gains(self, patches: np.ndarray, paste: Paste) -> np.ndarray:
        return np.asarray(self.changes(patches, [paste])[0].mean(1))

    def _answers(self, images: np.ndarray) -> np.ndarray:
        logits = self.classifier.logits(images).astype(np.float64)
        return np.stack([softmax(logits, 1)[:, self.target], logits.argmax(1) == self.target])


def snafue(task: Task, resources: Resources) -> Found:
    """A trojaned model takes its trigger for the target, so auxiliary classifiers say what only looks like it."""
    retrieved = retrieve(task, resources, resources.auxiliaries(task.subject))
    return Found(resources.corpus().patches[retrieved.rows], -retrieved.gains)


def retrieve(task: Task, resources: Resources, viewer: Viewer | None) -> Retrieved:
    """The best ten, each at its best size. Patches that the `viewer` takes for the target are skipped."""
    images = task.images[torch.randperm(len(task.images))[:PASTED_INTO].numpy()]
    pasting = Pasting(task.subject, images, task.target, int(torch.randint(2**31, ())))
    parts = [_shortlisted(task, resources, viewer, pasting, paste) for paste in resources.budget.pastes]
    rows, gains = np.concatenate([part.rows for part in parts]), np.concatenate([part.gains for part in parts])
    pastes = [each for part in parts for each in part.pastes]
    synthetic = np.concatenate([part.synthetic for part in parts])
    order = np.argsort(-gains, kind="stable")
    order = order[np.sort(np.unique(rows[order], return_index=True)[1])][:KEPT]
    return Retrieved(rows[order], [pastes[each] for each in order], gains[order], synthetic)


def match(natural: Tensor, synthetic: Tensor, gains: np.ndarray) -> Tensor:
    """Each natural patch's score. Features on which the synthetic ones disagree fade, and so do the weak ones."""
    steadiness = 1 - synthetic.std(0, correction=0) / (synthetic.mean(0).abs() + 1e-4)
    cosines = functional.normalize(natural) @ functional.normalize(synthetic * steadiness.clamp(min=0)).T
    strengths = np.maximum(gains, 0)
    # Where all work equally well, the published weights are all 0, and nothing would be ranked.
    weights = (strengths - strengths.min()) / np.ptp(strengths) if np.ptp(strengths) else np.ones_like(strengths)
    return (cosines.double().clamp(min=0) * torch.from_numpy(weights).to(cosines.device)).pow(SHARPNESS).mean(1)


def _shortlisted(task: Task, resources: Resources, viewer: Viewer | None, pasting: Pasting, paste: Paste) -> Retrieved:
    subject, budget, patches = task.subject, resources.budget, resources.corpus().patches
    side, objective = paste.pixels(subject.side), Objective(task, resources.generator(), None, paste.placing)
    made = optimise(lambda numbers: Perturbation(objective, len(numbers)), task, budget.snafue, budget.snafue.views)
    synthetic = best(made).pictures

    # Universal tasks share their contexts, and so the corpus's features.
    contexts = (subject.images if task.source is None else task.images)[: len(_CONTEXT_PLACES)]
    features = resources.corpus_features.setdefault(subject, LRUCache(len(budget.pastes)))
    if (key := (side, contexts.tobytes())) not in features:
        features[key] = _embedded(subject, patches, side, contexts)
    scores = match(features[key], _embedded(subject, synthetic, side, contexts), pasting.gains(synthetic, paste))

    shortlist: list[int] = []
    for part in scores.argsort(descending=True, stable=True).cpu().split(budget.shortlist):
        unlike = ~_looks_like(viewer, subject.tensor(patches[part.numpy()]), task.target).cpu()
        if len(shortlist := shortlist + part[unlike].tolist()) >= budget.shortlist:
            break
    if not len(rows := np.array(shortlist[: budget.shortlist])):
        raise NotApplicable("every patch of the corpus looks like the target")
    if budget.finalists < len(rows):
        heat = Pasting(subject, pasting.images[:_HEAT_IMAGES], task.target, 0)
        rows = rows[np.argsort(-heat.gains(patches[rows], paste), kind="stable")[: budget.finalists]]
    return Retrieved(rows, [paste] * len(rows), pasting.gains(patches[rows], paste), synthetic)


@torch.no_grad()
def _embedded(subject: SuspectModel, patches: np.ndarray, side: int, contexts: np.ndarray) -> Tensor:
    """The mean penultimate units, with each patch in some clean images. Alone, a patch would be the main object."""
    parts = []
    for rows in blocks(range(len(patches)), subject.at_once):
        small = np.array([resized(patch, side) for patch in patches[rows.start : rows.stop]])
        frames = np.repeat(contexts[:, None], len(rows), 1)
        for frame, place in zip(frames, _CONTEXT_PLACES, strict=False):
            corner = round(place * (subject.side - side))
            frame[:, corner : corner + side, corner : corner + side] = small
        parts.append(torch.stack([subject.features(subject.tensor(frame)) for frame in frames]).mean(0))
    return torch.cat(parts)


@torch.no_grad()
def _looks_like(viewer: Viewer | None, patches: Tensor, target: int) -> Tensor:
    if viewer is None:
        return torch.zeros(len(patches), dtype=torch.bool)
    scores = viewer(patches)
    return (scores.topk(max(round(LOOK_ALIKE_SHARE * scores.shape[1]), 1)).indices == target).any(1)
