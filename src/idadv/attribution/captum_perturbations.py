"""Captum's six perturbation methods, on the target's logit. A feature is a cell of a grid, and is removed to black."""

import math
from collections.abc import Callable
from functools import partial

import torch
from captum import attr
from torch import Tensor

from idadv.attribution.subject import Subject

PERMUTED_WITH = 4  # clean images in the batch of each explained one


def grid_cells(height: int, width: int, grid: int) -> Tensor:
    """(H, W): the number of each pixel's cell."""
    return (torch.arange(height) * grid // height)[:, None] * grid + torch.arange(width) * grid // width


def feature_ablation(subject: Subject, images: Tensor, targets: Tensor) -> Tensor:
    return _each(attr.FeatureAblation, subject, images, targets, feature_mask=_cells(subject, images))


def occlusion(subject: Subject, images: Tensor, targets: Tensor) -> Tensor:
    """A window of one cell, moved by half a cell."""
    window = [math.ceil(side / subject.budget.grid) for side in images.shape[2:]]
    strides = (3, *[math.ceil(side / 2) for side in window])
    return _each(attr.Occlusion, subject, images, targets, sliding_window_shapes=(3, *window), strides=strides)


def lime(subject: Subject, images: Tensor, targets: Tensor) -> Tensor:
    return _surrogate(attr.Lime, subject, images, targets)


def kernel_shap(subject: Subject, images: Tensor, targets: Tensor) -> Tensor:
    return _surrogate(attr.KernelShap, subject, images, targets)


def shapley_value_sampling(subject: Subject, images: Tensor, targets: Tensor) -> Tensor:
    """One sample is an order of all features, so it costs an evaluation for each."""
    options = {"feature_mask": _cells(subject, images), "n_samples": subject.budget.samples}
    return _each(attr.ShapleyValueSampling, subject, images, targets, **options)


def feature_permutation(subject: Subject, images: Tensor, targets: Tensor) -> Tensor:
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


def _surrogate(kind: Callable[..., attr.Attribution], subject: Subject, images: Tensor, targets: Tensor) -> Tensor:
    samples = subject.budget.samples * subject.budget.grid**2
    return _each(kind, subject, images, targets, feature_mask=_cells(subject, images), n_samples=samples)


def _each(
    kind: Callable[..., attr.Attribution], subject: Subject, images: Tensor, targets: Tensor, **options: object
) -> Tensor:
    """An image at a time, with its perturbations in batches, so that no two images share their random draws."""
    method = kind(partial(_logits, subject))
    maps = [
        method.attribute(image, target=target, perturbations_per_eval=subject.rows, **options)
        for image, target in zip(images.split(1), targets.tolist(), strict=True)
    ]
    return torch.cat(maps)


def _cells(subject: Subject, images: Tensor) -> Tensor:
    return grid_cells(images.shape[2], images.shape[3], subject.budget.grid).to(images.device)[None, None]


def _logits(subject: Subject, images: Tensor) -> Tensor:
    """These methods only exchange 8-bit pixels, so they can take the classifier's fast path."""
    return torch.from_numpy(subject.logits(images.mul(255).round_().byte().permute(0, 2, 3, 1))).to(images.device)
