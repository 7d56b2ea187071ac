"""Small sets and networks for the model tests. As a script, it trains into the folder that it is given."""

import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
from torch import nn

from idadv.config import load_config

CLASSES = ("red", "green", "blue")
NOISY = f"{__file__}:noisy"
LINEAR = f"{__file__}:linear"


class Colours:
    """Noise in which the class's own channel is the brightest. `stop` is called at read number `stop_at`."""

    classes = CLASSES

    def __init__(self, n=42, side=16, stop_at=None, stop=None):
        self.labels = np.arange(n) % 3
        self.pixels = np.random.default_rng(n).integers(100, size=(n, side, side, 3), dtype=np.uint8)
        self.pixels[np.arange(n), :, :, self.labels] += 150
        self.reads, self.stop_at, self.stop = [], stop_at, stop

    def __len__(self):
        return len(self.labels)

    def read(self, indices):
        if len(self.reads) == self.stop_at:
            if self.stop:
                self.stop()
            raise KeyboardInterrupt
        self.reads.append(indices)
        return self.pixels[indices]


def noisy(num_classes):
    """Has everything that a resumed run must restore: batch norm, and dropout."""
    layers = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Dropout(0.2), nn.AdaptiveAvgPool2d(1)
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(4, num_classes))


def linear(num_classes, image_size):
    return nn.Sequential(nn.Flatten(), nn.Linear(3 * image_size**2, num_classes))


def small_config(augment=None, **train):
    train = {"epochs": 2, "batch_size": 8, "transformer_batch_size": 8} | train
    return load_config("quick", flags={"train": train, "augment": augment or {}, "render": {"size": 16}})


def train(folder, arch=NOISY, images=None, config=None, **options):
    from idadv.models.training import train_classifier  # slow, and spawned workers import this file

    options = {"seed": 0, "pretrained": None, "provenance": {}} | options
    return train_classifier(arch, Colours() if images is None else images, config or small_config(), folder, **options)


def _train_as_one_rank(folder):
    train(folder / "linear", LINEAR, Colours(45), small_config(optimiser="sgd"))
    for name in ("resumed", "unfinished"):
        with suppress(KeyboardInterrupt):
            train(folder / name, images=Colours(stop_at=9), save_seconds=0)
        torch.distributed.barrier()
    digests = [train(folder / name).digest for name in ("resumed", "unbroken")]
    (folder / f"rank{os.environ['RANK']}").write_text(" ".join(digests))


if __name__ == "__main__":
    if "RANK" in os.environ:
        _train_as_one_rank(Path(sys.argv[1]))
    else:
        train(Path(sys.argv[1]), images=Colours(stop_at=9, stop=lambda: os.kill(os.getpid(), signal.SIGKILL)))
