"""DeiT's hard distillation: the class token learns the label, and a second token learns the teacher's answer."""

from typing import cast

import torch
from timm.models.deit import VisionTransformerDistilled
from torch import nn

from idadv.models.classifier import Classifier


class BothHeads(nn.Module):
    """Images to the logits of the class token and of the distillation token. In eval mode the model averages them."""

    def __init__(self, student: Classifier) -> None:
        super().__init__()
        self.student = student

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        network = cast(VisionTransformerDistilled, self.student.network)
        tokens = network.forward_features(self.student.preprocess(images))
        return network.head(tokens[:, 0]), network.head_dist(tokens[:, 1])


def distillation_loss(
    heads: tuple[torch.Tensor, torch.Tensor], labels: torch.Tensor, taught: torch.Tensor, smoothing: float
) -> torch.Tensor:
    """Summed over the batch. `taught` holds the teacher's predicted classes."""
    own = nn.functional.cross_entropy(heads[0].float(), labels, reduction="sum", label_smoothing=smoothing)
    return (own + nn.functional.cross_entropy(heads[1].float(), taught, reduction="sum")) / 2
