from contextlib import nullcontext

import numpy as np
import pytest
import torch
from models.model_fixtures import Colours

from idadv.config.schema import Augmentation
from idadv.errors import IdadvError
from idadv.models.batches import DRAWS_AN_IMAGE, Batches, augmented
from idadv.models.optimisers import rate_factor
from idadv.models.ranks import Ranks

NONE = Augmentation(flip=False, shift=0, shuffle_colours=False)
ALL = Augmentation(flip=True, shift=0.25, shuffle_colours=True)


@pytest.mark.parametrize(("n", "sizes"), [(24, [8, 8, 8]), (21, [5, 8, 8]), (17, [9, 8]), (3, [3])])
def test_each_epoch_is_a_new_shuffle_of_every_image(n, sizes):
    images = Colours(n)
    batches = Batches(images, 8, NONE, 0, Ranks())
    for step in range(2 * batches.steps_an_epoch):
        pixels, labels = batches[step]
        np.testing.assert_array_equal(pixels, images.pixels[images.reads[-1]])
        np.testing.assert_array_equal(labels, images.labels[images.reads[-1]])
    assert [len(read) for read in images.reads] == 2 * sizes
    first, second = np.concatenate(images.reads).reshape(2, n).tolist()
    assert sorted(first) == sorted(second) == list(range(n))
    assert first != second or n == 3


def test_ranks_share_out_the_batch_of_one_process():
    whole, _ = Batches(Colours(), 7, ALL, 0, Ranks())[2]
    for rank in (0, 1):
        assert torch.equal(Batches(Colours(), 7, ALL, 0, Ranks(rank, 2))[2][0], whole[rank::2])


def test_the_loader_gives_each_steps_batch_across_epochs():
    batches, steps = Batches(Colours(), 8, ALL, 0, Ranks()), range(3, 30)
    for step, (pixels, labels) in zip(steps, batches.loader(steps, torch.device("cpu")), strict=True):
        assert torch.equal(pixels, batches[step][0]) and torch.equal(labels, batches[step][1])


def test_a_cards_readers_are_threads_of_this_process(monkeypatch):
    """Processes would run a script that has no `__main__` guard again."""
    monkeypatch.setenv("OMP_NUM_THREADS", "5")
    monkeypatch.setattr(torch.cuda, "device", nullcontext)
    pinned = []
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor: pinned.append(tensor) or tensor)
    batches, steps = Batches(Colours(), 8, ALL, 0, Ranks()), range(600)
    loaded = list(batches.loader(steps, torch.device("cuda")))
    assert len(pinned) == 2 * len(steps)
    assert all(torch.equal(pixels, batches[step][0]) for step, (pixels, _) in zip(steps, loaded, strict=True))


def test_too_few_images_are_refused():
    with pytest.raises(IdadvError, match="at least 2 images"):
        Batches(Colours(1), 8, NONE, 0, Ranks())
    with pytest.raises(IdadvError, match="too small for 4 processes"):
        Batches(Colours(), 4, NONE, 0, Ranks(0, 4))


@pytest.mark.parametrize(
    ("change", "places", "colours"),
    [
        ({"flip": True}, {(3, 2), (3, 5)}, 1),
        ({"shift": 0.125}, {(y, x) for y in (2, 3, 4) for x in (1, 2, 3)}, 1),
        ({"shuffle_colours": True}, {(3, 2)}, 6),
    ],
)
def test_each_augmentation_reaches_its_range_and_no_more(change, places, colours):
    images = np.zeros((300, 8, 8, 3), np.uint8)
    images[:, 3, 2] = 1, 2, 3
    result = augmented(images, NONE.model_copy(update=change), np.random.default_rng(0).random((300, DRAWS_AN_IMAGE)))
    lit = result.any(axis=3)
    assert lit.sum() == 300
    assert {(y, x) for _, y, x in np.argwhere(lit).tolist()} == places
    assert len(np.unique(result[lit], axis=0)) == colours


@pytest.mark.parametrize(
    ("schedule", "factors"),
    [("constant", [1, 1, 1]), ("cosine", [1, (2 + 2**0.5) / 4, 0]), ("one-cycle", [0.04, 1, 0])],
)
def test_schedules(schedule, factors):
    assert [rate_factor(schedule, done) for done in (0, 0.25, 1)] == pytest.approx(factors)


@pytest.mark.parametrize(("threads", "ranks", "workers"), [("", "", 8), ("1", "", 0), ("4", "", 3), ("1", "4", 3)])
def test_a_card_gets_readers_only_from_this_process_s_share_of_the_cores(monkeypatch, threads, ranks, workers):
    from idadv.models import batches
    from idadv.runs import cores

    for module in (batches, cores):
        monkeypatch.setattr(module, "core_count", lambda: 16)
    monkeypatch.setenv("OMP_NUM_THREADS", threads)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", ranks)
    assert batches._spare_cores() == workers
