"""Optimisers and learning-rate schedules."""

import math

import torch
from torch import nn

from idadv.config.schema import Training
from idadv.errors import IdadvError

SGD_MOMENTUM = 0.9
WARM_UP_SHARE = 0.25
WARM_UP_START = 0.04


def create_optimiser(network: nn.Module, settings: Training) -> torch.optim.Optimizer:
    """Biases and norm scales do not decay. The caller sets the rate before each step."""
    trained = [parameter for parameter in network.parameters() if parameter.requires_grad]
    if not trained:
        raise IdadvError("The architecture has no weights to train; to use it as it is, pass it as --model.")
    groups = [
        {"params": [parameter for parameter in trained if parameter.ndim > 1], "weight_decay": settings.weight_decay},
        {"params": [parameter for parameter in trained if parameter.ndim <= 1], "weight_decay": 0.0},
    ]
    if settings.optimiser == "sgd":
        return torch.optim.SGD(groups, momentum=SGD_MOMENTUM, foreach=True)
    return (torch.optim.AdamW if settings.optimiser == "adamw" else torch.optim.Adam)(groups, fused=True)


def rate_factor(schedule: str, done: float) -> float:
    """The share of the peak rate to use once the share `done` of all steps is over."""
    if schedule == "constant":
        return 1.0
    if schedule == "one-cycle":
        if done < WARM_UP_SHARE:
            return WARM_UP_START + (1 - WARM_UP_START) * done / WARM_UP_SHARE
        done = (done - WARM_UP_SHARE) / (1 - WARM_UP_SHARE)
    return (1 + math.cos(math.pi * done)) / 2
