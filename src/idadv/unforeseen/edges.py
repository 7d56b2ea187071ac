"""The published edge detector: Canny's, with the gradient's angle doubled, uneven thinning and no hysteresis."""

import math

import torch
from torch import Tensor
from torch.nn import functional

# The neighbours, as rows down and columns right, that a pixel must exceed at 0, 45, 90 and 135 degrees. The original
# rotates one kernel to find them, and its rounding drops those at 270 and 315 degrees, which thickens the edges.
_RIVALS = (((0, 1), (0, -1)), ((-1, 1), (1, -1)), ((-1, 0),), ((-1, -1),))


def edge_mask(images: Tensor, threshold: float) -> Tensor:
    """(N, 1, H, W) bool. Outside the frame is black, so a bright image has an edge along its border."""
    bell = torch.tensor([-0.5, 0, -0.5], device=images.device).exp()
    across = torch.outer(images.new_tensor([1, 2, 1]), images.new_tensor([-1, 0, 1]))
    smooth = functional.conv2d(images.mean(1, keepdim=True), torch.outer(bell, bell)[None, None], padding=1)
    dx, dy = functional.conv2d(smooth, torch.stack([across, across.T])[:, None], padding=1).split(1, 1)
    magnitude = torch.hypot(dx, dy)
    direction = (2 * torch.atan2(dy, dx) / (math.pi / 4)).round() % len(_RIVALS)

    padded, (height, width) = functional.pad(magnitude, (1, 1, 1, 1)), magnitude.shape[2:]

    def neighbour(down: int, right: int) -> Tensor:
        return padded[..., 1 + down : 1 + down + height, 1 + right : 1 + right + width]

    ridge = torch.ones_like(magnitude, dtype=torch.bool)
    for number, rivals in enumerate(_RIVALS):
        for rival in rivals:
            ridge &= (direction != number) | (magnitude > neighbour(*rival))
    thinned = magnitude * ridge
    return thinned > threshold * thinned.amax((1, 2, 3), keepdim=True)
