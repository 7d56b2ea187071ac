"""The whole job in minutes: render, train, evaluate, search, plot."""

from dataclasses import dataclass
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
from idadv.targets.page import write_report
from idadv.targets.scenes.run import search_scenes

_TEST_VIEWS = 880  # two of each seen built-in mesh


@dataclass(frozen=True)
class Demo:
    accuracy: dict[str, Any]
    searches: list[Run]
    report: Path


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
    say(f"1/5 Rendering {n:,} training images")
    images = render_set(n, preset="quick", meshes=meshes, backend=backend, seed=seed, workspace=workspace)
    say(f"2/5 Training a small {DEFAULT_ARCH}")
    model = train_model(DEFAULT_ARCH, data=images, seed=seed, workspace=workspace)
    say("3/5 Evaluating it on new views")
    accuracy = evaluate_model(model, n=min(_TEST_VIEWS, n), backend=backend, seed=seed)
    say("4/5 Searching cameras, then lights, for failures inside the training distribution")
    searches = [
        search_scenes(space, model, starts=starts, backend=backend, seed=seed, workspace=workspace)
        for space in ("camera", "light")
    ]
    if searches[0].summary["attack_rate"]:
        say("5/5 Plotting a church window")
        plot_church_window(searches[0], extent=2, step=0.04, seed=seed, backend=backend)
    return Demo(accuracy, searches, write_report(searches, workspace=workspace))
