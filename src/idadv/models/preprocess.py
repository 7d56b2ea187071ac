"""From [0, 1] images to a network's input."""

import math

import torch
from torch import nn

from idadv.models.input_spec import InputSpec


class Preprocess(nn.Module):
    mean: torch.Tensor
    std: torch.Tensor

    def __init__(self, spec: InputSpec) -> None:
        super().__init__()
        self.spec = spec
        self.register_buffer("mean", torch.tensor(spec.mean).view(3, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(spec.std).view(3, 1, 1), persistent=False)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        spec = self.spec
        if spec.size and images.shape[-2:] != spec.size:
            images = nn.functional.interpolate(images, spec.size, mode=spec.interpolation, antialias=True)
            if spec.interpolation == "bicubic":
                images = images.clamp(0, 1)  # it overshoots at edges, which an 8-bit resize cannot
        if spec.bgr:
            images = images.flip(1)
        return standardised(images) if spec.standardise else (images - self.mean) / self.std


def standardised(images: torch.Tensor) -> torch.Tensor:
    """Zero mean and unit deviation for each image.

    The deviation is floored at that of a frame with one lit value, so only darker frames meet the floor.
    """
    each_image = (1, 2, 3)
    centred = images - images.mean(each_image, keepdim=True)
    energy = (centred * centred).sum(each_image, keepdim=True)  # several times faster than `std` on a CPU
    scaled: torch.Tensor = centred * (math.prod(images.shape[1:]) / energy.clamp(min=1)).sqrt()
    return scaled


def to_float(images: torch.Tensor) -> torch.Tensor:
    """uint8 (N, H, W, 3) to [0, 1] (N, 3, H, W), which is channels-last in memory."""
    return images.permute(0, 3, 1, 2).float().div_(255)
