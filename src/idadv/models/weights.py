"""Tensors to and from safetensors files."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

import safetensors.torch
import torch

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
