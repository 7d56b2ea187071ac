"""BackX's methods that look inside the network."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from idadv.attribution.layers import hooked, last_feature_map
from idadv.attribution.outputs import SetUpMaps, output_gradients
from idadv.attribution.steps import LINEAR, MAXIMA, Call, Steps, relu_steps
from idadv.attribution.subject import Subject


def grad_cam(subject: Subject, images: Tensor, targets: Tensor) -> SetUpMaps:
    """As in BackX, its unsigned form is the published one, with a ReLU."""
    subject.require_gradients()
    seen: list[Tensor] = []

    def keep(_: object, __: object, output: Tensor) -> Tensor:
        seen.append(output)
        return output.clone()  # what follows may work in place

    inputs = subject.inputs(images).requires_grad_()
    with hooked([last_feature_map(subject)], keep):
        logits = subject.network(inputs)
    (gradients,) = output_gradients(logits, targets, seen)
    cam = (gradients.mean((3, 4), keepdim=True) * seen[0].detach()).sum(2, keepdim=True)
    return SetUpMaps(_enlarged(cam, inputs), _enlarged(cam.relu(), inputs))


def guided_grad_cam(subject: Subject, images: Tensor, targets: Tensor) -> SetUpMaps:
    cam, steps = grad_cam(subject, images, targets).absolute, relu_steps(subject)

    def guide(_: object, __: object, output: Tensor) -> None:
        output.register_hook(torch.relu)

    inputs = subject.inputs(images).requires_grad_()
    with hooked([step for step in steps.steps if isinstance(step, nn.ReLU)], guide):
        (gradients,) = output_gradients(steps(inputs), targets, [inputs])
    return SetUpMaps.of(cam * gradients)


def full_grad(subject: Subject, images: Tensor, targets: Tensor) -> SetUpMaps:
    """The sum of the terms, each scaled to [0, 1] and enlarged. The published form takes absolute values first."""
    rows = max(1, subject.rows // 4)  # it keeps three gradients of every layer
    signed, absolute = [], []
    for some, classes in zip(images.split(rows), targets.split(rows), strict=True):
        terms = full_gradient_terms(subject, some, classes)
        signed.append(_aggregated(terms, terms[0]))
        absolute.append(_aggregated((term.abs() for term in terms), terms[0]))
    return SetUpMaps(torch.cat(signed, 1), torch.cat(absolute, 1))


def _aggregated(terms: Iterable[Tensor], like: Tensor) -> Tensor:
    return torch.stack([_enlarged(_unit(term).sum(2, keepdim=True), like) for term in terms]).sum(0)


def full_gradient_terms(subject: Subject, images: Tensor, targets: Tensor) -> list[Tensor]:
    """Input x gradient, then bias x gradient for each convolution and batch norm; (outputs, N, C, H, W) each."""
    steps = Steps(subject)
    steps.require_only(LINEAR | MAXIMA | {"relu", "leaky_relu"}, "FullGrad needs a piecewise-linear network, without")
    inputs = subject.inputs(images).requires_grad_()
    places, factors = [inputs], [inputs.detach()]

    def keep(step: Call, given: tuple[Tensor, ...], output: Tensor) -> Tensor:
        bias = step.forward(torch.zeros_like(given[0][:1]))  # a linear layer's answer to nothing
        if output.ndim == 4 and bias.any():
            places.append(output)
            factors.append(bias)
        return output.clone()

    with hooked([step for step in steps.steps if getattr(step, "name", "") in ("conv2d", "batch_norm")], keep):
        gradients = output_gradients(steps(inputs), targets, places)
    return [factor * gradient for factor, gradient in zip(factors, gradients, strict=True)]


def _unit(term: Tensor) -> Tensor:
    low, high = term.amin((2, 3, 4), keepdim=True), term.amax((2, 3, 4), keepdim=True)
    return (term - low) / (high - low).clamp(min=torch.finfo(term.dtype).tiny)


def _enlarged(maps: Tensor, like: Tensor) -> Tensor:
    flat: Tensor = nn.functional.interpolate(maps.flatten(0, 1), like.shape[-2:], mode="bilinear")
    return flat.view(*maps.shape[:3], *like.shape[-2:])
