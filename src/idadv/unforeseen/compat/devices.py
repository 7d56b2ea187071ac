"""What the original's `--device` and `--cuda_autotune` set."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from idadv.models.device import default_device
from idadv.models.failures import explained


def named_device(name: str | None) -> torch.device:
    if name is None:
        return default_device()
    with explained(f"There is no device {name!r} here", "give --device cpu, or leave it out"):
        device = torch.device(name)
        torch.ones(1, device=device).item()
    return device


@contextmanager
def autotuned(wanted: bool = True) -> Iterator[None]:
    before = torch.backends.cudnn.benchmark
    torch.backends.cudnn.benchmark = wanted
    try:
        yield
    finally:
        torch.backends.cudnn.benchmark = before
