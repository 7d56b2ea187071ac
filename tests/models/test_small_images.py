"""Images so small that a network shrinks them to one pixel train as they do in float32."""

import pytest
import torch

from idadv.config import load_config
from idadv.models import device
from idadv.models.architectures import create_classifier
from idadv.models.probing import strides_over_one_pixel
from idadv.models.ranks import join_ranks
from idadv.models.trainer import Trainer

CPU = torch.device("cpu")


def resnet(side):
    torch.manual_seed(0)
    return create_classifier("resnet18", ("a", "b"), (side, side), "quick", pretrained=False)


@pytest.mark.parametrize(("side", "expected"), [(16, True), (32, False)])
def test_the_last_stride_of_a_resnet_meets_a_sixteenth_of_the_side(side, expected):
    assert strides_over_one_pixel(resnet(side), (side, side)) is expected


def test_their_gradients_do_not_depend_on_bfloat16(monkeypatch):
    def gradients(dtype):
        monkeypatch.setattr(device, "fast_dtype", lambda _: dtype)
        trainer = Trainer(resnet(16), load_config("quick").train, CPU, 0, join_ranks(CPU))
        trainer.find_gradients((torch.randint(256, (8, 16, 16, 3), dtype=torch.uint8), torch.arange(8) % 2))
        return [weight.grad for weight in trainer.classifier.parameters()]

    torch.testing.assert_close(gradients(torch.bfloat16), gradients(torch.float32))
