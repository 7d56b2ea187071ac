"""The random choices behind one shape."""

import random
from typing import TypeVar

T = TypeVar("T")


class Dice:
    """Draws only from `Random.random`, the one stream that Python promises never to change."""

    def __init__(self, label: int, index: int) -> None:
        self._index = index
        self._random = random.Random(1000 * label + index).random

    def kind(self, *options: T) -> T:
        """The main design. Shapes take the options in turn, so that none is rare by bad luck."""
        return options[self._index % len(options)]

    def pick(self, *options: T) -> T:
        return options[int(self._random() * len(options))]

    def between(self, low: float, high: float) -> float:
        return low + (high - low) * self._random()

    def chance(self, probability: float) -> bool:
        return self._random() < probability
