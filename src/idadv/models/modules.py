"""A PyTorch module that a program hands over, as a classifier for folders of images."""

import hashlib
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import torch
from torch import nn

from idadv.models.class_map import Outputs
from idadv.models.classifier import Classifier
from idadv.models.examination import examine
from idadv.models.gradients import WhiteBox, frozen
from idadv.models.photo_classes import match_folders
from idadv.models.randomness import borrowed_generators
from idadv.models.weights import tensors_digest
from idadv.runs.files import value_digest


def module_title(module: nn.Module) -> str:
    return type(module.network if isinstance(module, Classifier) else module).__name__


def load_module(
    module: nn.Module, folders: Sequence[str], class_map: str | Path | None, size: tuple[int, int], device: torch.device
) -> tuple[Classifier, str, list[int]]:
    """With its digest, and the class of each folder. It has no file, so its answers to noise stand for its code."""
    if isinstance(module, Classifier):
        matching = match_folders(folders, Outputs(len(module.classes), module.classes), class_map)
        joins = len(matching.groups) < len(module.classes)
        classifier = (Classifier(module, matching.classes, groups=matching.groups) if joins else module).to(device)
        labels = matching.labels
    else:
        with borrowed_generators(device):
            found = examine(module_title(module), module, size, device)
        classifier, labels = found.classifier(folders, class_map, folders=True)
    noise = torch.rand(1, 3, *size, generator=torch.Generator().manual_seed(0)).to(device)
    with frozen(classifier):
        answers = hashlib.sha256(WhiteBox(classifier, size).logits(noise).cpu().numpy().tobytes()).hexdigest()
    return classifier, value_digest([state_digest(classifier), answers]), labels


def state_digest(classifier: Classifier) -> str:
    return tensors_digest(dict(chain(classifier.named_parameters(), classifier.named_buffers())))
