"""The gradient of a classifier's loss with respect to its input, which is nearly all the cost of a white-box attack."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property

import torch
from torch import nn

from idadv.errors import IdadvError
from idadv.models.classifier import Classifier, evaluating
from idadv.models.device import true_float32
from idadv.models.failures import explained
from idadv.models.inference import AGREEMENT, folded_copy

# Input pixels in one pass, whose activations are all kept for the way back. Fewer leave a CPU waiting for weights.
CHUNK_PIXELS = {"cpu": 4 * 224 * 224, "cuda": 32 * 224 * 224}
# Of the gradient's norm. Rounding flips a few ReLUs, which moves ResNet-50's by 0.4%.
GRADIENT_AGREEMENT = 0.03
_PROBE_IMAGES = 4


@contextmanager
def frozen(classifier: Classifier) -> Iterator[None]:
    """In eval mode and true float32, with no gradients for its weights. Afterwards it is as it was."""
    learning = [parameter for parameter in classifier.parameters() if parameter.requires_grad]
    try:
        classifier.requires_grad_(False)
        with evaluating(classifier), true_float32(classifier.device), torch.enable_grad():
            yield
    finally:
        for parameter in learning:
            parameter.requires_grad_(True)


class WhiteBox:
    """A `frozen` classifier, on float images of one size. A faster copy finds gradients; it alone gives verdicts."""

    def __init__(self, classifier: Classifier, size: tuple[int, int]) -> None:
        self.classifier, self.size = classifier, size
        pixels = max(math.prod(size), math.prod(classifier.preprocess.spec.size or (1,)))
        self.chunk = max(1, CHUNK_PIXELS.get(classifier.device.type, CHUNK_PIXELS["cpu"]) // pixels)

    def logits(self, images: torch.Tensor) -> torch.Tensor:
        with self._explained(), torch.no_grad():
            logits = torch.cat([self.classifier(chunk) for chunk in images.split(self.chunk)])
        if not logits.isfinite().all():
            raise IdadvError("The model gives NaN or infinite logits; check its weights, or train it again.")
        return logits

    def gradient(self, images: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        """Of each image's own cross-entropy, so it does not shrink with the batch."""
        with self._explained():
            chunks = zip(images.split(self.chunk), labels.split(self.chunk), strict=True)
            return torch.cat([_backwards(self.fastest, *chunk)[1] for chunk in chunks])

    @cached_property
    def fastest(self) -> Classifier:
        """Batch norm folded and channels last, or else the classifier itself."""
        with true_float32(self.classifier.device):  # TF32 alone would move the logits by more than `AGREEMENT`
            return self._checked_copy()

    def _checked_copy(self) -> Classifier:
        given, device = self.classifier, self.classifier.device
        modules = list(given.modules())
        hooked = any(each._forward_hooks or each._forward_pre_hooks or each._backward_hooks for each in modules)
        if hooked or not any(type(module) is nn.BatchNorm2d for module in modules):
            return given
        count = min(self.chunk, _PROBE_IMAGES)
        probe = torch.rand(count, 3, *self.size, generator=torch.Generator().manual_seed(0)).to(device)
        labels = torch.arange(count, device=device) % len(given.classes)
        logits, gradient = _backwards(given, probe, labels)
        with suppress(Exception), warnings.catch_warnings(action="ignore"):  # tracing fails in many ways
            copy = Classifier(folded_copy(given.network).requires_grad_(False), given.classes, channels_last=True)
            copy.preprocess, copy.join = given.preprocess, given.join
            found_logits, found = _backwards(copy, probe, labels)
            same_logits = (found_logits - logits).abs().max() <= AGREEMENT * logits.abs().max()
            if same_logits and (found - gradient).norm() <= GRADIENT_AGREEMENT * gradient.norm():
                return copy
        return given

    @contextmanager
    def _explained(self) -> Iterator[None]:
        height, width = self.size
        with explained(f"The model fails on images of {width} x {height}", "check it, its input size and its memory"):
            yield


@torch.enable_grad()
def _backwards(classifier: Classifier, images: torch.Tensor, labels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    images = images.detach().requires_grad_()
    logits = classifier(images)
    if not logits.requires_grad:
        raise IdadvError("The model passes no gradient to its input; remove `no_grad` and `detach` from its forward.")
    loss = nn.functional.cross_entropy(logits, labels, reduction="sum")
    return logits.detach(), torch.autograd.grad(loss, images)[0]
