"""Send a picture of one colour into a network, and see what reaches the modules inside it.

Resizing and cropping leave such a picture's colour as it is, and normalising does not, so the two can be told apart.
"""

from collections.abc import Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import nn

from idadv.models.classifier import evaluating

COLOUR = np.array([0.8, 0.3, 0.55])
_SIZE = (72, 72)  # a wrapper is unlikely to resize to it


@dataclass(frozen=True)
class Arrival:
    module: nn.Module
    colour: np.ndarray  # at the centre; NaN if it was given no RGB images
    resized: bool

    def has_colour(self, colour: np.ndarray = COLOUR) -> bool:
        return bool(np.allclose(self.colour, colour, rtol=5e-3, atol=1e-3))  # half precision rounds it


class _Reached(Exception):
    pass


def first_arrival(
    network: nn.Module, among: Iterable[nn.Module], size: tuple[int, int] | None = None
) -> Arrival | None:
    """The pass ends at the first of `among` that is called, so the picture's size need not suit that one."""
    size, found = size or _SIZE, list[Arrival]()

    def stop(module: nn.Module, given: tuple[Any, ...], named: dict[str, Any]) -> None:
        images = next(iter([*given, *named.values()]), None)
        if isinstance(images, torch.Tensor) and images.ndim == 4 and images.shape[1] == len(COLOUR):
            height, width = images.shape[2:]
            centre = images[0, :, height // 2, width // 2].float().cpu().numpy()
            found.append(Arrival(module, centre, (height, width) != size))
        else:
            found.append(Arrival(module, np.full(len(COLOUR), np.nan), True))
        raise _Reached

    with ExitStack() as hooks, suppress(Exception):  # a real fault shows when the model is run
        for module in among:
            hooks.enter_context(module.register_forward_pre_hook(stop, with_kwargs=True))
        _run(network, size)
    return found[0] if found else None


def first_convolution(network: nn.Module, size: tuple[int, int] | None = None) -> Arrival | None:
    return first_arrival(network, _convolutions(network), size)


def strides_over_one_pixel(network: nn.Module, size: tuple[int, int]) -> bool:
    """Whether images of `size` shrink to a side of 1 before a strided convolution."""
    sides: list[int] = []
    with ExitStack() as hooks, suppress(Exception):
        for layer in _convolutions(network):
            if max(layer.stride) > 1:
                hooks.enter_context(layer.register_forward_pre_hook(lambda _, given: sides.extend(given[0].shape[2:])))
        _run(network, size)
    return 1 in sides


def _convolutions(network: nn.Module) -> list[nn.Conv2d]:
    return [each for each in network.modules() if isinstance(each, nn.Conv2d)]


def _run(network: nn.Module, size: tuple[int, int]) -> None:
    device = next((each.device for each in chain(network.parameters(), network.buffers())), None)
    pictures = torch.tensor(COLOUR, dtype=torch.float32, device=device)[:, None, None].repeat(2, 1, *size)
    with evaluating(network), torch.no_grad():
        network(pictures)
