"""The whole job in minutes: train a model, then ask how near, how likely and where it fails."""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from idadv.pipeline.evaluate import evaluate_model
from idadv.pipeline.inputs import PathLike, require_count
from idadv.pipeline.model_choice import DEFAULT_ARCH, QUICK_IMAGES
from idadv.pipeline.render import render_set
from idadv.pipeline.train import train_model
from idadv.runs.progress import say
from idadv.search.results import Run
from idadv.targets.church_window import plot_church_window
from idadv.targets.error_map.run import map_errors
from idadv.targets.page import write_report
from idadv.targets.risk.run import estimate_risk
from idadv.targets.scenes.run import search_scenes

_TEST_VIEWS = 880  # two of each seen built-in mesh
_NEAREST_SHARE = 4  # it searches one in so many of the starts, as each takes several times the queries
_RISK_QUERIES, _MAP_DRAWS, _NEARBY = 3000, 5000, "2%"


@dataclass(frozen=True)
class Demo:
    accuracy: dict[str, Any]
    searches: list[Run]
    report: Path
    nearest: Run | None = None
    risk: dict[str, Any] = field(default_factory=dict)
    risk_nearby: dict[str, Any] = field(default_factory=dict)
    map: dict[str, Any] = field(default_factory=dict)


def run_demo(
    *,
    n: int = QUICK_IMAGES,
    starts: int = 100,
    meshes: PathLike | None = None,
    backend: str | None = None,
    seed: int = 0,
    workspace: PathLike | None = None,
) -> Demo:
    """Everything in the `quick` preset, with no download. Finished steps are reused."""
    require_count("--starts", starts)
    say(f"1/6 Rendering {n:,} training images")
    images = render_set(n, preset="quick", meshes=meshes, backend=backend, seed=seed, workspace=workspace)
    say(f"2/6 Training a small {DEFAULT_ARCH}")
    model = train_model(DEFAULT_ARCH, data=images, seed=seed, workspace=workspace)
    say("3/6 Evaluating it on new views")
    accuracy = evaluate_model(model, n=min(_TEST_VIEWS, n), backend=backend, seed=seed)
    say("4/6 How near are its failures? Searching cameras, then lights")
    shared: dict[str, Any] = {"model": model, "backend": backend, "seed": seed, "workspace": workspace}
    searches = [search_scenes(space, starts=starts, **shared) for space in ("camera", "light")]
    nearest = search_scenes("camera", starts=-(-starts // _NEAREST_SHARE), strategy="nearest", **shared)
    if searches[0].summary["attack_rate"]:
        plot_church_window(searches[0], extent=2, step=0.04, seed=seed, backend=backend)
    say("5/6 How likely is a failure?")
    risk = partial(estimate_risk, queries=min(_RISK_QUERIES, max(n, 100)), **shared)
    risks = risk(), risk(within=_NEARBY)
    say("6/6 Where does it fail?")
    errors = map_errors(n=min(_MAP_DRAWS, n), **shared)
    return Demo(accuracy, searches, write_report([nearest, *searches], workspace=workspace), nearest, *risks, errors)
