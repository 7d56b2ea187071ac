import copy

import numpy as np
import pytest
import torch
from models.model_fixtures import CLASSES, Colours, noisy
from torch import nn

from idadv.errors import IdadvError
from idadv.models import classifier as classifier_module
from idadv.models import device
from idadv.models.architectures import create_classifier
from idadv.models.classifier import Classifier
from idadv.models.input_spec import InputSpec
from idadv.models.preprocess import Preprocess, to_float

PIXELS = Colours(10).pixels


class Applies(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, images):
        return self.function(images)


def channel_means(images):
    return images.mean((2, 3))


@pytest.fixture(autouse=True)
def no_native_bfloat16(monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)


@pytest.fixture
def resnet():
    torch.manual_seed(0)
    classifier = create_classifier("resnet18", CLASSES, (16, 16), "quick")
    for module in classifier.modules():
        if isinstance(module, nn.BatchNorm2d):
            for tensor in (module.weight, module.bias, module.running_mean, module.running_var):
                nn.init.uniform_(tensor, 0.3, 1)
    return classifier.eval()


def test_standardising_gives_zero_mean_and_unit_deviation():
    images = to_float(torch.from_numpy(PIXELS))
    expected = (images - images.mean((1, 2, 3), keepdim=True)) / images.std((1, 2, 3), correction=0, keepdim=True)
    torch.testing.assert_close(Preprocess(InputSpec(standardise=True))(images), expected)


def test_a_black_frame_has_finite_logits_and_gradients(resnet):
    black = torch.zeros(1, 3, 16, 16, requires_grad=True)
    assert not resnet.preprocess(black).any()
    resnet(black).sum().backward()
    assert black.grad.isfinite().all() and black.grad.any()


def test_the_whole_frame_is_resized_then_normalised():
    image = torch.zeros(1, 3, 8, 32)
    image[..., :4] = 1  # a centre crop would lose this
    result = Preprocess(InputSpec(size=(16, 16), mean=(0.5, 0, 0), std=(0.25, 1, 2)))(image)
    assert result.shape == (1, 3, 16, 16)
    assert result[0, :, 0, 0].tolist() == [2, 1, 0.5]


@pytest.mark.parametrize("exact", [False, True])
def test_logits_match_a_closed_form_in_any_chunks(monkeypatch, exact):
    monkeypatch.setattr(classifier_module, "CPU_CHUNK_PIXELS", 3 * 16 * 16)
    sizes = []
    classifier = Classifier(Applies(lambda images: sizes.append(len(images)) or channel_means(images)), CLASSES)
    for images in (PIXELS, torch.from_numpy(PIXELS), PIXELS[:, ::-1]):
        logits = classifier.logits(images, exact=exact)
        assert logits.dtype == np.float32
        np.testing.assert_allclose(logits, PIXELS.mean((1, 2)) / 255, rtol=1e-5)
    assert max(sizes) == 3
    assert classifier.logits(PIXELS[:0]).shape == (0, 3)


def test_the_fast_copy_is_used_and_agrees_with_the_network(resnet, monkeypatch):
    expected = resnet(to_float(torch.from_numpy(PIXELS))).detach().numpy()
    np.testing.assert_allclose(resnet.logits(PIXELS, exact=True), expected, rtol=1e-5, atol=1e-5)
    resnet.logits(PIXELS[:1])
    monkeypatch.delattr(nn.functional, "batch_norm")
    np.testing.assert_allclose(resnet.logits(PIXELS), expected, rtol=1e-4, atol=1e-4)


def test_the_fast_copy_follows_the_weights(resnet):
    before = resnet.logits(PIXELS)
    twin = copy.deepcopy(resnet)
    resnet.network.fc.bias.data += 1  # like a fused optimiser, this leaves the version counter as it was
    np.testing.assert_allclose(resnet.logits(PIXELS), before + 1, atol=1e-4)
    np.testing.assert_array_equal(twin.logits(PIXELS), before)


def test_a_hook_added_later_still_fires(resnet):
    resnet.logits(PIXELS)
    resnet.network.register_forward_hook(lambda module, inputs, output: output * 0)
    assert not resnet.logits(PIXELS).any()


def test_a_network_that_cannot_be_traced_runs_as_it_is():
    class Branching(nn.Sequential):
        def forward(self, images):
            return super().forward(images if images.view(-1).max() > 0 else -images)

    classifier = Classifier(Branching(*noisy(3)), CLASSES)
    np.testing.assert_array_equal(classifier.logits(PIXELS), classifier.logits(PIXELS, exact=True))


def test_logits_run_in_eval_mode_and_leave_the_modes_alone():
    classifier = Classifier(noisy(3), CLASSES).train()
    classifier.network[1].eval()
    np.testing.assert_array_equal(classifier.logits(PIXELS, exact=True), classifier.logits(PIXELS, exact=True))
    assert classifier.training and classifier.network[3].training and not classifier.network[1].training


def test_exact_is_float32_where_the_default_is_bfloat16(resnet, monkeypatch):
    expected = resnet.logits(PIXELS, exact=True)
    assert device.numerics("cpu") == {"device": "cpu", "precision": "float32", "threads": 1}
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: True)
    assert device.numerics("cpu")["precision"] == "bfloat16"
    assert 0 < np.abs(resnet.logits(PIXELS) - expected).max() < 0.1 * np.abs(expected).max()
    with torch.autocast("cpu"):
        np.testing.assert_array_equal(resnet.logits(PIXELS, exact=True), expected)


def test_joined_outputs_add_their_probabilities():
    classifier = Classifier(Applies(channel_means), ("warm", "blue"), groups=[[0, 1], [2]])
    shares = torch.tensor(PIXELS.mean((1, 2)) / 255).softmax(1).numpy()
    joined = torch.from_numpy(classifier.logits(PIXELS)).softmax(1)
    np.testing.assert_allclose(joined[:, 0], shares[:, 0] + shares[:, 1], rtol=1e-5)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda images: channel_means(images) * torch.nan, "NaN or infinite"),
        (lambda images: channel_means(images) / 0, "NaN or infinite"),
        (lambda images: channel_means(images)[:, :2], "2 outputs for 3 classes"),
        (lambda images: images, r"shape \(10, 3, 16, 16\)"),
        (lambda images: "chair", "returns a str"),
        (lambda images: images.view(7, 11), "fails on images of 16 x 16"),
    ],
)
def test_bad_outputs_are_one_line(function, message):
    with pytest.raises(IdadvError, match=message) as caught:
        Classifier(Applies(function), CLASSES).logits(PIXELS)
    assert "\n" not in str(caught.value)


def test_float_images_are_refused(resnet):
    with pytest.raises(IdadvError, match="must be uint8"):
        resnet.logits(PIXELS / 255)


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA card")
def test_a_card_agrees_with_the_cpu(resnet):
    expected = resnet.logits(PIXELS, exact=True)
    resnet.to(device.default_device())
    np.testing.assert_allclose(resnet.logits(torch.from_numpy(PIXELS).cuda(), exact=True), expected, atol=1e-3)
    np.testing.assert_allclose(resnet.logits(PIXELS), expected, atol=0.1 * np.abs(expected).max())
