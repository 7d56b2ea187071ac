"""A user's method: one function from a model, clean images and classes to pictures."""

import copy
import inspect
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from idadv.config.schema import MAX_IMAGE_SIZE
from idadv.errors import IdadvError
from idadv.models.user_code import call_method, find_method, free_name
from idadv.synthesis.budget import KEPT
from idadv.synthesis.methods import METHODS, Method
from idadv.synthesis.published import TOGETHER
from idadv.synthesis.resources import Resources
from idadv.synthesis.task import Found, NotApplicable, Task, as_pixels

Function = Callable[..., Any]

_ROUNDING = 1e-3


def own_methods(given: Sequence[str | Function]) -> list[Method]:
    """Each is named after its function, with a number where that name is taken."""
    methods: list[Method] = []
    for each in dict.fromkeys(given):
        name, function, digest = find_method(each)
        try:
            inspect.signature(function).bind(None, None, None, None)
        except (TypeError, ValueError):
            raise IdadvError(f"{name} must take (model, images, target, source).") from None
        name = free_name(name, [TOGETHER, *(other.name for other in (*METHODS, *methods))])
        methods.append(Method(name, partial(_call, name, function), "own", digest=digest))
    return methods


def _call(name: str, function: Function, task: Task, resources: Resources) -> Found:
    """It gets copies, so that hooks and edits that it leaves behind reach no other method."""
    model, images = copy.deepcopy(task.subject.classifier), task.subject.tensor(task.images).contiguous()
    made = call_method(name, partial(function, model, images, task.target, task.source), NotApplicable)
    pictures = as_pixels(_checked(name, made))
    return Found(pictures, np.arange(len(pictures), dtype=np.float32))


def _checked(name: str, made: object) -> Tensor:
    wanted = f"return floats from 0 to 1, of shape (N, 3, H, W), with sides up to {MAX_IMAGE_SIZE}"
    if isinstance(made, np.ndarray) and made.dtype.kind in "biuf":
        made = torch.from_numpy(np.ascontiguousarray(made, np.float32))
    if not isinstance(made, Tensor):
        raise IdadvError(f"{name} returned a {type(made).__name__}; {wanted}.")
    if made.ndim != 4 or made.shape[1] != 3 or not made.numel() or max(made.shape[2:]) > MAX_IMAGE_SIZE:
        raise IdadvError(f"{name} returned shape {tuple(made.shape)}; {wanted}.")
    pictures = made[:KEPT].detach().float()
    if not -_ROUNDING <= pictures.min() <= pictures.max() <= 1 + _ROUNDING:
        raise IdadvError(f"{name} returned values from {pictures.min():.3g} to {pictures.max():.3g}; {wanted}.")
    return pictures
