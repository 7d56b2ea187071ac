"""Nearby views of one photo, through a multiplane image (Zhou et al. 2018).

Madan et al. take the planes from Tucker and Snavely's learned single-view network. Here they are cut from a depth map,
which is a substitute: what a near thing hides is filled in smoothly, with no texture; beyond the frame its edge is
repeated; and nothing is transparent or shiny.
"""

import math
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import torch
from torch.nn import functional

SYNTHESIS_VERSION = 1  # raise it when any view changes, so that old and new work are never joined
PHOTO_FOV = 60.0  # assumed, in degrees. It only scales sideways offsets

_THICKNESS = 1 / 16  # of a surface, as a share of all disparities: a steep one would else crack between planes
_CPU_PIXELS_AT_ONCE = 1 << 17
_CUDA_PIXELS_AT_ONCE = 1 << 24


@dataclass(frozen=True)
class Synthesis:
    planes: int = 16
    interpolation: Literal["bilinear", "bicubic"] = "bilinear"

    def finer(self) -> "Synthesis":
        """For confirming a failure: the seams between planes lie elsewhere, and resampling blurs less."""
        return Synthesis(2 * self.planes, "bicubic")


@dataclass(frozen=True)
class Multiplane:
    """Planes that face the camera, from far to near. Lengths are in units of the nearest depth."""

    layers: torch.Tensor  # (planes, 4, H, W): colour in 8-bit levels, times opacity; and opacity
    disparities: list[float]  # of each plane: 1 / depth
    interpolation: str
    fov: float  # horizontal, in degrees

    @classmethod
    def of(
        cls,
        photo: np.ndarray,
        disparity: np.ndarray,
        synthesis: Synthesis,
        fov: float = PHOTO_FOV,
        device: torch.device | str = "cpu",
    ) -> Self:
        """From uint8 (H, W, 3), and (H, W) that is 1 at the nearest point and 0 at infinity."""
        colour = torch.tensor(photo, device=device).permute(2, 0, 1).float()
        # A pixel on an outline mixes both sides. It goes with the nearer, or it would stay behind as a ghost.
        nearness = functional.max_pool2d(torch.tensor(disparity, device=device).float()[None], 3, 1, 1)
        far, near = float(nearness.min()), float(nearness.max())
        count = synthesis.planes if near > far else 1
        level = (nearness - far) * ((count - 1) / (near - far or 1))  # counted in planes
        surface = torch.cat([colour, level])
        layers = torch.empty(count, *surface.shape, device=device)
        for plane, layer in enumerate(layers):
            # A pixel is opaque on the planes just behind it, and partly so on the one just before it.
            # Behind nearer pixels, the farther ones' colour and level carry on.
            known = (level < plane + 1 + int(_THICKNESS * count)).float()
            filled = _filled(surface * known, known)
            layer[3] = (filled[3] - plane + 1).clamp(0, 1)
            layer[:3] = filled[:3] * layer[3]
        return cls(layers, np.linspace(far, near, count).tolist(), synthesis.interpolation, fov)

    def views(self, offsets: np.ndarray) -> torch.Tensor:
        """uint8 (N, H, W, 3), from cameras moved right, up and forwards by (N, 3), and not turned."""
        budget = _CUDA_PIXELS_AT_ONCE if self.layers.is_cuda else _CPU_PIXELS_AT_ONCE
        moves = torch.tensor(offsets, dtype=torch.float32, device=self.layers.device)
        return torch.cat([self._views(some) for some in moves.split(max(budget // self.layers[0, 0].numel(), 1))])

    def _views(self, offsets: torch.Tensor) -> torch.Tensor:
        height, width = self.layers.shape[2:]
        x, y = ((2 * torch.arange(side, device=offsets.device) + 1) / side - 1 for side in (width, height))
        centres = torch.stack(torch.meshgrid(x, y, indexing="xy"), dim=-1)  # of the pixels; the frame is -1 to 1
        half_width = math.tan(math.radians(self.fov) / 2)
        sideways = offsets[:, :2] / offsets.new_tensor([half_width, -half_width * height / width])
        # Where a pixel's ray meets a plane, as the photo's camera sees it, is linear in the plane's disparity.
        parallax = sideways[:, None, None] - centres * offsets[:, 2, None, None, None]
        image = offsets.new_zeros(len(offsets), 3, height, width)
        for layer, disparity in zip(self.layers, self.disparities, strict=True):
            seen = functional.grid_sample(
                layer.expand(len(offsets), -1, -1, -1),
                centres.add(parallax, alpha=disparity),
                self.interpolation,
                padding_mode="border",
                align_corners=False,
            )
            image = torch.addcmul(seen[:, :3], image, 1 - seen[:, 3:])
        return image.round_().clamp_(0, 255).to(torch.uint8).permute(0, 2, 3, 1)


def _filled(weighted: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    """Push-pull filling of values (C, H, W), given times their weights: a gap takes the mean of what lies near it."""
    if max(weights.shape[1:]) == 1:
        return weighted / weights.clamp(min=1e-12)
    halved, coarse_weights = (functional.avg_pool2d(each, 2, ceil_mode=True) for each in (weighted, weights))
    boost = (1 / coarse_weights).clamp(max=4)  # one known pixel in four is enough
    coarse = _filled(halved * boost, coarse_weights * boost)
    around = functional.interpolate(coarse[None], weights.shape[1:], mode="bilinear")[0]
    return torch.addcmul(weighted, around, 1 - weights)
