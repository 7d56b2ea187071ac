"""A model from elsewhere gives the answers of the plain one, however it is handed over, or is refused."""

import numpy as np
import pytest
import torch
from torch import nn
from torchvision.transforms import Normalize

from idadv.errors import IdadvError
from idadv.models.examination import examine
from idadv.models.imagenet import imagenet_labels
from idadv.models.input_spec import InputSpec
from idadv.models.preprocess import Preprocess

PIXELS = np.random.default_rng(0).integers(256, size=(4, 12, 12, 3), dtype=np.uint8)
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
CLASSES = ("car", "chair", "bottle")
CPU = torch.device("cpu")


def declaring(module, **attributes):
    vars(module).update(attributes)
    return module


def bare(outputs=1000):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return nn.Sequential(nn.Conv2d(3, 4, 8), nn.Flatten(), nn.Linear(4, outputs))


def plain():
    return declaring(bare(), input_size=8, mean=MEAN, std=STD)


class Around(nn.Module):
    def __init__(self, inner, before=lambda images: images, after=lambda scores: scores):
        super().__init__()
        self.inner, self.before, self.after = inner, before, after

    def forward(self, images):
        return self.after(self.inner(self.before(images)))


class Calling(Around):
    def forward(self, images):
        return self.inner.forward(images)


def opened(network, classes=CLASSES, class_map=None, folders=False):
    return examine("net", network, (12, 12), CPU).classifier(classes, class_map, folders=folders)


def probabilities(network):
    return torch.from_numpy(opened(network)[0].logits(PIXELS, exact=True)).softmax(1)


def with_background(scores):
    return nn.functional.pad(scores, (1, 0), value=-50.0)


LEVELS = {"input_size": 8, "mean": [255 * each for each in MEAN], "std": [255 * each for each in STD]}
NAMES = ["background", *(label.split(",")[1] for label in imagenet_labels())]
SAME = {
    "DataParallel": lambda: nn.DataParallel(plain()),
    "Sequential": lambda: nn.Sequential(nn.Identity(), nn.Sequential(plain())),
    "a module around it": lambda: Around(Around(plain())),
    "torch.compile": lambda: torch.compile(plain(), backend="eager"),
    "softmax": lambda: Around(plain(), after=lambda scores: scores.softmax(1)),
    "percent": lambda: Around(plain(), after=lambda scores: 100 * scores.softmax(1)),
    "log-softmax": lambda: Around(plain(), after=lambda scores: scores.log_softmax(1)),
    "background": lambda: declaring(Around(plain(), after=with_background), classes=NAMES),
    "8-bit constants": lambda: declaring(bare(), **LEVELS),
    "a stated range": lambda: declaring(bare(), **LEVELS, input_range=(0, 255)),
    "channels last": lambda: declaring(plain(), input_size=(8, 8, 3)),
    "BGR": lambda: declaring(
        Around(bare(), lambda images: images.flip(1)), input_size=8, mean=MEAN[::-1], std=STD[::-1], input_space="BGR"
    ),
    "a wrapper that declares the size": lambda: declaring(Around(plain()), input_size=8),
    "a wrapper that declares the constants": lambda: declaring(Around(plain()), mean=MEAN, std=STD),
    "a wrapper that calls forward": lambda: Calling(plain()),
    "a wrapper that resizes": lambda: Around(plain(), Preprocess(InputSpec(size=(8, 8)))),
    "a wrapper that normalises": lambda: nn.Sequential(Normalize(MEAN, STD), plain()),
    "constants that it applies": lambda: declaring(
        Around(bare(), Normalize(MEAN, STD)), input_size=8, mean=MEAN, std=STD
    ),
    "its own normalising": lambda: declaring(nn.Sequential(Normalize(MEAN, STD), plain()), input_size=8),
}


@pytest.mark.parametrize("name", SAME)
def test_it_answers_as_the_plain_model_does(name):
    np.testing.assert_allclose(probabilities(SAME[name]()), probabilities(plain()), atol=1e-5)


