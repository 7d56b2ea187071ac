"""StegaStamp's pair of networks (Tancik et al. 2020), as ISSBA uses them: one hides bits, and one reads them back."""

import torch
from torch import nn

_SECRET_SIDE = 16
_READ_SIDE = 4


class StegaStamp(nn.Module):
    """The encoder is a U-Net of `width` to 8 `width` channels; the published one has a width of 32."""

    def __init__(self, bits: int, width: int) -> None:
        super().__init__()
        widths = [width, width, 2 * width, 4 * width, 8 * width]
        self.spread = nn.Linear(bits, 3 * _SECRET_SIDE**2)
        self.down = nn.ModuleList(
            _layer(given, made, stride=2 if level else 1)
            for level, (given, made) in enumerate(zip([6, *widths], widths, strict=False))
        )
        self.narrow = nn.ModuleList(_layer(widths[level + 1], widths[level]) for level in (3, 2, 1, 0))
        self.up = nn.ModuleList(
            _layer(2 * widths[level] + (0 if level else 6), widths[level]) for level in (3, 2, 1, 0)
        )
        self.residual = nn.Conv2d(width, 3, 1)
        self.decoder = nn.Sequential(
            _layer(3, width, stride=2),
            _layer(width, 2 * width, stride=2),
            _layer(2 * width, 4 * width, stride=2),
            _layer(4 * width, 4 * width, stride=2),
            nn.AdaptiveAvgPool2d(_READ_SIDE),
            nn.Flatten(),
            nn.Linear(4 * width * _READ_SIDE**2, bits),
        )

    def hide(self, images: torch.Tensor, secrets: torch.Tensor) -> torch.Tensor:
        """The residual that holds each image's secret of 0s and 1s."""
        planes = self.spread(2 * secrets - 1).view(-1, 3, _SECRET_SIDE, _SECRET_SIDE)
        given = torch.cat([_enlarged(planes, images), images - 0.5], 1).contiguous(memory_format=torch.channels_last)
        skips = [given]
        for layer in self.down:
            skips.append(layer(skips[-1]))
        carried = skips.pop()
        for narrow, up in zip(self.narrow, self.up, strict=True):
            skip = skips.pop()
            carried = up(torch.cat([_enlarged(narrow(carried), skip), skip, *(skips if len(skips) == 1 else [])], 1))
        residual: torch.Tensor = self.residual(carried)
        return residual

    def read(self, images: torch.Tensor) -> torch.Tensor:
        """A logit for each bit."""
        logits: torch.Tensor = self.decoder(images - 0.5)
        return logits


def _layer(given: int, made: int, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(given, made, 3, stride, padding=1)
    nn.init.kaiming_normal_(convolution.weight, nonlinearity="relu")
    return nn.Sequential(convolution, nn.LeakyReLU(0.1))


def _enlarged(maps: torch.Tensor, like: torch.Tensor) -> torch.Tensor:
    return nn.functional.interpolate(maps, like.shape[2:])
