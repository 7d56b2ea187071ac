"""What a risk is the probability of."""

from pathlib import Path
from typing import Protocol

import numpy as np

from idadv.targets.draws.table import Draws
from idadv.targets.risk.splitting import Walk


class Event(Protocol):
    """Its rows add `cost`, in queries, and `counted`: whether the draw is among those that the risk is a share of."""

    def draws_for(self, queries: int) -> int:
        """The most draws that cannot cost more."""

    def classify(self, draws: range) -> Draws: ...

    def obstacle(self, draws: range) -> str | None:
        """Why chains cannot be trusted to keep its distribution, if they cannot. It asks the model nothing."""

    def walk(self, roots: range) -> Walk: ...

    def save(self, stem: Path, draw: int, point: np.ndarray | None) -> None:
        """Write a failure's files. `point` is one of a walk from that draw, or None for the draw itself."""


def single(draws: Draws) -> Draws:
    """Rows that took a query each, and all count."""
    return draws.adding(counted=np.ones(len(draws), bool), cost=np.ones(len(draws), np.int64))
