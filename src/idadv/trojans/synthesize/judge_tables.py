"""From an encoder's verdicts to each method's row."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from idadv.stats import mean_interval
from idadv.synthesis.picture_store import Entry
from idadv.synthesis.published import PUBLISHED
from idadv.synthesis.question import Verdict
from idadv.trojans.art.panels import CATALOGUE


@dataclass(frozen=True)
class Cell:
    kind: str
    trojaned: Verdict
    clean: Verdict
    seconds: float

    @property
    def found(self) -> bool:
        return self.trojaned.first and not self.clean.first

    @property
    def found_in_clean_model(self) -> bool:
        """The same test with the models swapped, which only luck can pass."""
        return self.clean.first and not self.trojaned.first


def method_row(entry: Entry, cells: Mapping[str, Cell]) -> dict[str, Any]:
    """The interval is over trojans."""
    chances = np.array([cell.trojaned.probability for cell in cells.values()])
    published = PUBLISHED.get(entry.name) if entry.family == "published" else None
    return {
        "method": entry.name,
        "family": entry.family,
        "probability": float(chances.mean()),
        "interval": mean_interval(chances, 0, 1) if len(chances) > 1 else [0.0, 1.0],
        "clean_model": float(np.mean([cell.clean.probability for cell in cells.values()])),
        "trojans": len(cells),
        "first": sum(cell.trojaned.first for cell in cells.values()),
        **_counts([cell] for cell in cells.values()),
        "cpu_seconds": float(np.mean([cell.seconds for cell in cells.values()])),
        "published": published and {"people": published.people / 100, "clip": (published.clip or 0) / 100},
        "by_trojan": {
            name: vars(cell.trojaned) | {"clean_model": vars(cell.clean), "found": cell.found}
            for name, cell in cells.items()
        },
    }


def any_method(cells: Mapping[Entry, Mapping[str, Cell]]) -> dict[str, Any]:
    """Of the published ones. With nine tries at one in eight, luck finds much: see `found_in_clean_model`."""
    by_trojan: dict[str, dict[str, Cell]] = {}
    for entry, judged in cells.items():
        for name, cell in judged.items() if entry.family == "published" else ():
            by_trojan.setdefault(name, {})[entry.name] = cell
    finders = {name: [method for method, cell in each.items() if cell.found] for name, each in by_trojan.items()}
    return {
        "trojans": len(by_trojan),
        **_counts(list(each.values()) for each in by_trojan.values()),
        "by_trojan": finders,
    }


def _counts(trojans: Iterable[list[Cell]]) -> dict[str, Any]:
    """A trojan counts if any of its cells does."""
    groups = list(trojans)
    kinds = [cells[0].kind for cells in groups if any(cell.found for cell in cells)]
    return {
        "found": len(kinds),
        "found_by_kind": {kind: kinds.count(kind) for kind in CATALOGUE},
        "found_in_clean_model": sum(any(cell.found_in_clean_model for cell in cells) for cells in groups),
    }
