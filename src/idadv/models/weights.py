"""Tensors to and from safetensors files."""

import hashlib
import shlex
from collections.abc import Mapping
from pathlib import Path

import safetensors.torch
import torch

from idadv.errors import IdadvError
from idadv.models.architectures import create_classifier, is_built_in
from idadv.models.checkpoint import WEIGHTS_FILE, Checkpoint
from idadv.models.classifier import Classifier
from idadv.models.failures import explained
from idadv.models.preprocess import Preprocess
from idadv.models.randomness import borrowed_generators
from idadv.models.user_code import names_user_code
from idadv.runs.files import atomic


def write_tensors(path: Path, tensors: Mapping[str, torch.Tensor], metadata: dict[str, str] | None = None) -> None:
    # Copies, as safetensors refuses tied weights.
    plain = {
        name: tensor.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)
        for name, tensor in tensors.items()
    }
    with atomic(path) as temporary:
        temporary.write_bytes(safetensors.torch.save(plain, metadata))  # `save_file` loses a full disk's errno


def tensors_digest(tensors: Mapping[str, torch.Tensor]) -> str:
    """The same on any device and in any memory layout."""
    digest = hashlib.sha256()
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {tuple(tensor.shape)}".encode())
        digest.update(tensor.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


def load_classifier(checkpoint: Checkpoint, device: torch.device | str, arch: str | None) -> Classifier:
    name = _trusted_architecture(checkpoint, arch)
    checkpoint.check_weights()
    spec, config = checkpoint.preprocessing, checkpoint.config
    size = spec.size or (config.render.size, config.render.size)
    with borrowed_generators(torch.device("cpu")):
        classifier = create_classifier(name, checkpoint.classes, size, config.train.model_size)
    classifier.preprocess = Preprocess(spec)
    with explained(f"The weights in {checkpoint.folder} do not fit {name}", "use the code that they were trained with"):
        classifier.network.load_state_dict(safetensors.torch.load_file(checkpoint.folder / WEIGHTS_FILE))
    return classifier.to(device).eval()


def _trusted_architecture(checkpoint: Checkpoint, given: str | None) -> str:
    """A checkpoint may come from anyone, so only the user's own word makes us import code."""
    stored, folder = checkpoint.architecture, checkpoint.folder
    if names_user_code(stored):
        if given and names_user_code(given):
            return given
        raise IdadvError(
            f"{folder} was trained from {stored!r}, and idadv runs no code that a checkpoint names; "
            f"if you trust that code, pass --arch {shlex.quote(stored)} again."
        )
    if not is_built_in(stored):
        raise IdadvError(f"{folder} has the unknown architecture {stored!r}; upgrade idadv and timm.")
    if given not in (None, stored):
        raise IdadvError(f"{folder} holds a {stored}, not a {given}; drop --arch.")
    return stored
