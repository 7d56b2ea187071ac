"""Which MLPs each uniform-data experiment trains, and how each is searched."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from idadv.runs.workspace import Workspace
from idadv.search.results import Run
from idadv.targets.uniform.model import TRIES, Recipe, StoredMlp, trained_mlp, tuned_mlp
from idadv.targets.uniform.run import UniformSettings, search_mlp
from idadv.targets.uniform.target import Stream, sample


@dataclass(frozen=True)
class Trial:
    variant: str
    model: StoredMlp
    settings: UniformSettings


@dataclass
class Bench:
    """Trains and searches. Even with `force`, a model that several trials share is trained once."""

    place: Workspace
    ray: str | None
    force: bool
    tuning_starts: int
    _models: dict[Recipe, StoredMlp] = field(default_factory=dict)

    def model(self, recipe: Recipe) -> StoredMlp:
        if recipe not in self._models:
            self._models[recipe] = trained_mlp(recipe, self.place, self.force)
        return self._models[recipe]

    def search(self, model: StoredMlp, settings: UniformSettings) -> Run | None:
        """Only a model that passes the gate is attacked."""
        return search_mlp(model, settings, self.place, self.ray, self.force) if model.passed else None


def plain(bench: Bench, recipe: Recipe, repeat: int, settings: UniformSettings) -> Iterator[Trial]:
    yield Trial("as trained", bench.model(_redrawn(recipe, repeat)), settings)


def fine_tuning(bench: Bench, recipe: Recipe, repeat: int, settings: UniformSettings) -> Iterator[Trial]:
    """All are judged on the same fresh starts. Random points tell what failures teach from what more training does."""
    base, fresh = bench.model(_redrawn(recipe, repeat)), replace(settings, seed=settings.seed + 1)
    yield Trial("nothing", base, fresh)
    run = bench.search(base, replace(settings, starts=bench.tuning_starts))
    found = [
        (np.float32(line["failure"]), line["label"]) for line in (run.results() if run else ()) if line["confirmed"]
    ]
    if not found:
        return
    failures = np.stack([point for point, _ in found]), np.array([label for _, label in found], np.int64)
    for kind, extra, kept in (
        ("failures alone", failures, 0),
        ("training set and failures", failures, recipe.n),
        ("training set and random points", sample(recipe.dim, range(len(found)), recipe.seed, Stream.EXTRA), recipe.n),
    ):
        yield Trial(kind, tuned_mlp(base, kind, extra, kept, bench.place, bench.force), fresh)


def sources_of_chance(bench: Bench, recipe: Recipe, repeat: int, settings: UniformSettings) -> Iterator[Trial]:
    """Repeat 0 is the baseline, and each later one draws one thing again. New starts show the search's own noise."""
    base = bench.model(recipe)
    if not repeat:
        yield Trial("baseline", base, settings)
        return
    same_weights = replace(recipe, initialisation=len(base.record["rejected"]), tries=1)
    yield Trial("initialisation", bench.model(replace(recipe, initialisation=repeat * TRIES)), settings)
    yield Trial("data", bench.model(replace(same_weights, data=repeat)), settings)
    if recipe.n > recipe.batch_size:  # one batch has no order
        yield Trial("batch order", bench.model(replace(same_weights, order=repeat)), settings)
    yield Trial("starts", base, replace(settings, seed=settings.seed + repeat))


def _redrawn(recipe: Recipe, repeat: int) -> Recipe:
    return replace(recipe, data=repeat, order=repeat, initialisation=repeat * TRIES)


@dataclass(frozen=True)
class Experiment:
    """Its trials at one setting, and what it sweeps unless told."""

    trials: Callable[[Bench, Recipe, int, UniformSettings], Iterator[Trial]]
    n: tuple[int, ...] = (1000,)
    first_step: tuple[float | None, ...] = (None,)  # the strategy's own
    repeats: int = 1


EXPERIMENTS = {
    "size": Experiment(plain, n=(100, 1000, 10_000)),
    "step": Experiment(plain, first_step=(5e-5, 1e-3, 0.05, 1.0, 5.0)),
    "fine-tune": Experiment(fine_tuning),
    "initialisation": Experiment(sources_of_chance, repeats=5),
}
