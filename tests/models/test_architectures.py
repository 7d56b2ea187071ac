import sys

import pytest
import timm
import torch
from models.model_fixtures import CLASSES, Colours
from torch import nn

from idadv.errors import IdadvError
from idadv.models.architectures import (
    ARCHITECTURES,
    check_architecture,
    create_classifier,
    is_transformer,
    starts_pretrained,
)
from idadv.models.user_code import names_user_code

USER_FILE = """
from torch import nn
print("loading")
def plain(): return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, 3))
def sized(num_classes, image_size): return nn.Sequential(nn.Flatten(), nn.Linear(3 * image_size**2, num_classes))
def keywords(**options): return sized(options["num_classes"], 16)
def wide(): return sized(5, 16)
def fixed(num_classes): return sized(num_classes, 32)
def number(): return 3
def raises(): raise ValueError("first\\nsecond")
"""


@pytest.fixture
def user_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "my_nets.py").write_text(USER_FILE)
    (tmp_path / "broken.py").write_text("def f(:")
    (tmp_path / "exits.py").write_text("raise SystemExit(2)")
    (tmp_path / "neighbour.py").write_text("from my_nets import plain")


@pytest.mark.parametrize("size", [(16, 16), (27, 27), (24, 40)])
@pytest.mark.parametrize("name", [*ARCHITECTURES, "test_resnet", "test_vit"])
def test_every_architecture_takes_any_size(name, size):
    classifier = create_classifier(name, CLASSES, size, "quick")
    assert classifier.preprocess.spec.standardise
    assert classifier.logits(Colours(2, side=20).pixels, exact=True).shape == (2, 3)
    assert is_transformer(classifier.network) == ("vit" in name or "deit" in name)

    called = []
    for layer in classifier.feature_layers:
        classifier.network.get_submodule(layer).register_forward_hook(lambda *_, layer=layer: called.append(layer))
    images = torch.rand(2, 3, *size, requires_grad=True)
    classifier.eval()(images).sum().backward()
    assert images.grad.any()
    assert called and tuple(called) == classifier.feature_layers


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        *((name, 11_689_512) for name in ("resnet18", "antialiased", "shift-invariant")),
        ("vit", 86_567_656),
        ("deit", 86_567_656),
        ("deit-distilled", 87_338_192),
    ],
)
def test_paper_sizes_are_the_published_models(name, parameters):
    with torch.device("meta"), pytest.MonkeyPatch.context() as patch:
        patch.setattr("idadv.models.timm_networks.count_outputs", lambda *_: 1000)
        classifier = create_classifier(name, [str(i) for i in range(1000)], (224, 224), "paper")
    assert sum(parameter.numel() for parameter in classifier.parameters()) == parameters


def test_the_quick_resnet_is_narrow():
    network = create_classifier("resnet18", CLASSES, (64, 64), "quick").network
    assert network.conv1.weight.shape == (16, 3, 5, 5)
    assert [stage[-1].conv2.out_channels for stage in (network.layer1, network.layer4)] == [16, 128]


def test_no_pixel_is_left_outside_a_patch():
    assert create_classifier("test_vit", CLASSES, (40, 40), "quick").preprocess.spec.size == (48, 48)


@pytest.mark.parametrize(
    ("name", "expected"),
    [("deit_tiny_patch16_224", True), ("swin_tiny_patch4_window7_224", True), ("levit_128s", True)]
    + [(name, False) for name in ("convnext_atto", "seresnet18", "efficientnet_b0")],
)
def test_transformers_are_told_from_convolutional_networks(name, expected):
    with torch.device("meta"):
        assert is_transformer(timm.create_model(name)) == expected


def test_only_the_published_transformers_start_pretrained():
    names = [*ARCHITECTURES, "vit_tiny_patch16_224", "resnet18.a1_in1k"]
    found = [(name, size) for name in names for size in ("paper", "quick") if starts_pretrained(name, size, None)]
    assert found == [("vit", "paper"), ("deit", "paper"), ("deit-distilled", "paper")]
    assert not starts_pretrained("vit", "paper", False)
    with pytest.raises(IdadvError, match="quick vit has no pretrained weights"):
        starts_pretrained("vit", "quick", True)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("resnet81", "nearest are .*resnet18"),
        ("ViT", "nearest are vit"),
        ("resnet18.a1_in2k", r"nearest are resnet18\.a1_in1k"),
        ("hf-hub:timm/resnet18.a1_in1k", "no architecture"),
        ("", "no architecture"),
    ],
)
def test_unknown_names_get_the_nearest(name, message):
    with pytest.raises(IdadvError, match=message):
        check_architecture(name)


@pytest.mark.parametrize(
    "name", ["my_nets.py:plain", "my_nets.py:sized", "my_nets.py:keywords", "my_nets:sized", "neighbour.py:plain"]
)
def test_a_users_function_gets_the_arguments_that_it_takes(user_folder, name, capsys):
    classifier = create_classifier(name, CLASSES, (16, 16), "quick")
    assert isinstance(classifier.network, nn.Sequential)
    assert classifier.logits(Colours(2).pixels).shape == (2, 3)
    assert not capsys.readouterr().out


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("absent.py:f", "no file absent.py"),
        (r"C:\x\m.py:f", r"no file C:\\x\\m.py;"),
        ("absent.module:f", "no module absent.module"),
        ("my_nets.py", "names no function"),
        ("my_nets.py:", "names no function"),
        ("my_nets.py:plane", "nearest is 'plain'"),
        ("broken.py:f", "SyntaxError"),
        ("exits.py:f", "SystemExit"),
        ("my_nets.py:number", "make it return a torch.nn.Module"),
        ("my_nets.py:raises", "ValueError: first second"),
        ("my_nets.py:wide", "5 outputs for 3 classes"),
        ("my_nets.py:fixed", "fails on images of 16 x 16"),
    ],
)
def test_faults_in_a_users_code_are_one_line(user_folder, name, message):
    assert names_user_code(name)
    with pytest.raises(IdadvError, match=message) as caught:
        create_classifier(name, CLASSES, (16, 16), "quick")
    assert "\n" not in str(caught.value)
