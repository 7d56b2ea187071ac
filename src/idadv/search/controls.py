"""Controls beyond random search. Each has the strategy's start, budget, judge and confirmation, and learns nothing."""

from collections.abc import Callable
from typing import Protocol, cast

import numpy as np

from idadv.search.attack import Attack
from idadv.search.strategies.random_search import RandomSearch


class Redrawable(Protocol):
    def fresh(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Points of the space that owe nothing to its start."""


class _Beside(Attack):
    def __init__(self, leader: Attack, rng: np.random.Generator) -> None:
        super().__init__(leader.problem, RandomSearch, leader.offspring, rng, leader.confirmable)
        self.leader, self.rng = leader, rng


class GrowingSteps(_Beside):
    """Random directions from the start, as long as the strategy's moves of that generation, or of its last.

    A strategy that beats random search only by going further does not beat this.
    """

    def moves(self) -> np.ndarray:
        lengths = np.linalg.norm(self.leader.last_moves / self.steps, axis=1, keepdims=True)
        directions = self.strategy.ask()
        return np.asarray(directions / np.linalg.norm(directions, axis=1, keepdims=True) * lengths * self.steps)


class IndependentDraws(_Beside):
    """The searched parameters are drawn anew, which shows what a rate owes to the number of tries alone."""

    def moves(self) -> np.ndarray:
        space = self.problem.space
        return np.asarray(cast(Redrawable, space).fresh(self.offspring, self.rng).astype(np.float64) - space.start)


CONTROLS: dict[str, Callable[[Attack, np.random.Generator], Attack]] = {
    "growing": GrowingSteps,
    "independent": IndependentDraws,
}
SHIFT = "shift"  # it moves the picture and not the scene, so a target runs it, and not the engine
_TITLES = {"growing": "growing steps", "independent": "independent scenes", SHIFT: "picture shifts"}


def control_title(name: str) -> str:
    return _TITLES.get(name, name)
