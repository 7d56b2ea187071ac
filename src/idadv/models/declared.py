"""What a module says about its own input and classes, through `pretrained_cfg` or plain attributes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import nn

from idadv.models.failures import explained
from idadv.models.input_spec import InputSpec


def declared_input(name: str, network: nn.Module) -> InputSpec:
    """Attributes win over `pretrained_cfg`. A module with neither gets [0, 1] images unchanged."""
    values: dict[str, Any] = {}
    remedy = "give input_size as a side or (height, width), and mean and std as three numbers for [0, 1] images"
    with explained(f"{name} declares an input that is not possible", remedy):
        if (size := _declared(network, "input_size")) is not None:
            values["size"] = np.broadcast_to(np.ravel(size)[-2:], 2).tolist()
        for key in ("mean", "std"):
            if (numbers := _declared(network, key)) is not None:
                values[key] = np.broadcast_to(np.ravel(numbers), 3).tolist()
        if _declared(network, "interpolation") == "bicubic":
            values["interpolation"] = "bicubic"
        return InputSpec.model_validate(values)


def declared_classes(name: str, network: nn.Module) -> list[str] | None:
    names = _declared(network, "classes")
    names = _declared(network, "label_names") if names is None else names
    if names is None or isinstance(names, int):  # a count, by another convention
        return None
    with explained(f"{name} declares classes that cannot be read", "give a list of names, one for each output"):
        return [
            str(label) for label in ([names[i] for i in range(len(names))] if isinstance(names, Mapping) else names)
        ]


def _declared(network: nn.Module, key: str) -> Any:
    """A tensor or a layer of that name is the module's own working: applying it here would apply it twice."""
    value = getattr(network, key, None)
    if value is not None and not isinstance(value, torch.Tensor) and not callable(value):
        return value
    settings = getattr(network, "pretrained_cfg", None)
    return settings.get(key) if isinstance(settings, Mapping) else getattr(settings, key, None)
