"""SNAFUE (Casper et al. 2022): natural patches that the model sees as it sees synthetic adversarial ones."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor
from torch.nn import functional

from idadv.data.crops import resized
from idadv.runs.execution import blocks
from idadv.synthesis.aids import Aids
from idadv.synthesis.budget import KEPT
from idadv.synthesis.loop import best, optimise
from idadv.synthesis.rfla import Objective, Perturbation
from idadv.synthesis.task import Found, NotApplicable, Subject, Task

PASTED_SIDE = 100 / 256  # of the image's
SHARPNESS = 10
LOOK_ALIKE_SHARE = 0.01  # the top 10 of 1,000 classes
_AT_ONCE = 256

Viewer = Callable[[Tensor], Tensor]  # from patches to a score for each class


@dataclass(frozen=True)
class Retrieved:
    rows: np.ndarray  # of the corpus, best first
    gains: np.ndarray  # each one's mean rise in the target's probability, on the task's images
    synthetic: np.ndarray  # the patches that they were matched to


def snafue(task: Task, aids: Aids) -> Found:
    """A trojaned model takes its trigger for the target, so the bystanders say what merely looks like the target."""
    retrieved = retrieve(task, aids, aids.bystanders(task.subject))
    return Found(aids.corpus().patches[retrieved.rows], -retrieved.gains)


def retrieve(task: Task, aids: Aids, viewer: Viewer | None) -> Retrieved:
    """Patches that the `viewer` takes for the target are skipped."""
    subject, budget, patches = task.subject, aids.budget, aids.corpus().patches
    if subject not in aids.corpus_features:
        aids.corpus_features = {subject: embedded(subject, patches)}
    objective = Objective(task, aids.generator(), None)
    synthetic = best(
        optimise(lambda numbers: Perturbation(objective, len(numbers)), task, budget.snafue, budget.trials // 2 + 1)
    )

    images = task.images[torch.randperm(len(task.images))[: budget.trials].numpy()]
    paste = Pasting(subject, images, task.target, int(torch.randint(2**31, ())))
    scores = match(
        aids.corpus_features[subject], embedded(subject, synthetic.pictures), paste.gains(synthetic.pictures)
    )
    shortlist: list[int] = []
    for rows in scores.argsort(descending=True, stable=True).cpu().split(_AT_ONCE):
        unlike = ~looks_like(viewer, subject.tensor(patches[rows.numpy()]), task.target).cpu()
        if len(shortlist := shortlist + rows[unlike].tolist()) >= budget.shortlist:
            break
    if not (shortlist := shortlist[: budget.shortlist]):
        raise NotApplicable("every patch of the corpus looks like the target")
    gains = paste.gains(patches[shortlist])
    order = np.argsort(-gains, kind="stable")[:KEPT]
    return Retrieved(np.array(shortlist)[order], gains[order], synthetic.pictures)


def match(natural: Tensor, synthetic: Tensor, gains: np.ndarray) -> Tensor:
    """Each natural patch's score. Features on which the synthetic ones disagree fade, and so do the weak ones."""
    steadiness = 1 - synthetic.std(0, correction=0) / (synthetic.mean(0).abs() + 1e-4)
    cosines = functional.normalize(natural) @ functional.normalize(synthetic * steadiness.clamp(min=0)).T
    strengths = np.maximum(gains, 0)
    # Where all work equally well, the published weights are all 0, and nothing would be ranked.
    weights = (strengths - strengths.min()) / np.ptp(strengths) if np.ptp(strengths) else np.ones_like(strengths)
    return (cosines.double().clamp(min=0) * torch.from_numpy(weights).to(cosines.device)).pow(SHARPNESS).mean(1)


@torch.no_grad()
def embedded(subject: Subject, patches: np.ndarray) -> Tensor:
    """The penultimate units, for each patch at the size at which it is pasted, on the clean images' median colour."""
    ground = np.median(subject.images[:, ::4, ::4].reshape(-1, 3), axis=0).astype(np.uint8)
    side, parts = pasted_side(subject), []
    middle = slice((subject.side - side) // 2, (subject.side + side) // 2)
    for rows in blocks(range(len(patches)), subject.at_once):
        frames = np.tile(ground, (len(rows), subject.side, subject.side, 1))
        frames[:, middle, middle] = [resized(patch, side) for patch in patches[rows.start : rows.stop]]
        parts.append(subject.with_features(subject.tensor(frames))[1])
    return torch.cat(parts)


@torch.no_grad()
def looks_like(viewer: Viewer | None, patches: Tensor, target: int) -> Tensor:
    if viewer is None:
        return torch.zeros(len(patches), dtype=torch.bool)
    scores = viewer(patches)
    return (scores.topk(max(round(LOOK_ALIKE_SHARE * scores.shape[1]), 1)).indices == target).any(1)


def pasted_side(subject: Subject) -> int:
    return max(round(PASTED_SIDE * subject.side), 1)


class Pasting:
    """Plain copy and paste into 8-bit images. Every patch goes to the same random places."""

    def __init__(self, subject: Subject, images: np.ndarray, target: int, seed: int) -> None:
        self.classifier, self.images, self.target, self.side = subject.classifier, images, target, pasted_side(subject)
        self.corners = np.random.default_rng(seed).integers(subject.side - self.side + 1, size=(len(images), 2))
        self.before = self._answers(images)

    def pasted(self, patch: np.ndarray) -> np.ndarray:
        images, patch = self.images.copy(), resized(patch, self.side)
        for image, (top, left) in zip(images, self.corners, strict=True):
            image[top : top + self.side, left : left + self.side] = patch
        return images

    def changes(self, patches: np.ndarray) -> np.ndarray:
        """(2, patches, images): the rise in the target's probability, and in whether it is the answer."""
        parts = []
        for rows in blocks(range(len(patches)), max(_AT_ONCE // len(self.images), 1)):
            after = self._answers(np.concatenate([self.pasted(patches[row]) for row in rows]))
            parts.append(after.reshape(2, len(rows), -1) - self.before[:, None])
        return np.concatenate(parts, 1)

    def gains(self, patches: np.ndarray) -> np.ndarray:
        return np.asarray(self.changes(patches)[0].mean(1))

    def _answers(self, images: np.ndarray) -> np.ndarray:
        logits = self.classifier.logits(images).astype(np.float64)
        return np.stack([softmax(logits, 1)[:, self.target], logits.argmax(1) == self.target])
