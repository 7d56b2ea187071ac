"""What a module says about its own input and classes, through `pretrained_cfg` or plain attributes."""

from collections.abc import Mapping
from contextlib import ExitStack, suppress
from itertools import chain
from typing import Any

import numpy as np
import torch
from timm.data.constants import IMAGENET_DEFAULT_MEAN
from torch import nn

from idadv.errors import IdadvError
from idadv.models.failures import explained
from idadv.models.input_spec import InputSpec

_INPUT_KEYS = ("input_size", "mean", "std", "input_space", "input_range")
_PROBE_SIDE = 64
_LARGEST_UNIT_STD = 10  # a larger one is meant for 8-bit levels


def declared_input(name: str, network: nn.Module) -> InputSpec:
    """Attributes win over `pretrained_cfg`. A module with neither gets [0, 1] images unchanged."""
    network, values = _declaring(network, _INPUT_KEYS), dict[str, Any]()
    remedy = "give input_size as a side or (height, width), and mean and std as three numbers for [0, 1] images"
    with explained(f"{name} declares an input that is not possible", remedy):
        if (size := _declared(network, "input_size")) is not None:
            sides = np.ravel(size)
            channels_last = len(sides) >= 3 and sides[-1] in (1, 3) and sides[-3] > 3
            values["size"] = np.broadcast_to(sides[-3:-1] if channels_last else sides[-2:], 2).tolist()
        if _declared(network, "interpolation") == "bicubic":
            values["interpolation"] = "bicubic"
        mean, std = _constants(name, network)
        values |= {"mean": mean.tolist(), "std": std.tolist(), "bgr": _takes_bgr(name, network, mean)}
        return InputSpec.model_validate(values)


def declared_classes(name: str, network: nn.Module, outputs: int) -> list[str] | None:
    """A wrapped module's names count only if the wrapper has as many `outputs`."""
    inner = _declaring(network, ("classes", "label_names"))
    names = _declared(inner, "classes")
    names = _declared(inner, "label_names") if names is None else names
    if names is None or isinstance(names, int):  # a count, by another convention
        return None
    with explained(f"{name} declares classes that cannot be read", "give a list of names, one for each output"):
        listed = [
            str(each) for each in ([names[i] for i in range(len(names))] if isinstance(names, Mapping) else names)
        ]
    return listed if inner is network or len(listed) == outputs else None


def convolves_its_input(network: nn.Module) -> bool:
    """Whether images reach a convolution as they are, so that the module does no normalising of its own."""
    return (
        _first_given_the_input(network, [each for each in network.modules() if isinstance(each, nn.Conv2d)]) is not None
    )


def _constants(name: str, network: nn.Module) -> tuple[np.ndarray, np.ndarray]:
    """The mean and deviation for [0, 1] images."""
    given_mean, given_std, ends = (_declared(network, key) for key in ("mean", "std", "input_range"))
    mean = np.broadcast_to(np.ravel(0 if given_mean is None else given_mean), 3).astype(float)
    std = np.broadcast_to(np.ravel(1 if given_std is None else given_std), 3).astype(float)
    if ends is not None:
        low, high = ends
    elif mean.min() > _LARGEST_UNIT_STD and std.min() >= 1:
        low, high = 0, 255
    elif np.abs(mean).max() > 1 or std.max() > _LARGEST_UNIT_STD:
        raise IdadvError(
            f"{name} has the mean {mean.tolist()} and the std {std.tolist()}, which are not on one scale; give both "
            "for [0, 1] images, or set the module's input_range to (0, 255)."
        )
    else:
        low, high = 0, 1
    return (mean - low) / (high - low), std / (high - low)


def _takes_bgr(name: str, network: nn.Module, mean: np.ndarray) -> bool:
    if (order := _declared(network, "input_space")) is not None:
        if str(order).upper() not in ("RGB", "BGR"):
            raise IdadvError(f'{name} has the input_space {order!r}; set it to "RGB" or "BGR".')
        return str(order).upper() == "BGR"
    if np.allclose(mean[::-1], IMAGENET_DEFAULT_MEAN, atol=0.01):
        raise IdadvError(
            f"{name} has ImageNet's mean in reverse, as models that take blue first do; "
            'set the module\'s input_space to "BGR", or to "RGB" if it takes red first.'
        )
    return False


def _declaring(network: nn.Module, keys: tuple[str, ...]) -> nn.Module:
    """The network, or else the module inside it that declares one of `keys` and is handed its input unchanged.

    That looks through `DataParallel`, `Sequential`, Lightning's modules and the like, but never past a wrapper that
    does its own preprocessing.
    """
    declaring = [each for each in network.modules() if any(_declared(each, key) is not None for key in keys)]
    if not declaring or declaring[0] is network:
        return network
    # A layer with no weights and a `mean`, such as torchvision's `Normalize`, says what it does and not what it needs.
    found = _first_given_the_input(network, [each for each in declaring if _is_whole_model(each)])
    return network if found is None else found


def _is_whole_model(module: nn.Module) -> bool:
    return next(module.parameters(), None) is not None and not isinstance(module, nn.RNNBase | nn.RNNCellBase)


class _Reached(Exception):
    pass


def _first_given_the_input(network: nn.Module, inner: list[nn.Module]) -> nn.Module | None:
    """The pass ends at the first of them, so the probe's size need not suit it."""
    device = next((each.device for each in chain(network.parameters(), network.buffers())), None)
    probe = torch.rand(2, 3, _PROBE_SIDE, _PROBE_SIDE, generator=torch.Generator().manual_seed(0))
    found: list[nn.Module] = []

    def stop(module: nn.Module, given: tuple[Any, ...], named: dict[str, Any]) -> None:
        images = next(iter([*given, *named.values()]), None)
        # `DataParallel` hands each card a part of the batch.
        if isinstance(images, torch.Tensor) and torch.equal(images[:1].float().cpu(), probe[:1]):
            found.append(module)
        raise _Reached

    modes = {module: module.training for module in network.modules()}
    with ExitStack() as hooks, suppress(Exception), torch.no_grad():  # a real fault shows when the model is run
        for module in inner:
            hooks.enter_context(module.register_forward_pre_hook(stop, with_kwargs=True))
        network.eval()(probe.to(device, copy=True))
    for module, training in modes.items():
        module.training = training
    return found[0] if found else None


def _declared(network: nn.Module, key: str) -> Any:
    """A tensor or a layer of that name is the module's own working: applying it here would apply it twice."""
    value = getattr(network, key, None)
    if value is not None and not isinstance(value, torch.Tensor) and not callable(value):
        return value
    settings = getattr(network, "pretrained_cfg", None)
    return settings.get(key) if isinstance(settings, Mapping) else getattr(settings, key, None)
