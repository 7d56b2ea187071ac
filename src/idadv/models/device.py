"""Where networks run, and in what precision."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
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


def halves_precision(device: torch.device) -> bool:
    return fast_dtype(device) != torch.float32


def numerics(device: torch.device | str) -> dict[str, Any]:
    """What two runs must share to give the same bits."""
    device = torch.device(device)
    precision = str(fast_dtype(device)).removeprefix("torch.")
    return {"device": device.type, "precision": precision, "threads": torch.get_num_threads()}


def mixed_precision(device: torch.device, *, cache: bool = True) -> torch.autocast:
    """`cache` keeps the weights' half-precision copies, which a CUDA graph must not."""
    dtype = fast_dtype(device)
    if dtype == torch.float32:
        return torch.autocast(device.type, enabled=False)
    return torch.autocast(device.type, dtype, cache_enabled=cache)


@contextmanager
def true_float32(device: torch.device) -> Iterator[None]:
    """No autocast, and no TF32, which cuDNN uses by default.

    PyTorch has old and new switches for TF32, and reading an old one raises while they disagree. So both are set, but
    for an old one that the program has already made unreadable.
    """
    backends: Any = torch.backends
    cudnn, mkldnn = backends.cudnn, backends.mkldnn
    kernels = (backends.cuda.matmul, cudnn.conv, cudnn.rnn, mkldnn.matmul, mkldnn.conv)
    with ExitStack() as restore:
        for kernel in kernels:
            restore.callback(setattr, kernel, "fp32_precision", kernel.fp32_precision)
        with suppress(RuntimeError):
            restore.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
            torch.set_float32_matmul_precision("highest")
        with suppress(RuntimeError):
            restore.callback(setattr, cudnn, "allow_tf32", cudnn.allow_tf32)
            cudnn.allow_tf32 = False
        for kernel in kernels:
            kernel.fp32_precision = "ieee"
        with torch.autocast(device.type, enabled=False):
            yield
