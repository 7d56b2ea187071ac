"""Randomness that is a function of the seed and of a position in the run, so that a run can resume anywhere."""

import random
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from enum import IntEnum

import numpy as np
import torch


class Stream(IntEnum):
    WEIGHTS = 1
    ORDER = 2
    AUGMENTATION = 3
    DROPOUT = 4


def generator(seed: int, stream: Stream, *position: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed % 2**64, spawn_key=(stream, *position)))


def seed_global_generators(source: np.random.Generator, device: torch.device) -> None:
    """Layers draw from PyTorch's global generator, and a user's may draw from Python's or NumPy's."""
    seed = int(source.integers(2**32))
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    seed_torch(seed, device)


def seed_torch(seed: int, device: torch.device) -> None:
    """The CPU's generator and this device's. `torch.manual_seed` would touch every card."""
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.default_generators[device.index or 0].manual_seed(seed)


def forked_torch(device: torch.device) -> AbstractContextManager[None]:
    """Afterwards those two generators are as they were."""
    return torch.random.fork_rng([device] if device.type == "cuda" else [], device_type="cuda")


@contextmanager
def borrowed_generators(device: torch.device) -> Iterator[None]:
    """Seed the global generators, and hand them back to the caller as they were."""
    python_state, numpy_state = random.getstate(), np.random.get_state()  # noqa: NPY002
    try:
        with forked_torch(device):
            seed_global_generators(generator(0, Stream.WEIGHTS), device)
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)  # noqa: NPY002