@pytest.mark.parametrize(
    ("network", "remedy"),
    [
        (lambda: Around(plain(), after=with_background), r"logits\[:, 1:\]"),
        (lambda: Around(plain(), after=torch.sigmoid), "return logits"),
        (lambda: declaring(plain(), mean=MEAN[::-1]), "input_space"),
        (lambda: declaring(plain(), std=LEVELS["std"]), "not on one scale"),
        (lambda: declaring(plain(), input_range=(0, 255)), "on one scale"),
        (lambda: declaring(bare(), **LEVELS, input_range=(0, 1)), "on one scale"),
        (lambda: declaring(bare(1), input_size=8), "one output"),
        (lambda: declaring(plain(), input_space="YUV"), '"RGB" or "BGR"'),
    ],
)
def test_what_is_uncertain_is_refused_with_a_remedy(network, remedy):
    with pytest.raises(IdadvError, match=remedy):
        opened(network())


def test_what_was_assumed_is_one_line():
    assert opened(SAME["softmax"]())[0]._assumptions.line("uncropped") == (
        "RGB images in [0, 1], uncropped, resized to 8 x 8 (bilinear), normalised by mean (0.485, 0.456, 0.406) and "
        "std (0.229, 0.224, 0.225); 1,000 probabilities, taken as ImageNet's and joined into the classes by the "
        "shipped map"
    )


def test_an_imagenet_model_that_nothing_normalises_for_is_warned_of():
    (warning,) = opened(declaring(bare(), input_size=8))[0]._assumptions.warnings
    assert "declares no mean and std" in warning
    assert not opened(SAME["its own normalising"]())[0]._assumptions.warnings


@pytest.mark.parametrize("prefix", ["", "class_"])
def test_numbered_folders_have_two_orders(prefix):
    folders, network = sorted(f"{prefix}{number}" for number in range(12)), declaring(bare(12), input_size=8)
    with pytest.raises(IdadvError, match="two orders are possible"):
        opened(network, folders, folders=True)
    numbers = [int(name.removeprefix(prefix)) for name in folders]
    for order, outputs in (("numeric", numbers), ("alphabetical", list(range(12)))):
        classifier, labels = opened(network, folders, order, folders=True)
        assert [classifier.join.groups[label] for label in labels] == [[output] for output in outputs]


def test_a_name_is_the_same_from_macos_and_from_linux():
    network = declaring(bare(2), input_size=8, classes=["th\u00e9", "caf\u00e9"])
    classifier, labels = opened(network, ["cafe\u0301", "the\u0301"], folders=True)
    assert [classifier.join.groups[label] for label in labels] == [[1], [0]]


@pytest.mark.parametrize(
    "names",
    [
        {"classes": ["chair", "car"]},
        {"class_names": ["chair", "car"]},
        {"class_to_idx": {"car": 1, "chair": 0}},
        {"classes": {"1": "car", "0": "chair"}},
    ],
)
def test_names_give_the_order_even_behind_preprocessing(names):
    network = nn.Sequential(Normalize(MEAN, STD), declaring(bare(2), input_size=8, **names))
    assert opened(network, ("car", "chair"), folders=True)[1] == [1, 0]


def test_numbers_are_names_before_they_are_indices():
    network = declaring(bare(4), input_size=8, classes=["1", "2", "3", "4"])
    assert opened(network, ("01", "02", "03"), folders=True)[1] == [0, 1, 2]


def test_numbered_mesh_classes_have_two_orders_too():
    with pytest.raises(IdadvError, match="two orders"):
        opened(declaring(bare(12), input_size=8), sorted(map(str, range(12))))


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_a_traced_imagenet_model_with_no_constants_gets_a_warning():
    network = declaring(Around(torch.jit.trace(bare(), torch.zeros(1, 3, 8, 8))), input_size=8)
    assert "no mean and std" in opened(network)[0]._assumptions.warnings[0]
