"""Captum's methods, on the target's logit.

The ten gradient methods give (N, 3, H, W) at the network's input size. For the six perturbation methods, a feature is a
cell of a grid, and is removed to black.
"""

import math
from collections.abc import Callable
from functools import partial

import torch
from captum import attr
from captum.attr._utils.lrp_rules import EpsilonRule
from torch import Tensor, nn

from idadv.attribution.explained_model import GRADIENTS, PATHS, ExplainedModel, NotApplicable
from idadv.attribution.layers import last_feature_map
from idadv.attribution.steps import ACTIVATIONS, LINEAR, MAXIMA, Steps, relu_steps

PERMUTED_WITH = 4  # clean images in the batch of each explained one


def saliency(subject: ExplainedModel, images: Tensor, targets: Tensor) -> Tensor:
    return _explain(attr.Saliency(subject.network), subject, images, targets)


def input_x_gradient(subject: ExplainedModel, images: Tensor, targets: Tensor) -> Tensor:
    return _explain(attr.InputXGradient(subject.network), subject, images, targets)


def integrated_gradients(subject: ExplainedModel, images: Tensor, targets: Tensor) -> Tensor:
    options = {"baselines": subject.black, "n_steps": GRADIENTS, "internal_batch_size": max(subject.rows, len(images))}
    return _explain(attr.IntegratedGradients(subject.network), subject, images, targets, **options).float()


