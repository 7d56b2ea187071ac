"""Maps that know nothing of the model."""

import torch
from torch import Tensor, nn

from idadv.attribution.explained_model import ExplainedModel


def edge_detector(_: ExplainedModel, images: Tensor, __: Tensor) -> Tensor:
    """Sobel's magnitude in each channel."""
    across = images.new_tensor([1, 2, 1]).outer(images.new_tensor([-1, 0, 1]))
    padded = nn.functional.pad(images, (1, 1, 1, 1), mode="replicate")
    slopes = nn.functional.conv2d(padded.flatten(0, 1)[:, None], torch.stack([across, across.T])[:, None])
    return torch.hypot(slopes[:, 0], slopes[:, 1]).view_as(images)


def random_map(_: ExplainedModel, images: Tensor, __: Tensor) -> Tensor:
    return torch.randn_like(images[:, :1])
