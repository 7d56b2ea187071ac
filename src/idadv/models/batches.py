"""The batch of each training step, as a function of the seed and the step alone."""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, pairwise

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from idadv.config.schema import Augmentation
from idadv.data.images import Images
from idadv.errors import IdadvError
from idadv.models.augment import DRAWS_AN_IMAGE, augmented
from idadv.models.randomness import Stream, generator
from idadv.models.ranks import Ranks
from idadv.runs.execution import core_count, thread_count

Batch = tuple[torch.Tensor, torch.Tensor]  # uint8 (n, H, W, 3), and labels

MIN_IMAGES_A_RANK = 2  # batch norm needs two
MAX_WORKERS = 8
MIN_STEPS_FOR_WORKERS = 500  # spawning them takes seconds


class Batches(Dataset[Batch]):
    """Each epoch is one shuffle of the whole set. An item is this rank's share of a step's batch."""

    def __init__(self, images: Images, batch_size: int, augment: Augmentation, seed: int, ranks: Ranks) -> None:
        fewest = MIN_IMAGES_A_RANK * ranks.count
        if len(images) < fewest:
            raise IdadvError(f"Training needs at least {fewest} images, and the set has {len(images)}; render more.")
        if batch_size < fewest:
            raise IdadvError(f"A batch of {batch_size} is too small for {ranks.count} processes; use {fewest} or more.")
        self.images, self.augment, self.seed, self.ranks = images, augment, seed, ranks
        self.labels = np.asarray(images.labels)
        # The odd-sized batch comes first, so that its noisy statistics do not end up in batch norm.
        self.edges = np.array([0, *reversed(range(len(images), fewest - 1, -batch_size))])
        self.steps_an_epoch = len(self.edges) - 1
        self._shuffled_epoch, self._order = -1, np.empty(0, int)

    def __getitem__(self, step: int) -> Batch:
        epoch, position = divmod(step, self.steps_an_epoch)
        if epoch != self._shuffled_epoch:
            self._order = generator(self.seed, Stream.ORDER, epoch).permutation(len(self.images))
            self._shuffled_epoch = epoch
        indices = self._order[self.edges[position] : self.edges[position + 1]]
        draws = generator(self.seed, Stream.AUGMENTATION, step).random((len(indices), DRAWS_AN_IMAGE))
        share = slice(self.ranks.rank, None, self.ranks.count)
        pixels = augmented(self.images.read(indices[share]), self.augment, draws[share])
        labels = self.labels[indices[share]].astype(np.int64)
        return torch.from_numpy(np.require(pixels, requirements=("C", "W"))), torch.from_numpy(labels)

    def images_before(self, step: int) -> int:
        epoch, position = divmod(step, self.steps_an_epoch)
        return epoch * len(self.images) + int(self.edges[position])

    def _one_ahead(self, steps: range) -> Iterator[Batch]:
        """A thread reads the next batch, so that the network does not wait for the disk."""
        with ThreadPoolExecutor(1) as reader:
            reads = (reader.submit(self.__getitem__, step) for step in steps)
            for read, _ in pairwise(chain(reads, [None])):
                if read:
                    yield read.result()

    def loader(self, steps: range, device: torch.device, workers: int | None = None) -> Iterable[Batch]:
        """On a CPU the network needs every core, so by default only a card gets workers."""
        on_card = device.type == "cuda"
        if workers is None:
            workers = _spare_cores() if on_card and len(steps) >= MIN_STEPS_FOR_WORKERS else 0
        if not workers and not on_card:
            return self._one_ahead(steps)
        return DataLoader(
            self,
            batch_size=None,
            sampler=steps,
            num_workers=workers,
            multiprocessing_context="spawn" if workers else None,
            pin_memory=on_card,
            generator=torch.Generator(),
        )


def _spare_cores() -> int:
    """`OMP_NUM_THREADS` is a shard's share of the machine, except under torchrun, which sets it to 1 unasked."""
    ranks = os.environ.get("LOCAL_WORLD_SIZE")
    return min(MAX_WORKERS, max(0, (core_count() // int(ranks) if ranks else thread_count()) - 1))


def image_size(images: Images) -> tuple[int, int]:
    if not len(images):
        raise IdadvError("The set holds no images; render some first.")
    _, height, width, _ = images.read(np.zeros(1, np.int64)).shape
    return height, width
