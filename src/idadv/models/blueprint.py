"""What an architecture is asked for, and what it gives back."""

import math
from dataclasses import dataclass

import torch
from torch import nn

from idadv.models.outputs import as_logits

Size = tuple[int, int]  # height and width


@dataclass(frozen=True)
class Blueprint:
    n_classes: int
    image_size: Size
    pretrained: bool


@dataclass(frozen=True)
class Built:
    network: nn.Module
    input_size: Size  # images are resized to this, where the network cannot take their own size
    channels_last: bool = True


def rounded_up(size: Size, multiple: int) -> Size:
    return math.ceil(size[0] / multiple) * multiple, math.ceil(size[1] / multiple) * multiple


def count_outputs(network: nn.Module, size: Size, device: torch.device | str = "cpu") -> int:
    """Run the network once, in eval mode. That also gives lazy layers their shapes."""
    with torch.no_grad():
        return as_logits(network.eval()(torch.rand(2, 3, *size, device=device)), 2).shape[1]
