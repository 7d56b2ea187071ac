"""Bracket a two-class MLP's lowest margin over a box, by looking inside it as no search may.

The margin is the true class's logit less the other's, so a box holds a failure if it goes below zero anywhere.
"""

from collections.abc import Sequence

import numpy as np

from idadv.targets.uniform.mlp import Layer, Mlp

_RESTARTS = 32
_STEPS = 40


def lowest_found(mlp: Mlp, label: int, low: np.ndarray, high: np.ndarray) -> tuple[float, np.ndarray]:
    """The lowest margin that projected gradient descent meets, and where. The true lowest is no higher.

    Each restart's first step crosses the whole box, to the corner that is worst for the network as it is there.
    """
    layers = _margin_layers(mlp, label)
    points = np.random.default_rng(0).uniform(low, high, (_RESTARTS, len(low)))
    lowest, where = np.inf, points[0]
    for stride in np.geomspace(1, 0.005, _STEPS):
        margins, slopes = _margins_and_slopes(layers, points)
        if margins.min() < lowest:
            lowest, where = float(margins.min()), points[margins.argmin()]
        points = np.clip(points - stride * (high - low) * np.sign(slopes), low, high)
    return lowest, where


def lower_bound(mlp: Mlp, label: int, low: np.ndarray, high: np.ndarray) -> float:
    """No margin in the box is lower, up to float64's rounding. This is CROWN (Zhang et al. 2018).

    It is exact if no ReLU switches inside the box, and looser the more that do.
    """
    layers = _margin_layers(mlp, label)
    ranges: list[tuple[np.ndarray, np.ndarray]] = []  # of each layer's outputs, before its ReLU
    for depth, (weights, biases) in enumerate(layers):
        least, negated_most = (
            _least([*layers[:depth], (sign * weights, sign * biases)], ranges, low, high) for sign in (1, -1)
        )
        ranges.append((least, -negated_most))
    return float(ranges[-1][0][0])


def _least(
    layers: Sequence[Layer], ranges: Sequence[tuple[np.ndarray, np.ndarray]], low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    """Under each output of the last layer, carry a plane back to the inputs, and take its lowest corner."""
    slopes, offsets = layers[-1]
    for (weights, biases), (least, most) in zip(layers[-2::-1], ranges[::-1], strict=True):
        below, above = np.minimum(least, 0), np.maximum(most, 0)
        chord = above / np.maximum(above - below, np.finfo(float).tiny)  # over the ReLU; 0 or 1 if it never switches
        under = above > -below  # the slope, 0 or 1, of the line under it that leaves the least room
        rising, falling = np.maximum(slopes, 0), np.minimum(slopes, 0)
        slopes = under[:, None] * rising + chord[:, None] * falling
        offsets = offsets - (chord * below) @ falling + biases @ slopes
        slopes = weights @ slopes
    return np.asarray(offsets + low @ np.maximum(slopes, 0) + high @ np.minimum(slopes, 0))


def _margin_layers(mlp: Mlp, label: int) -> list[Layer]:
    """The network in float64, with the margin as its one output."""
    *hidden, (weights, biases) = [(weights.astype(float), biases.astype(float)) for weights, biases in mlp.layers]
    difference = np.array([[1.0], [-1.0]]) * (-1) ** label
    return [*hidden, (weights @ difference, biases @ difference)]


def _margins_and_slopes(layers: Sequence[Layer], points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    values, hidden = points, []
    for weights, biases in layers[:-1]:
        values = np.maximum(values @ weights + biases, 0)
        hidden.append(values)
    weights, biases = layers[-1]
    margins, slopes = (values @ weights + biases)[:, 0], weights.T
    for (weights, _), values in zip(layers[-2::-1], hidden[::-1], strict=True):
        slopes = (slopes * (values > 0)) @ weights.T
    return margins, slopes
