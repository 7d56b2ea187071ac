"""Find where a vision model fails inside its own training distribution.

The names in `__all__` are the public API. Each is imported when first used, so `import idadv` is instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from idadv.data.images import Images as Images
    from idadv.data.rendered import RenderedSet as RenderedSet
    from idadv.errors import IdadvError as IdadvError
    from idadv.models.checkpoint import Checkpoint as Checkpoint
    from idadv.models.checkpoint import read_checkpoint as read_checkpoint
    from idadv.models.classifier import Classifier as Classifier
    from idadv.search.protocols import Answers as Answers
    from idadv.search.protocols import Problem as Problem
    from idadv.search.protocols import Space as Space
    from idadv.search.protocols import Target as Target
    from idadv.search.stored import Run as Run
    from idadv.targets.function import Box as Box
    from idadv.targets.function import FunctionTarget as FunctionTarget
    from idadv.targets.function import Support as Support
    from idadv.workflows.bench.render import bench_render as bench_render
    from idadv.workflows.bench.search import bench_search as bench_search
    from idadv.workflows.bench.train import bench_train as bench_train
    from idadv.workflows.bench.unforeseen import bench_unforeseen as bench_unforeseen
    from idadv.workflows.bench.view import bench_view as bench_view
    from idadv.workflows.church_window import ChurchWindow as ChurchWindow
    from idadv.workflows.church_window import plot_church_window as plot_church_window
    from idadv.workflows.comparison import Comparison as Comparison
    from idadv.workflows.demo import Demo as Demo
    from idadv.workflows.demo import run_demo as run_demo
    from idadv.workflows.doctor import check_setup as check_setup
    from idadv.workflows.evaluate import evaluate_model as evaluate_model
    from idadv.workflows.frames import search_frames as search_frames
    from idadv.workflows.harden import harden_model as harden_model
    from idadv.workflows.merge import merge_shards as merge_shards
    from idadv.workflows.meshes import check_meshes as check_meshes
    from idadv.workflows.render import render_set as render_set
    from idadv.workflows.replay import replay_run as replay_run
    from idadv.workflows.report import write_report as write_report
    from idadv.workflows.search import search_scenes as search_scenes
    from idadv.workflows.search_own import search_target as search_target
    from idadv.workflows.snafue import run_snafue as run_snafue
    from idadv.workflows.study import run_study as run_study
    from idadv.workflows.train import train_model as train_model
    from idadv.workflows.transfer import measure_transfer as measure_transfer
    from idadv.workflows.trojan.attribute import score_attribution as score_attribution
    from idadv.workflows.trojan.bench import bench_trojans as bench_trojans
    from idadv.workflows.trojan.blind import blind_trojans as blind_trojans
    from idadv.workflows.trojan.implant import implant_trojans as implant_trojans
    from idadv.workflows.trojan.judge import judge_syntheses as judge_syntheses
    from idadv.workflows.trojan.search import search_trojans as search_trojans
    from idadv.workflows.trojan.stored import Implanted as Implanted
    from idadv.workflows.trojan.survey import survey_syntheses as survey_syntheses
    from idadv.workflows.trojan.synthesize import synthesize_triggers as synthesize_triggers
    from idadv.workflows.unforeseen.batch import run_experiment_file as run_experiment_file
    from idadv.workflows.unforeseen.measure import measure_unforeseen as measure_unforeseen
    from idadv.workflows.uniform import search_uniform as search_uniform
    from idadv.workflows.uniform_sweep import UniformSweep as UniformSweep
    from idadv.workflows.uniform_sweep import sweep_uniform as sweep_uniform
    from idadv.workflows.views import search_views as search_views

_HOMES = {
    "Images": "data.images",
    "RenderedSet": "data.rendered",
    "IdadvError": "errors",
    "Checkpoint": "models.checkpoint",
    "read_checkpoint": "models.checkpoint",
    "Classifier": "models.classifier",
    "Answers": "search.protocols",
    "Problem": "search.protocols",
    "Space": "search.protocols",
    "Target": "search.protocols",
    "Run": "search.stored",
    "Box": "targets.function",
    "FunctionTarget": "targets.function",
    "Support": "targets.function",
    "bench_render": "workflows.bench.render",
    "bench_search": "workflows.bench.search",
    "bench_train": "workflows.bench.train",
    "bench_unforeseen": "workflows.bench.unforeseen",
    "bench_view": "workflows.bench.view",
    "ChurchWindow": "workflows.church_window",
    "plot_church_window": "workflows.church_window",
    "Comparison": "workflows.comparison",
    "Demo": "workflows.demo",
    "run_demo": "workflows.demo",
    "check_setup": "workflows.doctor",
    "evaluate_model": "workflows.evaluate",
    "search_frames": "workflows.frames",
    "harden_model": "workflows.harden",
    "merge_shards": "workflows.merge",
    "check_meshes": "workflows.meshes",
    "render_set": "workflows.render",
    "replay_run": "workflows.replay",
    "write_report": "workflows.report",
    "search_scenes": "workflows.search",
    "search_target": "workflows.search_own",
    "run_snafue": "workflows.snafue",
    "run_study": "workflows.study",
    "train_model": "workflows.train",
    "measure_transfer": "workflows.transfer",
    "score_attribution": "workflows.trojan.attribute",
    "bench_trojans": "workflows.trojan.bench",
    "blind_trojans": "workflows.trojan.blind",
    "implant_trojans": "workflows.trojan.implant",
    "judge_syntheses": "workflows.trojan.judge",
    "search_trojans": "workflows.trojan.search",
    "Implanted": "workflows.trojan.stored",
    "survey_syntheses": "workflows.trojan.survey",
    "synthesize_triggers": "workflows.trojan.synthesize",
    "run_experiment_file": "workflows.unforeseen.batch",
    "measure_unforeseen": "workflows.unforeseen.measure",
    "search_uniform": "workflows.uniform",
    "UniformSweep": "workflows.uniform_sweep",
    "sweep_uniform": "workflows.uniform_sweep",
    "search_views": "workflows.views",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'idadv' has no attribute {name!r}")
    return getattr(import_module(f"idadv.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(_HOMES)
