"""A user's method: one function from a model, images and classes to maps."""

import copy
import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from idadv.attribution.explained_model import ExplainedModel, Network, NotApplicable
from idadv.attribution.methods import METHODS, Method
from idadv.attribution.outputs import OUTPUTS, SetUpMaps
from idadv.errors import IdadvError
from idadv.models.user_code import (
    call_method,
    find_method,
    free_name,
    parameters_of,
)

Function = Callable[..., Any]


def own_methods(given: Sequence[str | Function] | Function) -> list[Method]:
    """Each is named after its function, with a number where that name is taken."""
    methods: list[Method] = []
    for method in map(_own_method, dict.fromkeys([given] if isinstance(given, str) or callable(given) else given)):
        methods.append(replace(method, name=free_name(method.name, (other.name for other in (*METHODS, *methods)))))
    return methods


def _own_method(given: str | Function) -> Method:
    name, function, digest = find_method(given)
    extra = dict.fromkeys({"references", "network"} & parameters_of(function).keys())
    try:
        inspect.signature(function).bind(None, None, None, **extra)
    except (TypeError, ValueError):
        raise IdadvError(f"{name} must take (model, images, targets), then only `references` or `network`.") from None
    one = partial(_call, name, function)
    return Method(name, "own", partial(one, "logit"), partial(_for_each_output, one), digest and f"{digest}:{name}")


def _for_each_output(
    call: Callable[..., Tensor], subject: ExplainedModel, images: Tensor, targets: Tensor
) -> SetUpMaps:
    return SetUpMaps.of(torch.stack([call(output, subject, images, targets) for output in OUTPUTS]))


def _call(
    name: str, function: Function, output: str, subject: ExplainedModel, images: Tensor, targets: Tensor
) -> Tensor:
    """It gets copies of everything, so that hooks and edits that it leaves behind reach no other method."""
    model = copy.deepcopy(subject.classifier).requires_grad_(True)
    model.join.register_forward_hook(lambda _, __, logits: OUTPUTS[output](logits))
    offered = {"references": subject.references.clone(), "network": Network(model)}
    extra = {key: value for key, value in offered.items() if key in parameters_of(function)}
    made = call_method(name, partial(function, model, images.clone(), targets.clone(), **extra), NotApplicable)
    return _checked(name, made, len(images))


def _checked(name: str, made: object, count: int) -> Tensor:
    wanted = f"return maps of shape ({count}, H, W) or ({count}, 3, H, W)"
    if isinstance(made, np.ndarray) and made.dtype.kind in "biuf":
        made = torch.from_numpy(np.ascontiguousarray(made, np.float64))
    if not isinstance(made, Tensor):
        raise IdadvError(f"{name} returned a {type(made).__name__}; {wanted}.")
    maps = made[:, None] if made.ndim == 3 else made
    if maps.ndim != 4 or len(maps) != count or maps.shape[1] not in (1, 3) or not maps.numel():
        raise IdadvError(f"{name} returned shape {tuple(made.shape)}; {wanted}.")
    if not maps.isfinite().all():
        raise IdadvError(f"{name} returned NaN or infinity; return finite maps.")
    return maps.detach().double()
