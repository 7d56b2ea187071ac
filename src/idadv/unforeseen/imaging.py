"""Differentiable steps that several attacks share. Images and maps are (N, C, H, W)."""

from collections.abc import Callable
from typing import Any

import torch
from kornia.filters import filter2d_separable
from torch import Tensor
from torch.nn import functional

Size = tuple[int, int]


class _Clipped(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: Tensor) -> Tensor:
        inside = values.clamp(0, 1)
        context.save_for_backward(inside == values)
        return inside

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Tensor:
        passed: Tensor = gradients[0] * context.saved_tensors[0]
        return passed


def clipped(values: Tensor) -> Tensor:
    """Into [0, 1]. Black and white keep their gradient, which `clamp` takes from them in some versions of PyTorch."""
    inside: Tensor = _Clipped.apply(values)
    return inside


def blend(under: Tensor, over: Tensor | float, weight: Tensor | float) -> Tensor:
    return under + weight * (over - under)


def blurred(maps: Tensor, taps: int, sigma: float) -> Tensor:
    """Edges are mirrored."""
    offsets = torch.arange(taps, device=maps.device) - taps // 2
    bell = (-((offsets / sigma) ** 2) / 2).softmax(0)[None]
    found: Tensor = filter2d_separable(maps, bell, bell)
    return found


def enlarger(coarse: Size, size: Size, mode: str, device: torch.device) -> Callable[[Tensor], Tensor]:
    """`interpolate` as two products. On a card, its own gradient has every pixel add to the same few numbers."""
    rows, columns = (
        functional.interpolate(torch.eye(few, device=device)[None, None], (many, few), mode=mode)[0, 0]
        for few, many in zip(coarse, size, strict=True)
    )
    return lambda maps: rows @ (maps @ columns.T)


def pixel_grid(size: Size, device: torch.device) -> Tensor:
    """(H, W, 2), x first. As published it is 2 i / W - 1, half a pixel off the centres, so sampling on it blurs."""
    rows, columns = (2 * torch.arange(side, device=device) / side - 1 for side in size)
    return torch.stack(torch.meshgrid(columns, rows, indexing="xy"), -1)


def warped(images: Tensor, grid: Tensor, padding: str = "zeros") -> Tensor:
    return functional.grid_sample(images, grid, "bilinear", padding, align_corners=False)


def bands(side: int, count: int, device: torch.device) -> Tensor:
    """For each pixel along a side, which of `count` nearly equal bands it lies in."""
    return torch.arange(side, device=device) * count // side


def covering_power(size: Size) -> int:
    """The exponent of the smallest power of two that covers both sides."""
    return (max(size) - 1).bit_length()


def centre(whole: int, side: int) -> slice:
    return slice((whole - side) // 2, (whole - side) // 2 + side)
