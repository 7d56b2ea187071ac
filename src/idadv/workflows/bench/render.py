"""Our kernel against stock Mitsuba, at equal error and at equal samples."""

from dataclasses import asdict, replace
from itertools import islice
from typing import Any

import numpy as np

from idadv.config import Config, load_config
from idadv.errors import IdadvError
from idadv.renderer.backends import choose_backend, create_renderer
from idadv.renderer.sampling import QUALITIES, Sampling
from idadv.reports.speed import draw_error_against_time
from idadv.runs.execution import blocks, thread_count
from idadv.runs.progress import say
from idadv.runs.workspace import Workspace
from idadv.scenes.distribution import Distribution
from idadv.scenes.parameters import POSITION, SIZE, Scenes, light_axes
from idadv.scenes.pool import MeshPool
from idadv.stats import resampled_means
from idadv.workflows.bench.accuracy import CONVERGED_SAMPLES, Shot, Truth, seconds_of
from idadv.workflows.bench.baseline import Setup, find_baseline, interval_of, stock_variants
from idadv.workflows.inputs import PathLike, mesh_source, open_meshes, require_count, require_seed

VIEWS_A_MESH = 16  # a large set has 32
REPEATS = 4
PUBLISHED_SAMPLES = 512
EQUAL_SAMPLES = 32
_STOCK_TIMED_SCENES = 12


def bench_render(
    *,
    meshes: PathLike | None = None,
    n: int = 704,
    error_scenes: int = 33,
    repeats: int = REPEATS,
    preset: str | None = None,
    size: int | None = None,
    quality: str | None = None,
    backend: str | None = None,
    seed: int = 0,
    workspace: PathLike | None = None,
) -> dict[str, Any]:
    """Time `n` scenes and measure error on `error_scenes` of them, `repeats` times over, each time on other scenes.

    Stock Mitsuba is timed on a dozen of them. Speed-ups are at equal error, with every scene weighted equally.
    """
    require_count("--n", n)
    require_count("--error-scenes", error_scenes)
    require_count("--repeats", repeats)
    require_seed(seed)
    config = load_config(preset, flags={"render": {"size": size, "quality": quality}})
    size, chosen, backend = config.render.size, config.render.quality, kernel_backend(backend)
    groups = draw_groups(MeshPool(open_meshes(mesh_source(meshes), config)), config, n * repeats, seed)
    renderer, variants = create_renderer(backend, size), stock_variants(backend)

    def our_seconds(sampling: Sampling) -> np.ndarray:
        return np.array([seconds_of(renderer.render, *group, sampling) / len(group[1]) for group in groups])

    say(f"Timing our kernel on {n * repeats} scenes")
    cold = our_seconds(QUALITIES[chosen]).mean()
    shown = [name for name in QUALITIES if name != "best" or name == chosen]
    timings = {name: our_seconds(QUALITIES[name]) for name in shown}
    seconds = {name: float(each.mean()) for name, each in timings.items()}
    equal_seconds = our_seconds(Sampling(tolerance=-1, most=EQUAL_SAMPLES, stock_samples=EQUAL_SAMPLES)).mean()

    truth = Truth(spread_shots(groups, error_scenes * repeats), size, variants[-1])
    errors = {name: truth.of(renderer, QUALITIES[name]) for name in shown}
    published = truth.of_stock("independent", PUBLISHED_SAMPLES)
    baseline = find_baseline(truth, errors[chosen], variants)
    setup, timed = baseline.setup, truth.shots[:_STOCK_TIMED_SCENES]
    say(f"Timing stock Mitsuba on {len(timed)} of the scenes")
    stock_timings = setup.seconds(timed, size)
    stock_seconds = float(stock_timings.mean())
    stock_resampled, ours_resampled = (
        resampled_means(each, np.arange(len(each))) for each in (stock_timings, timings[chosen])
    )
    # An equal sample is one camera ray, and one shadow ray for each light.
    usual = Setup("independent", "scalar_rgb", EQUAL_SAMPLES, EQUAL_SAMPLES, reuse_scene=False, ray_per_light=True)
    singles = [(mesh, scenes[[view]]) for mesh, scenes in groups for view in range(len(scenes))]
    looped = singles[:: 3 * repeats]
    say(f"Timing the per-image loop on {len(looped)} of the scenes")
    usual_seconds = usual.seconds(looped, size).mean()
    tuned = (replace(usual, variant=each, reuse_scene=True, ray_per_light=False) for each in variants)
    tuned_seconds = min(each.seconds(timed, size).mean() for each in tuned)

    ours = {str(name): (seconds[name], errors[name].rmse_by_scene) for name in shown}
    stock = {
        str(count): (stock_seconds * count / setup.samples_needed, error.rmse_by_scene)
        for count, error in baseline.curve.items()
    }
    plot = Workspace.at(workspace).output(None, "benchmarks", "render", [str(meshes), n, size, chosen, seed], ".png")
    draw_error_against_time(ours, stock, f"{setup.variant}, {setup.sampler}", published.rmse_by_scene, plot)
    return {
        "speedup_equal_error": stock_seconds / seconds[chosen],
        "speedup_equal_error_interval": interval_of(baseline.resampled_costs() * stock_resampled / ours_resampled),
        "speedup_equal_pooled_error": baseline.cost_at_pooled_error() * stock_seconds / seconds[chosen],
        "speedup_equal_samples": usual_seconds / equal_seconds,
        "speedup_equal_samples_fastest_stock": tuned_seconds / equal_seconds,
        "equal_samples": EQUAL_SAMPLES,
        "images_per_second": 1 / seconds[chosen],
        **errors[chosen].summary(),
        "rmse_published": published.rmse,
        "rmse_published_by_scene": published.rmse_by_scene,
        "warm_up_seconds": max(cold - seconds[chosen], 0) * n * repeats,
        "baseline": asdict(setup) | {"images_per_second": 1 / stock_seconds, "scenes_timed": len(timed)},
        "qualities": {name: {"images_per_second": 1 / seconds[name], **errors[name].summary()} for name in shown},
        "scenes": n * repeats,
        "error_scenes": len(truth.shots),
        "share_unfit_for_error": float(np.mean([_light_may_touch(scene) for _, scene in singles])),
        "equal_samples_scenes_timed": len(looped),
        "converged_samples": CONVERGED_SAMPLES,
        "meshes": "built in" if meshes is None else str(meshes),
        "preset": config.preset,
        "size": size,
        "quality": chosen,
        "backend": backend,
        "threads": thread_count(),
        "plot": str(plot),
    }


