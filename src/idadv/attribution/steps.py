"""Any network in the form that Captum's rules need: each operation a module of its own, called once.

Networks reuse one ReLU, call it as a function, work in place, and add shortcuts with `+=`. Captum hooks modules, so it
misses these or goes wrong without a word. Here the network runs as written, and each call to PyTorch is intercepted
and sent through its own module. Nothing is traced, so control flow is no obstacle.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from idadv.attribution.explained_model import ExplainedModel, NotApplicable

ACTIVATIONS: dict[str, type[nn.Module]] = {
    "relu": nn.ReLU,
    "leaky_relu": nn.LeakyReLU,
    "elu": nn.ELU,
    "sigmoid": nn.Sigmoid,
    "tanh": nn.Tanh,
}
LINEAR = frozenset(
    {"conv2d", "linear", "batch_norm", "avg_pool2d", "adaptive_avg_pool2d", "mean", "sum", "interpolate"}
    | {"add", "sub", "neg", "mul", "div", "matmul"}
)
MAXIMA = frozenset({"max_pool2d", "adaptive_max_pool2d", "amax"})
# These only move values about, and their ordinary backward pass moves relevance back.
_COPIES = frozenset(
    {"view", "reshape", "flatten", "unflatten", "squeeze", "unsqueeze", "permute", "transpose", "movedim", "expand"}
    | {"getitem", "narrow", "select", "gather", "index_select", "split", "chunk", "unbind", "cat", "stack", "pad"}
    | {"roll", "repeat", "unfold", "pixel_unshuffle", "contiguous", "clone", "to", "float", "dropout", "dropout2d"}
)
_PRODUCTS = frozenset({"conv2d", "linear", "mul", "div", "matmul"})
_OTHER_RECTIFIERS = {"gelu", "silu", "mish", "hardswish", "hardtanh", "relu6", "leaky_relu", "prelu", "elu", "selu"}


class Call(nn.Module):
    """One linear operation or maximum. Its inputs are those arguments that depend on the image."""

    function: Callable[..., Tensor]
    arguments: tuple[Any, ...]
    options: dict[str, Any]

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name

    def forward(self, *inputs: Tensor) -> Tensor:
        given = iter(inputs)
        return self.function(*[next(given) if each is ... else each for each in self.arguments], **self.options)


class Steps(nn.Module):
    """Its only children are the steps. `operations` names all that lies between input and logits, but for copies."""

    def __init__(self, subject: ExplainedModel) -> None:
        super().__init__()
        subject.require_gradients()
        self.run = subject.network.forward
        self.steps = nn.ModuleList()
        probe = subject.inputs(subject.references[:2]).requires_grad_()
        with torch.enable_grad(), _Router(self.steps, learning=True) as router:
            logits = self.run(probe)
        if not torch.allclose(logits, expected := self.run(probe.detach()), atol=1e-3 * float(expected.abs().max())):
            raise NotApplicable("the network answers differently when its operations are taken one by one")
        reached = _nodes_behind(logits)
        self.operations = {name for name, node in router.made if node in reached} - _COPIES

    def forward(self, inputs: Tensor) -> Tensor:
        if not (inputs.requires_grad and torch.is_grad_enabled()):
            return self.run(inputs)
        with _Router(self.steps, learning=False):
            return self.run(inputs)

    def require_only(self, known: frozenset[str], lack: str) -> None:
        if unknown := sorted(self.operations - known):
            raise NotApplicable(f"{lack} {', '.join(unknown)}")


def relu_steps(subject: ExplainedModel) -> Steps:
    """For the guided methods, which on any other network would be the plain gradient under another name."""
    steps = Steps(subject)
    if others := sorted(steps.operations & _OTHER_RECTIFIERS):
        raise NotApplicable(f"it changes the gradient of ReLUs, and the network uses {', '.join(others)}")
    if "relu" not in steps.operations:
        raise NotApplicable("it changes the gradient of ReLUs, and the network has none")
    return steps


class _Router(TorchFunctionMode):
    def __init__(self, steps: nn.ModuleList, *, learning: bool) -> None:
        super().__init__()
        self.steps, self.learning, self.position = steps, learning, 0
        self.made: list[tuple[str, object]] = []  # each operation, and the autograd node of its result

    def __torch_function__(self, function: Any, _: Any, arguments: Any = (), options: Any = None) -> Any:
        options = options or {}
        spelling = getattr(function, "__name__", "")
        name = _name(spelling, arguments, options)
        if (name in ACTIVATIONS or name in LINEAR or name in MAXIMA) and any(map(_varies, arguments)):
            in_place = spelling == f"{name}_"
            pure = getattr(Tensor, name, None) or getattr(nn.functional, name) if in_place else function
            result = self._routed(name, pure, arguments, {k: v for k, v in options.items() if k != "inplace"})
            if in_place or options.get("inplace"):
                result = arguments[0].copy_(result)
        else:
            result = function(*arguments, **options)
        if self.learning and spelling != "__get__":
            results = result if isinstance(result, tuple) else (result,)
            self.made += [(name, each.grad_fn) for each in results if _varies(each)]
        return result

    def _routed(self, name: str, function: Any, arguments: Any, options: dict[str, Any]) -> Tensor:
        # Captum replaces the whole gradient of a module's input, so no other operation may share that tensor.
        inputs = [each.clone() for each in arguments if _varies(each)]
        if name in ACTIVATIONS:
            step = self._next(name, lambda: ACTIVATIONS[name](*arguments[1:], **options))
        elif name == "max_pool2d":
            window, inputs[0] = _side_by_side(*arguments, **options)
            step = self._next(name, lambda: nn.MaxPool2d(window))
        else:
            step = self._next(name, lambda: Call(name))
            assert isinstance(step, Call)
            step.function, step.options = function, options
            step.arguments = tuple(... if _varies(each) else each for each in arguments)
        result: Tensor = step(*inputs)
        return result

    def _next(self, name: str, make: Callable[[], nn.Module]) -> nn.Module:
        if self.learning:
            self.steps.add_module(f"{name}_{self.position}", make())
        step = getattr(self.steps, f"{name}_{self.position}", None)
        if not isinstance(step, nn.Module):
            raise NotApplicable("the network's layers differ from one image to the next")
        self.position += 1
        return step


def _varies(value: object) -> bool:
    """Whether it depends on the image. The weights are frozen."""
    return isinstance(value, Tensor) and value.requires_grad and torch.is_grad_enabled()


def _name(spelling: str, arguments: Any, options: dict[str, Any]) -> str:
    name = spelling.strip("_")
    if name in _PRODUCTS and len(arguments) > 1 and _varies(arguments[1]) and (name == "div" or _varies(arguments[0])):
        return "products of activations"
    if name in LINEAR and any(map(_varies, options.values())):
        return f"{name} with a named input"
    return "batch statistics" if name == "batch_norm" and options.get("training") else name


def _side_by_side(
    maps: Tensor, kernel_size: Any, stride: Any = None, padding: Any = 0, dilation: Any = 1, *rest: Any, **options: Any
) -> tuple[tuple[int, int], Tensor]:
    """A max pool's window, and its input with the windows laid out apart.

    Captum's DeepLift unpools, which overwrites where windows overlap, as a ResNet's do, and so loses relevance.
    """
    settings = (kernel_size, stride or kernel_size, padding, dilation)
    pooled = nn.functional.max_pool2d(maps.detach()[:1, :1], *settings, *rest, **options).shape
    pairs = [(each, each) if isinstance(each, int) else (each[0], each[-1]) for each in settings]
    for axis, (size, step, margin, gap) in enumerate(zip(*pairs, strict=True), 2):
        places = torch.arange(pooled[axis])[:, None] * step + torch.arange(size) * gap - margin
        maps = maps.index_select(axis, places.flatten().clamp(0, maps.shape[axis] - 1).to(maps.device))
    return pairs[0], maps


def _nodes_behind(result: Tensor) -> set[object]:
    reached: set[object] = set()
    waiting = [result.grad_fn]
    while waiting:
        if (node := waiting.pop()) is not None and node not in reached:
            reached.add(node)
            waiting += [before for before, _ in node.next_functions]
    return reached
