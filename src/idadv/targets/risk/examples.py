"""The failures that a risk keeps to show: a random sample of them, and not the worst."""

import numpy as np

from idadv.targets.draws.table import Draws

FOLDER = "failures"
SHOWN = 12


def shown_rows(draws: Draws) -> list[int]:
    """Each of the whole's is among its own shard's. Splitting gives one a root, as a chain's states look alike."""
    if not len(draws):
        return []
    rows = np.flatnonzero(draws["failed"])
    if "lot" in draws.columns:
        rows = rows[np.argsort(draws["lot"][rows])]
        rows = rows[np.isfinite(draws["lot"][rows])]
        rows = rows[np.sort(np.unique(draws["draw"][rows], return_index=True)[1])]
    return [int(row) for row in rows[:SHOWN]]


def name_of(draws: Draws, row: int) -> str:
    return "-".join(str(draws[name][row]) for name in ("draw", "serial") if name in draws.columns)
