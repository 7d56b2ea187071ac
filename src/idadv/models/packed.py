"""Convolutions for inference on a CPU: weights already in oneDNN's layout, and the ReLU done in the same pass."""

from typing import Any

import torch
from torch import fx, nn


class PackedConvolution(nn.Module):
    def __init__(self, convolution: nn.Conv2d, *, relu: bool) -> None:
        super().__init__()
        self.weight, self.bias = convolution.weight, convolution.bias
        self.geometry = convolution.padding, convolution.stride, convolution.dilation, convolution.groups
        self.activation = "relu" if relu else "none"
        self._packed: torch.Tensor | None = None

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        kernels = torch.ops.mkldnn
        if self._packed is None:  # the layout depends on the input's size
            self._packed = kernels._reorder_convolution_weight(self.weight, *self.geometry, inputs.shape)
        outputs: torch.Tensor = kernels._convolution_pointwise(
            inputs, self._packed, self.bias, *self.geometry, self.activation, [], ""
        )
        return outputs


def pack_convolutions(traced: fx.GraphModule, kind: type[PackedConvolution] = PackedConvolution) -> fx.GraphModule:
    modules = dict(traced.named_modules())

    def layer(node: fx.Node) -> nn.Module | None:
        return modules[str(node.target)] if node.op == "call_module" else None

    def bypass(node: fx.Node) -> None:
        node.replace_all_uses_with(node.all_input_nodes[0])
        traced.graph.erase_node(node)

    for node in list(traced.graph.nodes):
        if type(layer(node)) is nn.Identity and node.all_input_nodes:
            bypass(node)
    for node in list(traced.graph.nodes):
        convolution = layer(node)
        if type(convolution) is not nn.Conv2d or convolution.padding_mode != "zeros":
            continue
        if isinstance(convolution.padding, str):
            continue
        users = list(node.users)
        relu = len(users) == 1 and type(layer(users[0])) is nn.ReLU
        node.target = f"packed_{node.name}"
        modules[node.target] = kind(convolution, relu=relu)
        traced.add_submodule(node.target, modules[node.target])
        if relu:
            bypass(users[0])
    traced.recompile()
    return traced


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
