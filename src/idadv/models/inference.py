"""A faster copy of a network for inference: batch norm folded into the convolutions, channels last."""

import copy
import warnings
from collections.abc import Callable
from contextlib import suppress
from itertools import chain
from typing import cast

import torch
from torch import fx, nn

from idadv.models.device import true_float32
from idadv.models.outputs import as_logits

Forward = Callable[[torch.Tensor], object]

AGREEMENT = 1e-3  # of the largest logit; folding alone moves them by about 1e-6


class InferenceCopy:
    """Made on first use, and again whenever the weights or the input size change.

    A network that cannot be traced, or whose copy answers differently, runs as it is.
    """

    def __init__(self) -> None:
        self._weights: object = None
        self._by_size: dict[torch.Size, nn.Module | None] = {}

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return InferenceCopy, ()  # a copy of the classifier makes its own

    def of(self, network: nn.Module, plain: Forward) -> Forward:
        modules = list(network.modules())
        if not any(type(module) is nn.BatchNorm2d for module in modules):
            return plain
        if any(module._forward_hooks or module._forward_pre_hooks for module in modules):
            return plain  # a hook expects the layers that it was put on
        if (weights := _fingerprint(modules)) != self._weights:
            self._weights, self._by_size = weights, {}

        def forward(inputs: torch.Tensor) -> object:
            size = inputs.shape[1:]
            if size not in self._by_size:
                self._by_size = {size: _checked_copy(network, plain, size, inputs.device)}
            faster = self._by_size[size]
            return plain(inputs) if faster is None else faster(inputs.contiguous(memory_format=torch.channels_last))

        return forward


def _fingerprint(modules: list[nn.Module]) -> object:
    """Version counters alone would miss a fused optimiser's step, and any write through `.data`."""
    owned = (tensor for module in modules for tensor in chain(module._parameters.values(), module._buffers.values()))
    tensors = [tensor for tensor in owned if tensor is not None and tensor.is_floating_point()]
    with torch.no_grad():
        norms = torch.stack(torch._foreach_norm(tensors)).tolist() if tensors else []
    return norms, [(tensor.data_ptr(), tensor.is_inference() or tensor._version) for tensor in tensors]


def _checked_copy(network: nn.Module, plain: Forward, size: torch.Size, device: torch.device) -> nn.Module | None:
    probe = torch.rand(2, *size, generator=torch.Generator().manual_seed(0)).to(device)
    with true_float32(device), warnings.catch_warnings(action="ignore"):
        expected = as_logits(plain(probe), len(probe))
        with suppress(Exception):  # tracing fails in many ways, and none is the user's fault
            faster = folded_copy(network)
            found = as_logits(faster(probe.contiguous(memory_format=torch.channels_last)), len(probe))
            if (found - expected).abs().max() <= AGREEMENT * expected.abs().max():
                return faster
    return None


def folded_copy(network: nn.Module) -> fx.GraphModule:
    from torch.fx.experimental.optimization import fuse

    with torch.inference_mode(False), torch.no_grad():
        folded = fuse(copy.deepcopy(network), inplace=True)
        return cast(fx.GraphModule, folded.to(memory_format=torch.channels_last))