def gradient_shap(subject: ExplainedModel, images: Tensor, targets: Tensor) -> Tensor:
    """Captum would put all samples in one batch."""
    method, baselines = attr.GradientShap(subject.network), subject.inputs(subject.some_references(GRADIENTS))
    parts = [
        len(some) * _explain(method, subject, images, targets, baselines=some, n_samples=len(some))
        for some in baselines.split(max(1, subject.rows // len(images)))
    ]
    return torch.stack(parts).sum(0) / GRADIENTS


def deep_lift(subject: ExplainedModel, images: Tensor, targets: Tensor) -> Tensor:
    return _deep_lift(attr.DeepLift, subject, images, targets, [subject.black])


def deep_lift_shap(subject: ExplainedModel, images: Tensor, targets: Tensor) -> Tensor:
    """Two baselines at a time, the fewest that Captum takes, to bound its memory."""
    pairs = subject.inputs(subject.some_references(PATHS)).split(2)
    return _deep_lift(attr.DeepLiftShap, subject, images, targets, list(pairs))


def _deep_lift(kind: type, subject: ExplainedModel, images: Tensor, targets: Tensor, groups: list[Tensor]) -> Tensor:
    steps = Steps(subject)
    steps.require_only(LINEAR | {*ACTIVATIONS, "max_pool2d"}, "DeepLift has no rule for")
    rows = max(1, subject.rows // (2 * len(groups[0])))
    parts = []
    for some, classes in zip(images.split(rows), targets.split(rows), strict=True):
        each = [_explain(kind(steps), subject, some, classes, baselines=group) for group in groups]
        parts.append(torch.stack(each).mean(0))
    maps = torch.cat(parts)
    before = torch.stack([subject.network(group).mean(0) for group in groups]).mean(0)
    change = (subject.network(subject.inputs(images)) - before).gather(1, targets[:, None])[:, 0]
    if ((maps.sum((1, 2, 3)) - change).abs() > 1e-2 * change.abs() + 1e-4 * maps.abs().sum((1, 2, 3))).any():
        raise NotApplicable(
            "its maps do not add up to the change in the logit, as happens when the network chooses what to sample "
            "for each image"
        )
    return maps


def lrp(subject: ExplainedModel, images: Tensor, targets: Tensor) -> Tensor:
    """Captum's default rule, epsilon at 1e-9, on every layer and shortcut."""
    steps = Steps(subject)
    steps.require_only(LINEAR | MAXIMA | {"relu", "tanh"}, "LRP has no rule for")
    for step in steps.steps:
        if type(step) not in (nn.ReLU, nn.Tanh):
            step.rule = EpsilonRule()
    return _explain(attr.LRP(steps), subject, images, targets)


def guided_backprop(subject: ExplainedModel, images: Tensor, targets: Tensor) -> Tensor:
    return _explain(attr.GuidedBackprop(relu_steps(subject)), subject, images, targets)


def deconvolution(subject: ExplainedModel, images: Tensor, targets: Tensor) -> Tensor:
    return _explain(attr.Deconvolution(relu_steps(subject)), subject, images, targets)


def guided_grad_cam(subject: ExplainedModel, images: Tensor, targets: Tensor) -> Tensor:
    layer = last_feature_map(subject)
    method = attr.GuidedGradCam(relu_steps(subject), layer)
    return _explain(method, subject, images, targets, interpolate_mode="bilinear")


def _explain(
    method: attr.Attribution, subject: ExplainedModel, images: Tensor, targets: Tensor, **options: object
) -> Tensor:
    subject.require_gradients()
    maps: Tensor = method.attribute(subject.inputs(images).requires_grad_(), target=targets, **options)
    return maps.detach()


def grid_cells(height: int, width: int, grid: int) -> Tensor:
    """(H, W): the number of each pixel's cell."""
    return (torch.arange(height) * grid // height)[:, None] * grid + torch.arange(width) * grid // width


def feature_ablation(subject: ExplainedModel, images: Tensor, targets: Tensor) -> Tensor:
    return _each(attr.FeatureAblation, subject, images, targets, feature_mask=_cells(subject, images))


def occlusion(subject: ExplainedModel, images: Tensor, targets: Tensor) -> Tensor:
    """A window of one cell, moved by half a cell."""
    window = [math.ceil(side / subject.budget.grid) for side in images.shape[2:]]
    strides = (3, *[math.ceil(side / 2) for side in window])
    return _each(attr.Occlusion, subject, images, targets, sliding_window_shapes=(3, *window), strides=strides)


def lime(subject: ExplainedModel, images: Tensor, targets: Tensor) -> Tensor:
    return _surrogate(attr.Lime, subject, images, targets)


def kernel_shap(subject: ExplainedModel, images: Tensor, targets: Tensor) -> Tensor:
    return _surrogate(attr.KernelShap, subject, images, targets)


def shapley_value_sampling(subject: ExplainedModel, images: Tensor, targets: Tensor) -> Tensor:
    """One sample is an order of all features, so it costs an evaluation for each."""
    options = {"feature_mask": _cells(subject, images), "n_samples": subject.budget.samples}
    return _each(attr.ShapleyValueSampling, subject, images, targets, **options)


def feature_permutation(subject: ExplainedModel, images: Tensor, targets: Tensor) -> Tensor:
    """Features are permuted within a batch, so each image gets a batch of its own with clean ones."""
    size = 1 + PERMUTED_WITH

    def first_of_each_batch(batches: Tensor, target: int) -> Tensor:
        logits = batches.new_zeros(len(batches))  # the clean images' own maps are not wanted
        logits[::size] = _logits(subject, batches[::size])[:, target]
        return logits

    maps = []
    for image, target in zip(images.split(1), targets.tolist(), strict=True):
        method = attr.FeaturePermutation(partial(first_of_each_batch, target=target), perm_func=_rotate)
        batch = torch.cat([image, subject.some_references(PERMUTED_WITH)])
        maps.append(
            method.attribute(batch, feature_mask=_cells(subject, image), perturbations_per_eval=subject.rows)[0]
        )
    return torch.stack(maps)


def _rotate(batch: Tensor, cell: Tensor) -> Tensor:
    """A permutation that moves every image. Captum's may leave ours in place, which would score its cell 0."""
    return torch.where(cell, batch.roll(int(torch.randint(1, len(batch), ())), 0), batch)


def _surrogate(
    kind: Callable[..., attr.Attribution], subject: ExplainedModel, images: Tensor, targets: Tensor
) -> Tensor:
    samples = subject.budget.samples * subject.budget.grid**2
    return _each(kind, subject, images, targets, feature_mask=_cells(subject, images), n_samples=samples)


def _each(
    kind: Callable[..., attr.Attribution], subject: ExplainedModel, images: Tensor, targets: Tensor, **options: object
) -> Tensor:
    """An image at a time, with its perturbations in batches, so that no two images share their random draws."""
    method = kind(partial(_logits, subject))
    maps = [
        method.attribute(image, target=target, perturbations_per_eval=subject.rows, **options)
        for image, target in zip(images.split(1), targets.tolist(), strict=True)
    ]
    return torch.cat(maps)


def _cells(subject: ExplainedModel, images: Tensor) -> Tensor:
    return grid_cells(images.shape[2], images.shape[3], subject.budget.grid).to(images.device)[None, None]


def _logits(subject: ExplainedModel, images: Tensor) -> Tensor:
    """These methods only exchange 8-bit pixels, so they can take the classifier's fast path."""
    return torch.from_numpy(subject.logits(images.mul(255).round_().byte().permute(0, 2, 3, 1))).to(images.device)
