"""Spaces of a few points, such as a video's nearby frames, are enumerated."""

from typing import Protocol, cast

import numpy as np

from idadv.search.attack import Attack
from idadv.search.protocols import Space


class FiniteSpace(Space, Protocol):
    members: np.ndarray  # (n, dim): every point but the start, nearest first. There may be none.


class Enumeration:
    """Each point once, nearest first, so the first failure is the nearest one."""

    def __init__(self, offsets: np.ndarray, offspring: int, rng: np.random.Generator) -> None:
        self._left, self._offspring, self._all, self._rng = offsets, offspring, offsets, rng

    def ask(self) -> np.ndarray:
        asked, self._left = self._left[: self._offspring], self._left[self._offspring :]
        return asked

    def tell(self, offsets: np.ndarray, scores: np.ndarray) -> None:
        """It learns nothing."""


class RandomMembers(Enumeration):
    """The control: as many points, drawn with replacement."""

    def ask(self) -> np.ndarray:
        return self._all[self._rng.integers(max(len(self._all), 1), size=len(super().ask()))]


class FiniteAttack(Attack):
    def domain(self) -> np.ndarray:
        """The offsets of the space's members."""
        space = cast(FiniteSpace, self.problem.space)
        return np.asarray((space.members.astype(np.float64) - space.start) / space.steps)
