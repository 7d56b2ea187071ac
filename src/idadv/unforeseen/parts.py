"""The unit of work that is kept: one attack on one batch. Any run in the workspace may use it."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from idadv.models.failures import explained
from idadv.models.gradients import WhiteBox
from idadv.runs.files import atomic
from idadv.unforeseen.attack import Batch
from idadv.unforeseen.methods import Method
from idadv.unforeseen.plans import Plan

PART_VERSION = 1

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Part:
    """An `.npz` file with a row for each image.

    It has `label`, `predicted`, `loss` and `stalled`, and perhaps `predicted_unoptimised` and `loss_unoptimised`.
    Where pictures are kept, `change` and `change_unoptimised` are what was added to each image.
    """

    path: Path

    def holds(self, name: str) -> bool:
        return self.path.exists() and name in self._with(lambda file: file.files)

    def read(self, *names: str) -> Arrays:
        """Those of them that it has."""
        return dict(self._with(lambda file: {name: file[name] for name in names if name in file.files}))

    def write(self, arrays: Arrays) -> None:
        with atomic(self.path, shared=True) as temporary, temporary.open("wb") as file:
            np.savez(file, allow_pickle=False, **arrays)

    def _with(self, use: Callable[[Any], Any]) -> Any:
        with explained(f"{self.path} is damaged", "delete it and run again"), np.load(self.path) as file:
            return use(file)


def attack_and_score(
    method: Method, plan: Plan, model: WhiteBox, batch: Batch, passed: Callable[[], None], *, pictures: bool
) -> Arrays:
    """No attack grades itself: its images are checked, clipped and shown to the model as it was given."""
    began = time.perf_counter()
    with explained(f"The attack {method.name} failed", "check its settings, its code and the model"):
        attacked = method.run(plan, model, batch, passed)
        made = {"": attacked.images, "_unoptimised": attacked.unoptimised}
        checked = {suffix: _checked(images, batch) for suffix, images in made.items() if images is not None}
    stalled = torch.zeros(len(batch.labels), dtype=torch.bool) if attacked.stalled is None else attacked.stalled
    found = {"label": batch.labels, "stalled": stalled}
    logits = model.logits(checked[""])
    for suffix, images in checked.items():
        if made[suffix] is not attacked.images:
            logits = model.logits(images)
        found[f"predicted{suffix}"] = logits.argmax(1)
        found[f"loss{suffix}"] = functional.cross_entropy(logits, batch.labels, reduction="none")
        if pictures:
            found[f"change{suffix}"] = (images - batch.images).half()
    arrays = {name: values.cpu().numpy() for name, values in found.items()}
    machine = f"{batch.device.type}, {torch.get_num_threads()} threads"
    return arrays | {"seconds": np.array([time.perf_counter() - began]), "machine": np.array([machine])}


def _checked(images: Tensor, batch: Batch) -> Tensor:
    if images.shape != batch.images.shape:
        raise ValueError(f"it made {tuple(images.shape)} of images {tuple(batch.images.shape)}")
    if images.isnan().any():
        raise ValueError("it made pixels that are NaN")
    return images.to(batch.images).clamp(0, 1)
