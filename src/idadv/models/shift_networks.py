"""Two ResNet-18s that differ from the plain one in how they halve a feature map.

Zhang (2019) blurs before each halving. Chaman and Dokmanic (2021) choose which pixels to keep.
"""

from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import nn

from idadv.errors import IdadvError
from idadv.models.blueprint import Blueprint, Built, rounded_up

BLUR_TAPS = (1.0, 3.0, 3.0, 1.0)
TOTAL_STRIDE = 32


@dataclass(frozen=True)
class Scale:
    widths: tuple[int, ...]
    stem_kernel: int


PAPER, QUICK = Scale((64, 128, 256, 512), 7), Scale((16, 32, 64, 128), 5)


class BlurHalving(nn.Module):
    taps: torch.Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        taps = torch.tensor(BLUR_TAPS) / sum(BLUR_TAPS)
        self.channels = channels
        self.register_buffer("taps", taps.outer(taps).repeat(channels, 1, 1, 1), persistent=False)

    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        padded = nn.functional.pad(maps, (1, 2, 1, 2), mode="reflect")
        return nn.functional.conv2d(padded, self.taps, stride=2, groups=self.channels)


class PolyphaseHalving(nn.Module):
    """Of the four ways to keep every other row and column, each image takes that of the largest L2 norm."""

    def forward(self, maps: torch.Tensor, chooser: torch.Tensor | None = None) -> torch.Tensor:
        with torch.autocast(maps.device.type, enabled=False):  # in half precision the four would often tie
            energy = torch.linalg.vecdot(*[(maps if chooser is None else chooser).detach().float()] * 2, dim=1)
        best = _by_phase(energy).sum((1, 3)).flatten(1).argmax(1)
        images = torch.ones_like(best).cumsum(0) - 1
        return _by_phase(maps.permute(0, 2, 3, 1))[images, :, best // 2, :, best % 2].permute(0, 3, 1, 2)


def _by_phase(maps: torch.Tensor) -> torch.Tensor:
    """(N, H, W, ...) as (N, H / 2, 2, W / 2, 2, ...)."""
    split: torch.Tensor = maps.unflatten(2, (-1, 2)).unflatten(1, (-1, 2))
    return split


class Wrap(nn.Module):
    """Circular padding. PyTorch's own leaves the channels-last layout, which is slow."""

    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        self.before, self.after = before, after

    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        for axis in (2, 3):
            ahead = [maps.narrow(axis, -self.before, self.before)] if self.before else []
            maps = torch.cat([*ahead, maps, maps.narrow(axis, 0, self.after)], axis)
        return maps


def _convolution(inputs: int, outputs: int, kernel: int, *, circular: bool, stride: int = 1) -> list[nn.Module]:
    reach = kernel // 2
    layer = nn.Conv2d(inputs, outputs, kernel, stride, padding=0 if circular else reach, bias=False)
    nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")
    return [*([Wrap(reach, reach)] if circular and reach else []), layer, nn.BatchNorm2d(outputs)]


class Block(nn.Module):
    """It halves the map where it widens it, after its first convolution."""

    def __init__(self, inputs: int, outputs: int, *, adaptive: bool) -> None:
        super().__init__()
        self.halves, self.adaptive = inputs != outputs, adaptive
        self.first = nn.Sequential(*_convolution(inputs, outputs, 3, circular=adaptive), nn.ReLU())
        if self.halves:
            self.halve = PolyphaseHalving() if adaptive else BlurHalving(outputs)
            self.halve_shortcut = PolyphaseHalving() if adaptive else BlurHalving(inputs)
            self.widen_shortcut = nn.Sequential(*_convolution(inputs, outputs, 1, circular=adaptive))
        self.second = nn.Sequential(*_convolution(outputs, outputs, 3, circular=adaptive))
        nn.init.zeros_(self.second[-1].get_parameter("weight"))  # as in timm's plain ResNet
        self.activation = nn.ReLU()

    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        main = self.first(maps)
        if self.halves:
            kept = self.halve_shortcut(maps, main) if self.adaptive else self.halve_shortcut(maps)
            main, maps = self.halve(main), self.widen_shortcut(kept)
        joined: torch.Tensor = self.activation(self.second(main) + maps)
        return joined


class ShiftResNet(nn.Sequential):
    def __init__(self, n_classes: int, scale: Scale, *, adaptive: bool) -> None:
        super().__init__()
        width = scale.widths[0]
        if adaptive:
            *convolution, norm = _convolution(3, width, scale.stem_kernel, circular=True)
            stem = [*convolution, PolyphaseHalving(), norm, nn.ReLU(), Wrap(0, 1), nn.MaxPool2d(2, 1)]
        else:
            stem = [*_convolution(3, width, scale.stem_kernel, circular=False, stride=2), nn.ReLU(), nn.MaxPool2d(2, 1)]
        self.stem = nn.Sequential(*stem, PolyphaseHalving() if adaptive else BlurHalving(width))
        self.feature_info = [{"module": "stem"}]
        for number, (inputs, outputs) in enumerate(pairwise((width, *scale.widths)), 1):
            blocks = Block(inputs, outputs, adaptive=adaptive), Block(outputs, outputs, adaptive=adaptive)
            self.add_module(f"layer{number}", nn.Sequential(*blocks))
            self.feature_info.append({"module": f"layer{number}"})
        self.pool = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())
        self.fc = nn.Linear(scale.widths[-1], n_classes)


def shift_resnet(scale: Scale, blueprint: Blueprint, *, adaptive: bool) -> Built:
    """Sides are rounded up so that every halving is of an even map, which exact invariance needs."""
    if blueprint.pretrained:
        raise IdadvError("The anti-aliased and shift-invariant networks have no pretrained weights; drop --pretrained.")
    height, width = rounded_up(blueprint.image_size, TOTAL_STRIDE)
    least = TOTAL_STRIDE if adaptive else 2 * TOTAL_STRIDE  # reflection needs a map wider than its padding
    return Built(ShiftResNet(blueprint.n_classes, scale, adaptive=adaptive), (max(height, least), max(width, least)))
