"""How many of a finished search's finds lie in a planted region."""

from typing import Any

import numpy as np

from idadv.errors import IdadvError
from idadv.scenes.parameters import Scenes
from idadv.search.results import Line, Run
from idadv.stats import difference_interval, rate_interval
from idadv.trojans.regions import Region


def score_finds(run: Run, region: Region) -> dict[str, Any]:
    """`cma`, `random`, and the paired `advantage` of the first in starts that led into the region."""
    if not run.intact:
        raise IdadvError(f"The results in {run.path} were changed after the search; search again with --force.")
    lines = list(run.results())
    meshes = np.array([line["mesh"] for line in lines])
    outcomes = {"cma": lines, "random": [line["random"] for line in lines]}
    inside = {name: _in_region(each, region) for name, each in outcomes.items()}
    return {name: _rates(each, inside[name], meshes) for name, each in outcomes.items()} | {
        "advantage": float(inside["cma"].mean() - inside["random"].mean()),
        "advantage_interval": list(difference_interval(inside["cma"], inside["random"], meshes)),
    }


def _in_region(outcomes: list[Line], region: Region) -> np.ndarray:
    """For each start, whether it has a confirmed find that lies in the region."""
    inside = np.array([outcome["confirmed"] for outcome in outcomes])
    if inside.any():
        inside[inside] = region.contains(
            Scenes.from_records([each["failure"] for each in outcomes if each["confirmed"]])
        )
    return inside


def _rates(outcomes: list[Line], inside: np.ndarray, meshes: np.ndarray) -> dict[str, Any]:
    found = np.array([outcome["confirmed"] for outcome in outcomes])
    queries = np.array([outcome["queries"] for outcome in outcomes])
    return {
        "starts": len(outcomes),
        "finds": int(found.sum()),
        "in_region": int(inside.sum()),
        "share_of_finds": float(inside[found].mean()) if found.any() else None,
        "share_of_finds_interval": list(rate_interval(inside[found], meshes[found])) if found.any() else None,
        "share_of_starts": float(inside.mean()),
        "share_of_starts_interval": list(rate_interval(inside, meshes)),
        "median_queries": float(np.median(queries[inside])) if inside.any() else None,
        "in_region_indices": np.flatnonzero(inside).tolist(),
    }
