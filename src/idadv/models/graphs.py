"""Replay a training step's forward and backward passes as CUDA graphs.

At a batch of 75, Python takes longer to launch a ResNet's kernels than a large card takes to run them. A graph holds
the very same kernels, so it changes no result.
"""

import gc
import os
import warnings

import torch
from torch import Tensor, nn

from idadv.models.device import mixed_precision
from idadv.models.randomness import borrowed_generators
from idadv.runs.progress import say

SWITCH = "IDADV_CUDA_GRAPHS"
_KNOWN_LAYERS = ("torch.", "timm.", "idadv.")


def can_be_graphed(model: nn.Module) -> bool:
    """A graph skips all Python, so it would freeze a user's own branches, counters and random numbers."""
    return os.environ.get(SWITCH) != "0" and all(
        type(layer).__module__.startswith(_KNOWN_LAYERS)
        and not (layer._forward_hooks or layer._forward_pre_hooks or layer._backward_hooks)
        for layer in model.modules()
    )


def graphed(model: nn.Module, sample: Tensor) -> nn.Module | None:
    """For inputs shaped like `sample`, on its card; None if that cannot be done. No other thread may use the card."""
    gc.collect()  # earlier graphs lie in reference cycles, and freeing one would spoil this capture
    buffers = [buffer.clone() for buffer in model.buffers()]  # trial passes would move batch norm's statistics
    try:
        with borrowed_generators(sample.device), mixed_precision(sample.device, cache=False):
            if _waits_for_the_card(model, sample):
                return None
            # PyTorch replaces the `forward` of what it is given, so it gets a wrapper.
            wrapper = nn.Sequential(model)
            torch.cuda.make_graphed_callables(wrapper, (sample,), allow_unused_input=True)
            return wrapper
    except RuntimeError as error:
        say(f"Training goes on without CUDA graphs, which failed: {str(error).splitlines()[0]}. {SWITCH}=0 skips them.")
        return None
    finally:
        with torch.no_grad():
            for buffer, before in zip(model.buffers(), buffers, strict=True):
                buffer.copy_(before)


def _waits_for_the_card(model: nn.Module, sample: Tensor) -> bool:
    """Such a pass cannot be captured, and a failed capture can leave PyTorch's generator unusable."""
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    before = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(record=True, action="always") as heard:
        torch.cuda.set_sync_debug_mode("warn")
        try:
            outputs = model(sample)
            total = outputs if isinstance(outputs, Tensor) else torch.stack(outputs)
            torch.autograd.grad(total.float().sum(), trained, allow_unused=True)
        finally:
            torch.cuda.set_sync_debug_mode(before)
    return any("called a synchronizing" in str(each.message) for each in heard)
