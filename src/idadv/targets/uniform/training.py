"""The published training of the MLP: plain SGD on cross-entropy. The weights are its whole state."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import torch

from idadv.models.device import default_device, true_float32
from idadv.runs.execution import blocks
from idadv.targets.uniform.mlp import Mlp

LEARNING_RATE = 1e-4
_ROWS_AT_ONCE = 2048  # a batch's gradient is summed in parts, so memory does not grow with it

Read = Callable[[range], tuple[np.ndarray, np.ndarray]]  # rows of a set -> float32 points, and their labels


def train_epochs(mlp: Mlp, read: Read, epochs: Iterable[Iterable[range]]) -> Iterator[Mlp]:
    """Yield the network after each epoch, which is given as the rows of its batches."""
    device = default_device()
    layers = [[torch.tensor(each, device=device, requires_grad=True) for each in layer] for layer in mlp.layers]
    for batches in epochs:
        with true_float32(device), torch.enable_grad():
            for batch in batches:
                for rows in blocks(batch, _ROWS_AT_ONCE):
                    points, labels = (torch.from_numpy(each).to(device) for each in read(rows))
                    loss = torch.nn.functional.cross_entropy(_logits(layers, points), labels, reduction="sum")
                    (loss / len(batch)).backward()
                _descend(layers)
        yield Mlp([(_array(weights), _array(biases)) for weights, biases in layers])


def _logits(layers: list[list[torch.Tensor]], values: torch.Tensor) -> torch.Tensor:
    for weights, biases in layers[:-1]:
        values = torch.addmm(biases, values, weights).relu_()
    weights, biases = layers[-1]
    return torch.addmm(biases, values, weights)


@torch.no_grad()
def _descend(layers: list[list[torch.Tensor]]) -> None:
    """As `torch.optim.SGD`, which takes longer to import than a small MLP takes to train."""
    for layer in layers:
        for tensor in layer:
            if tensor.grad is not None:
                tensor.sub_(tensor.grad, alpha=LEARNING_RATE)
            tensor.grad = None


def _array(tensor: torch.Tensor) -> np.ndarray:
    return tensor.detach().cpu().numpy().copy()
