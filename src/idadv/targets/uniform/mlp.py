"""The ReLU network of the uniform-data experiments. It is plain arrays, so asking it needs no PyTorch."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

Layer = tuple[np.ndarray, np.ndarray]  # weights (inputs, outputs), and biases (outputs,)


@dataclass(frozen=True, eq=False)
class Mlp:
    """A ReLU follows every layer but the last."""

    layers: Sequence[Layer]

    @classmethod
    def initial(cls, dim: int, rng: np.random.Generator) -> Self:
        """The published widths, drawn as `torch.nn.Linear` draws: uniformly within 1 / sqrt(inputs) of zero."""

        def draw(inputs: int, *shape: int) -> np.ndarray:
            return np.asarray(rng.uniform(-1, 1, shape) / np.sqrt(inputs), np.float32)

        sizes = pairwise((dim, 5 * dim, dim, dim // 5, dim // 5, 2))
        return cls([(draw(inputs, inputs, outputs), draw(inputs, outputs)) for inputs, outputs in sizes])

    @classmethod
    def from_tensors(cls, tensors: dict[str, np.ndarray]) -> Self:
        return cls([(tensors[f"{i}.weights"], tensors[f"{i}.biases"]) for i in range(len(tensors) // 2)])

    @property
    def tensors(self) -> dict[str, np.ndarray]:
        return {
            f"{i}.{name}": np.ascontiguousarray(tensor)
            for i, layer in enumerate(self.layers)
            for name, tensor in zip(("weights", "biases"), layer, strict=True)
        }

    @property
    def dim(self) -> int:
        return len(self.layers[0][0])

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """Logits (n, classes), in float64 if the points are."""
        values = points
        for depth, (weights, biases) in enumerate(self.layers, 1):
            values = values @ weights
            values += biases
            if depth < len(self.layers):
                np.maximum(values, 0, out=values)
        return values
