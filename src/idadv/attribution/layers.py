"""The layers that some methods read: a network's last feature map, and the input of its head."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from idadv.attribution.explained_model import ExplainedModel, NotApplicable
from idadv.models.architectures import is_transformer


@contextmanager
def hooked(modules: Iterable[nn.Module], hook: Callable[[Any, Any, Any], Tensor | None]) -> Iterator[None]:
    with ExitStack() as stack:
        for module in modules:
            stack.enter_context(module.register_forward_hook(hook))
        yield


def last_feature_map(subject: ExplainedModel) -> nn.Module:
    """The last module, of those called once, that gives more than one position."""
    if is_transformer(subject.network):
        raise NotApplicable("it needs a convolutional feature map, and a transformer has tokens")
    calls: list[tuple[nn.Module, bool]] = []

    def note(module: nn.Module, _: object, output: object) -> None:
        calls.append((module, isinstance(output, Tensor) and output.ndim == 4 and min(output.shape[1:]) > 1))

    with hooked(subject.network.modules(), note):
        subject.network(subject.black)
    counts = Counter(module for module, _ in calls)
    spatial = [module for module, is_map in calls if is_map and counts[module] == 1]
    if not spatial or not any(isinstance(module, nn.Conv2d) for module in counts):
        raise NotApplicable("it needs a convolutional feature map, and the network has none")
    return spatial[-1]


def representations(subject: ExplainedModel, images: Tensor) -> Tensor:
    """(N, features): what the last linear layer is given, or the logits where there is none."""
    heads = [module for module in subject.network.modules() if isinstance(module, nn.Linear)]
    latest: dict[str, Tensor] = {}
    parts = []
    with torch.no_grad(), hooked(heads, lambda _, inputs, __: latest.update(features=inputs[0])):
        for chunk in images.split(subject.rows):
            logits = subject.network(subject.inputs(chunk))
            parts.append(latest.get("features", logits).reshape(len(chunk), -1))
    return torch.cat(parts)
