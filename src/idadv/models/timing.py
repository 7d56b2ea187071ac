"""How fast training goes on this machine."""

import math
import time
from collections.abc import Callable, Sequence
from itertools import cycle

import torch

from idadv.config import Config
from idadv.data.images import Images
from idadv.errors import IdadvError
from idadv.models.architectures import create_classifier
from idadv.models.batches import MIN_IMAGES_A_RANK, Batches, image_size
from idadv.models.blueprint import Size
from idadv.models.device import default_device
from idadv.models.ranks import Ranks
from idadv.models.trainer import Trainer, repeatable

TIMED_SECONDS = 0.7  # the longest pass that an estimate grows its batch towards
TIMED_PASSES = 4
LONG_PASS_SECONDS = 3
WARM_UP_STEPS = 3


def estimate_training_seconds(arch: str, config: Config, n_images: int, n_classes: int) -> float:
    """For one process, from real steps on random images. A slow network is timed on part of a batch."""
    device, side = default_device(), config.render.size
    with repeatable(device):
        trainer = _untrained(arch, config, [str(i) for i in range(n_classes)], (side, side), device)

        def seconds_for_gradients(count: int) -> float:
            batch = torch.randint(256, (count, side, side, 3), dtype=torch.uint8), torch.randint(n_classes, (count,))
            return _fastest(lambda: trainer.find_gradients(batch), device)

        count = MIN_IMAGES_A_RANK
        seconds = seconds_for_gradients(count)
        while count < trainer.batch_size and 2 * seconds < TIMED_SECONDS:
            count = min(trainer.batch_size, int(count * TIMED_SECONDS / seconds))
            seconds = seconds_for_gradients(count)
        update_seconds = _fastest(lambda: trainer.update_weights(0), device)
    steps = math.ceil(n_images / trainer.batch_size)
    return config.train.epochs * (n_images * seconds / count + steps * update_seconds)


def training_rate(arch: str, images: Images, config: Config, steps: int, *, resident: bool = False) -> float:
    """Images a second over `steps` steps of the real loop, after a warm-up. Nothing is written.

    With `resident`, a few finished batches lie on the device and take turns, which no loader can beat.
    """
    if steps < 1:
        raise IdadvError(f"Cannot time {steps} steps; ask for at least 1.")
    device = default_device()
    with repeatable(device):
        trainer = _untrained(arch, config, images.classes, image_size(images), device)
        batches = Batches(images, trainer.batch_size, config.augment, trainer.seed, trainer.ranks)
        total = WARM_UP_STEPS + steps
        trainer.capture(images)
        loader = batches.loader(range(2 * total), device)  # it goes on reading ahead to the end, as in a long run
        if resident:
            full = [step % batches.steps_an_epoch for step in range(1, WARM_UP_STEPS + 1)]
            held = [(pixels.to(device), labels.to(device)) for pixels, labels in map(batches.__getitem__, full)]
            loader = cycle(held)

        trained = 0

        def run(some: range) -> None:
            nonlocal trained
            for step, batch in zip(some, loader, strict=False):
                trainer.step(batch, step, total)
                trained += len(batch[1]) * (step >= WARM_UP_STEPS)

        run(range(WARM_UP_STEPS))
        seconds = _seconds(lambda: run(range(WARM_UP_STEPS, total)), device)
    return trained / seconds


def _untrained(arch: str, config: Config, classes: Sequence[str], size: Size, device: torch.device) -> Trainer:
    return Trainer(create_classifier(arch, classes, size, config.train.model_size), config.train, device, 0, Ranks())


def _fastest(work: Callable[[], object], device: torch.device) -> float:
    """The first pass pays for set-up, so there is a second, unless a CPU took so long that set-up hardly counts."""
    times = [_seconds(work, device)]
    if device.type != "cpu" or times[0] < LONG_PASS_SECONDS:
        times.append(_seconds(work, device))
    while len(times) < TIMED_PASSES and sum(times) < TIMED_SECONDS:
        times.append(_seconds(work, device))
    return min(times)


def _seconds(work: Callable[[], object], device: torch.device) -> float:
    synchronise = torch.get_device_module(device).synchronize
    synchronise(device)
    began = time.perf_counter()
    work()
    synchronise(device)
    return time.perf_counter() - began
