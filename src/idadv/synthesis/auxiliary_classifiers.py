"""Classifiers that say what a patch looks like, in place of RFLA's two adversarially trained ImageNet ResNets.

They learn the corpus's classes, and the model's from the clean images. They never see the model.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from idadv.data.crops import resized
from idadv.models.optimisers import rate_factor
from idadv.models.preprocess import to_float
from idadv.runs.progress import progress
from idadv.synthesis.corpus import Corpus
from idadv.synthesis.small_generator import Critic
from idadv.synthesis.transforms import alone

RADIUS = 4 / 255  # in each pixel for L-infinity, and as a root mean square for L2
BATCH, CLEAN_IN_BATCH, RATE = 48, 12, 3e-3


class AuxiliaryClassifiers(nn.Module):
    """The model's classes come first among their outputs, then the corpus's."""

    def __init__(self, side: int, outputs: int) -> None:
        super().__init__()
        self.side, self.networks = side, nn.ModuleList(Critic(side, 12, outputs) for _ in ("L2", "L-infinity"))

    def forward(self, pictures: Tensor) -> Tensor:
        """Their mean softmax."""
        return torch.stack([network(pictures).softmax(1) for network in self.networks]).mean(0)

    def beliefs(self, patches: Tensor) -> Tensor:
        """Of transformed patches that fill the frame."""
        return self.forward(alone(patches, self.side))


def train_auxiliaries(
    auxiliaries: AuxiliaryClassifiers,
    corpus: Corpus,
    images: np.ndarray,
    labels: np.ndarray,
    n_classes: int,
    steps: int,
) -> None:
    """Each learns from one-step attacks in its own norm (Wong et al. 2020)."""
    device, small = next(auxiliaries.parameters()).device, np.array([resized(image, corpus.side) for image in images])
    optimiser = torch.optim.AdamW(auxiliaries.parameters(), fused=True)
    with progress("Training the auxiliary classifiers", steps) as advance:
        for step in range(steps):
            clean = torch.randint(len(small), (CLEAN_IN_BATCH,)).numpy()
            others = torch.randint(len(corpus), (BATCH - CLEAN_IN_BATCH,)).numpy()
            pixels = torch.from_numpy(np.concatenate([small[clean], corpus.patches[others]])).to(device)
            truth = torch.from_numpy(np.concatenate([labels[clean], n_classes + corpus.labels[others]])).to(device)
            pictures = alone(to_float(pixels), corpus.side).requires_grad_()
            optimiser.param_groups[0]["lr"] = RATE * rate_factor("one-cycle", step / steps)
            optimiser.zero_grad()
            for network, direction in zip(auxiliaries.networks, (_unit_mean_square, _signs), strict=True):
                (slope,) = torch.autograd.grad(functional.cross_entropy(network(pictures), truth), pictures)
                functional.cross_entropy(network(pictures.detach() + RADIUS * direction(slope)), truth).backward()
            optimiser.step()
            advance(1)


def _signs(slopes: Tensor) -> Tensor:
    return slopes.sign()


def _unit_mean_square(slopes: Tensor) -> Tensor:
    return slopes / slopes.square().mean((1, 2, 3), keepdim=True).sqrt().clamp(min=1e-12)