def kernel_backend(asked: str | None) -> str:
    if (backend := choose_backend(asked)) == "reference":
        raise IdadvError("The reference backend is the baseline itself; `idadv doctor` says how to get llvm or cuda.")
    return backend


def draw_groups(pool: MeshPool, config: Config, n: int, seed: int) -> list[Shot]:
    """`n` scenes, a few of each mesh, the classes taking turns."""
    scenes = Distribution(config.camera, config.lights).sample(seed, "seen", 0, n)
    rows = list(blocks(range(n), VIEWS_A_MESH))
    meshes = pool.draw(seed, "seen", 0, len(rows)).tolist()
    return [(pool.load(mesh), scenes[np.array(some)]) for mesh, some in zip(meshes, rows, strict=True)]


def spread_shots(groups: list[Shot], count: int) -> list[Shot]:
    """Single scenes for measuring error, one of each mesh before a second of any."""
    views = ((mesh, scenes[[view]]) for view in range(VIEWS_A_MESH) for mesh, scenes in groups if view < len(scenes))
    if not (shots := list(islice((shot for shot in views if not _light_may_touch(shot[1])), count))):
        raise IdadvError("No scene is fit for measuring error; give a larger --n.")
    return shots


def _light_may_touch(scene: Scenes) -> bool:
    """Stock's light sampling does not converge where a light cuts the mesh, which would flatter us."""
    lights = scene.lights[scene.used]
    origin = -np.stack([(axis * lights[:, POSITION]).sum(axis=1) for axis in light_axes(lights)], axis=1)
    half_sides = np.pad(lights[:, SIZE] / 2, ((0, 0), (0, 1)))
    return bool((np.linalg.norm(np.maximum(np.abs(origin) - half_sides, 0), axis=1) < 0.5).any())
