import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from idadv.config import load_config
from idadv.models.architectures import ARCHITECTURES, create_classifier
from idadv.models.distillation import BothHeads, distillation_loss
from idadv.models.ranks import Ranks
from idadv.models.shift_networks import BlurHalving, PolyphaseHalving, Wrap
from idadv.models.trainer import Trainer

CLASSES = ("a", "b", "c")


def scrambled(arch, size="quick", side=64):
    """A new block's last scale is zero, which would hide its main branch."""
    torch.manual_seed(0)
    classifier = create_classifier(arch, CLASSES, (side, side), size)
    for module in classifier.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            torch.nn.init.uniform_(module.weight, 0.5, 1)
    return classifier


def change_under_shifts(classifier, side=64):
    image = np.random.default_rng(0).integers(0, 256, (side, side, 3), np.uint8)
    image[: side // 2] //= 4
    shifts = [(0, 0), (1, 0), (0, 1), (3, 5), (-7, 22), (31, 31)]
    logits = classifier.logits(np.stack([np.roll(image, shift, (0, 1)) for shift in shifts]))
    return np.abs(logits[1:] - logits[0]).max(axis=1) / np.abs(logits).max()


@pytest.mark.parametrize("size", ["quick", "paper"])
def test_circular_shifts_leave_the_shift_invariant_networks_logits_unchanged(size, monkeypatch):
    monkeypatch.setattr("idadv.models.device.fast_dtype", lambda device: torch.float32)
    assert change_under_shifts(scrambled("shift-invariant", size)).max() < 1e-5


def test_in_half_precision_they_change_by_no_more_than_rounding(monkeypatch):
    monkeypatch.setattr("idadv.models.device.fast_dtype", lambda device: torch.bfloat16)
    assert change_under_shifts(scrambled("shift-invariant")).max() < 0.02


def test_circular_shifts_change_a_plain_resnets_logits_and_an_antialiased_ones_less():
    plain, blurred = (change_under_shifts(scrambled(arch)) for arch in ("resnet18", "antialiased"))
    assert plain.min() > 1e-2
    assert 1e-4 < blurred[:2].mean() < plain[:2].mean()


def test_the_blur_has_four_taps():
    impulses = torch.zeros(2, 1, 12, 12)
    impulses[0, 0, 4, 4] = impulses[1, 0, 5, 5] = 64
    even, odd = BlurHalving(1)(impulses)[:, 0]
    np.testing.assert_array_equal(even[1:3, 1:3], np.outer([1, 3], [1, 3]))
    np.testing.assert_array_equal(odd[2:4, 2:4], np.outer([3, 1], [3, 1]))
    assert even.sum() == odd.sum() == 16


@given(st.integers(0, 1), st.integers(0, 1))
def test_polyphase_sampling_keeps_the_strongest_component_and_a_shortcut_follows_it(row, column):
    maps, other = torch.rand(2, 2, 3, 4, 6, generator=torch.Generator().manual_seed(0))
    maps[0, :, row::2, column::2] -= 9
    maps[1, :, 1 - row :: 2, column::2] += 9
    for given_maps, kept in ((maps, PolyphaseHalving()(maps)), (other, PolyphaseHalving()(other, maps))):
        assert kept[0].equal(given_maps[0, :, row::2, column::2])
        assert kept[1].equal(given_maps[1, :, 1 - row :: 2, column::2])


@given(st.integers(0, 3), st.integers(1, 3))
def test_wrapping_is_circular_padding(before, after):
    maps = torch.arange(40.0).view(1, 2, 4, 5)
    assert Wrap(before, after)(maps).equal(torch.nn.functional.pad(maps, (before, after) * 2, "circular"))


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_every_quick_family_takes_the_smallest_images(arch):
    classifier = create_classifier(arch, CLASSES, (8, 8), "quick")
    assert classifier.logits(np.zeros((2, 8, 8, 3), np.uint8)).shape == (2, 3)


def test_the_distillation_loss_is_half_the_labels_and_half_the_teachers():
    heads = torch.tensor([[0.5, 0.25, 0.25]]).log(), torch.tensor([[0.1, 0.1, 0.8]]).log()
    loss = distillation_loss(heads, torch.tensor([0]), torch.tensor([2]), 0)
    assert float(loss) == pytest.approx(-(np.log(0.5) + np.log(0.8)) / 2)


def test_the_second_token_learns_from_the_teacher_and_the_first_from_the_label():
    class Stubborn:
        def logits(self, images):
            return np.tile([0, 0, 1.0], (len(images), 1))

    torch.manual_seed(0)
    student = create_classifier("deit-distilled", CLASSES, (8, 8), "quick")
    trainer = Trainer(student, load_config("quick").train, torch.device("cpu"), 0, Ranks(), Stubborn())
    images = torch.randint(0, 256, (4, 8, 8, 3), dtype=torch.uint8)
    for step in range(15):
        trainer.step((images, torch.ones(4, dtype=torch.int64)), step, 15)
    inputs = images.permute(0, 3, 1, 2) / 255
    own, taught = BothHeads(student.eval())(inputs)
    assert (own.argmax(1).tolist(), taught.argmax(1).tolist()) == ([1] * 4, [2] * 4)
    torch.testing.assert_close(student(inputs), (own + taught) / 2)
