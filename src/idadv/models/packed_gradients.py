"""Packed convolutions that pass gradients back to their input, and to nothing else."""

from typing import Any

import torch
from torch import nn

from idadv.models.packed import PackedConvolution


class ReversibleConvolution(PackedConvolution):
    """At stride 1 the way back is a convolution too, by the mirrored kernel, so its weights can be packed as well."""

    def __init__(self, convolution: nn.Conv2d, *, relu: bool) -> None:
        super().__init__(convolution, relu=relu)
        self.back: PackedConvolution | None = None
        padding, stride, dilation, groups = self.geometry
        height, width = (side - 1 - int(padding[axis]) for axis, side in enumerate(convolution.kernel_size))
        if (stride, dilation, groups) == ((1, 1), (1, 1), 1) and min(height, width) >= 0:
            mirrored = nn.Conv2d(1, 1, 1, padding=(height, width), bias=False, device="meta")
            weight = self.weight.detach().transpose(0, 1).flip(2, 3).contiguous(memory_format=torch.channels_last)
            mirrored.weight = nn.Parameter(weight, requires_grad=False)
            self.back = PackedConvolution(mirrored, relu=False)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        outputs: torch.Tensor = _Through.apply(inputs, self)
        return outputs


class _Through(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: torch.Tensor, layer: ReversibleConvolution) -> torch.Tensor:
        outputs = PackedConvolution.forward(layer, inputs)
        context.layer = layer
        context.save_for_backward(None if layer.back else inputs, outputs if layer.activation == "relu" else None)
        return outputs

    @staticmethod
    def backward(context: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor, None]:
        layer, (gradient,), (inputs, outputs) = context.layer, gradients, context.saved_tensors
        if outputs is not None:
            gradient = torch.ops.aten.threshold_backward(gradient, outputs, 0)
        gradient = gradient.contiguous(memory_format=torch.channels_last)
        if layer.back:
            return layer.back(gradient), None
        padding, stride, dilation, groups = layer.geometry
        found = torch.ops.aten.convolution_backward(
            gradient, inputs, layer.weight, None, stride, padding, dilation, False, (0, 0), groups, (True, False, False)
        )
        return found[0], None
