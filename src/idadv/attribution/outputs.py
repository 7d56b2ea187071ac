"""BackX's set-ups: which output is explained, and whether the map keeps its sign."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor, nn


def _others(logits: Tensor) -> tuple[Tensor, Tensor]:
    """For each class, the log-sum-exp of the other logits, and their mean under their own softmax."""
    top = nn.functional.one_hot(logits.argmax(1), logits.shape[1]).bool()
    peak = logits.detach().amax(1, keepdim=True)
    shifted = logits - peak
    weights = shifted.exp()
    total = (weights.sum(1, keepdim=True) - weights).masked_fill(top, 1)
    mean = ((weights * shifted).sum(1, keepdim=True) - weights * shifted) / total
    # Subtracting the largest term from a sum would leave only rounding, so that class has sums of its own.
    rest = shifted.masked_fill(top, -torch.inf)
    log_total = torch.where(top, rest.logsumexp(1, keepdim=True), total.log())
    mean = torch.where(top, (rest.softmax(1) * shifted).sum(1, keepdim=True), mean)
    return log_total + peak, mean + peak


def log_probability(logits: Tensor) -> Tensor:
    """Log softmax, from the odds. The usual form drops the class's own term of the gradient once p rounds to 1."""
    return -nn.functional.softplus(_others(logits)[0] - logits)


def contrastive(logits: Tensor) -> Tensor:
    return logits - _others(logits)[1]


OUTPUTS: dict[str, Callable[[Tensor], Tensor]] = {
    "logit": lambda logits: logits,
    "probability": log_probability,
    "contrastive": contrastive,
}


@dataclass(frozen=True)
class SetUpMaps:
    """Each (outputs, N, channels, H, W)."""

    signed: Tensor
    absolute: Tensor

    @classmethod
    def of(cls, signed: Tensor) -> Self:
        return cls(signed, signed.abs())


def output_gradients(logits: Tensor, targets: Tensor, tensors: Sequence[Tensor]) -> list[Tensor]:
    """For each of `tensors`, the gradients of all outputs, stacked. They share the forward pass."""
    sums = [output(logits).gather(1, targets[:, None]).sum() for output in OUTPUTS.values()]
    gradients = [torch.autograd.grad(total, tensors, retain_graph=True, materialize_grads=True) for total in sums]
    return [torch.stack(each) for each in zip(*gradients, strict=True)]
