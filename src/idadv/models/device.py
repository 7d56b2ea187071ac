"""Where networks run, and in what precision."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from idadv.errors import IdadvError


def default_device() -> torch.device:
    """This process's CUDA card where there is one, else the CPU."""
    if not torch.cuda.is_available():
        return torch.device("cpu")
    index, cards = int(os.environ.get("LOCAL_RANK", 0)), torch.cuda.device_count()
    if index >= cards:
        raise IdadvError(f"There are more processes than CUDA cards; give torchrun --nproc-per-node {cards}.")
    return torch.device("cuda", index)


def fast_dtype(device: torch.device) -> torch.dtype:
    """Half precision only where the hardware has it: emulated bfloat16 is slower than float32."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    return torch.bfloat16 if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported() else torch.float32


def numerics(device: torch.device | str) -> dict[str, Any]:
    """What two runs must share to give the same bits."""
    device = torch.device(device)
    precision = str(fast_dtype(device)).removeprefix("torch.")
    return {"device": device.type, "precision": precision, "threads": torch.get_num_threads()}


def mixed_precision(device: torch.device) -> torch.autocast:
    dtype = fast_dtype(device)
    if dtype == torch.float32:
        return torch.autocast(device.type, enabled=False)
    return torch.autocast(device.type, dtype)


@contextmanager
def true_float32(device: torch.device) -> Iterator[None]:
    """No autocast, and no TF32, which cuDNN uses by default."""
    backends: Any = torch.backends
    kernels = (backends.cuda.matmul, backends.cudnn.conv, backends.mkldnn.matmul, backends.mkldnn.conv)
    before = [kernel.fp32_precision for kernel in kernels]
    try:
        for kernel in kernels:
            kernel.fp32_precision = "ieee"
        with torch.autocast(device.type, enabled=False):
            yield
    finally:
        for kernel, precision in zip(kernels, before, strict=True):
            kernel.fp32_precision = precision
