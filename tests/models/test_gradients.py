import pytest
import torch
from torch import nn

from idadv.errors import IdadvError
from idadv.models.classifier import Classifier
from idadv.models.gradients import WhiteBox, frozen


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 8, 3, 2, 1), nn.BatchNorm2d(8), nn.ReLU(inplace=True))
        self.block = nn.Sequential(
            nn.Conv2d(8, 4, (1, 3), padding=(0, 2)), nn.ReLU(), nn.Conv2d(4, 8, 3, padding=(1, 0)), nn.BatchNorm2d(8)
        )
        self.head = nn.Sequential(nn.ReLU(), nn.Conv2d(8, 4, 3, groups=2), nn.AdaptiveAvgPool2d(1), nn.Flatten())

    def forward(self, images):
        features = self.stem(images)
        return self.head(features + self.block(features))


def test_the_faster_copy_gives_the_networks_own_gradient_and_leaves_it_as_it_was():
    torch.manual_seed(0)
    classifier, images, labels = Classifier(Residual(), "abcd"), torch.rand(5, 3, 16, 18), torch.arange(5) % 4
    classifier(images)  # gives batch norm some statistics
    with frozen(classifier):
        model = WhiteBox(classifier, (16, 18))
        model.chunk = 2
        found = model.gradient(images, labels)
        loss = nn.functional.cross_entropy(classifier(images.requires_grad_()), labels, reduction="sum")
    torch.testing.assert_close(found, torch.autograd.grad(loss, images)[0], atol=1e-7, rtol=1e-3)
    kinds = {type(module) for module in model.fastest.modules()}
    assert nn.BatchNorm2d not in kinds and nn.Conv2d in kinds
    assert classifier.training and all(each.requires_grad and each.grad is None for each in classifier.parameters())


def test_a_model_that_hides_its_gradient_is_refused():
    class Hidden(nn.Module):
        def forward(self, images):
            return images.detach().mean((2, 3))

    with pytest.raises(IdadvError, match="passes no gradient"):
        WhiteBox(Classifier(Hidden(), "rgb"), (4, 4)).gradient(torch.rand(1, 3, 4, 4), torch.zeros(1, dtype=int))
