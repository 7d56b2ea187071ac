"""Which parts of their moves make failures fail, from the margins that a search stored."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from idadv.search.results import Line
from idadv.stats import rate_interval


def share_lost(line: Line, margin: float) -> float:
    """Of the margin that the whole move loses. Shares need not add up to 1, as moves act on each other."""
    return float((line["start_margin"] - margin) / max(line["start_margin"] - line["margin"], 1e-9))


def summarise_causes(lines: Iterable[Line]) -> dict[str, dict[str, Any]]:
    """For each move, over the confirmed failures that have it."""
    rows = defaultdict(list)
    for line in (line for line in lines if line["confirmed"] and line.get("margins_alone")):
        alone = line["margins_alone"]
        for name, margin in alone.items():
            rows[name].append((share_lost(line, margin), name == min(alone, key=alone.get), margin < 0, line["mesh"]))
    causes = {}
    for name, each in rows.items():
        shares, largest, enough, meshes = map(np.array, zip(*each, strict=True))
        causes[name] = {
            "failures": len(shares),
            "median_share": float(np.median(shares)),
            "largest_rate": float(largest.mean()),
            "largest_interval": list(rate_interval(largest, meshes)),
            "fails_alone_rate": float(enough.mean()),
            "fails_alone_interval": list(rate_interval(enough, meshes)),
        }
    return causes
