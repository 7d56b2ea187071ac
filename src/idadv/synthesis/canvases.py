"""The two ways in which feature visualisation parameterises a batch of pictures, as in Lucent."""

import math

import torch
from torch import Tensor, nn

_COLOURS = torch.tensor([[0.26, 0.09, 0.02], [0.27, 0.0, -0.05], [0.27, -0.09, 0.03]])
CPPN_LAYERS, CPPN_WIDTH = 8, 24


class Fourier(nn.Module):
    """A spectrum whose steps fall as 1 / frequency, in decorrelated colours."""

    scale: Tensor
    colours: Tensor

    def __init__(self, count: int, side: int) -> None:
        super().__init__()
        self.side, frequency = side, torch.hypot(torch.fft.fftfreq(side)[:, None], torch.fft.rfftfreq(side))
        self.spectrum = nn.Parameter(0.01 * torch.randn(count, 3, *frequency.shape, 2))
        self.register_buffer("scale", 1 / frequency.clamp(min=1 / side)[..., None])
        self.register_buffer("colours", _COLOURS / _COLOURS.norm(dim=0).max())

    def forward(self, side: int) -> Tensor:
        waves = torch.fft.irfft2(torch.view_as_complex(self.scale * self.spectrum), (side, side), norm="ortho") / 4
        return torch.einsum("dc,nchw->ndhw", self.colours, waves).sigmoid()


class Cppn(nn.Module):
    """For each picture, a network from a pixel's place to its colour. So it can be drawn at any size."""

    def __init__(self, count: int) -> None:
        super().__init__()
        shapes = [(CPPN_WIDTH, 2), *[(CPPN_WIDTH, 2 * CPPN_WIDTH)] * (CPPN_LAYERS - 2), (3, 2 * CPPN_WIDTH)]
        self.weights = nn.ParameterList(torch.randn(count, made, given) / math.sqrt(given) for made, given in shapes)
        self.biases = nn.ParameterList(torch.zeros(count, made, 1) for made, _ in shapes)
        nn.init.zeros_(self.weights[-1])

    def forward(self, side: int) -> Tensor:
        first, *others = self.weights
        line = torch.linspace(-math.sqrt(3), math.sqrt(3), side, device=first.device)
        values: Tensor = self.biases[0] + first @ torch.cartesian_prod(line, line).T
        for weight, bias in zip(others, list(self.biases)[1:], strict=True):
            # The layer's input is (a / 0.67, a^2 / 0.6). Scaling the weights instead saves passes over the pixels.
            angle, (plain, squared) = values.atan(), weight.chunk(2, 2)
            values = torch.baddbmm(torch.baddbmm(bias, plain / 0.67, angle), squared / 0.6, angle * angle)
        return values.sigmoid().view(-1, 3, side, side)
