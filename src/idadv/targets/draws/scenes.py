"""A model on rendered scenes, opened as a search opens it, and asked about whole batches."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np

from idadv.config.schema import SCENE_SECTIONS
from idadv.pipeline.chance import accuracy_warnings
from idadv.pipeline.inputs import require_choice, require_seed
from idadv.pipeline.model_choice import latest_or_new_model, named_or_chosen
from idadv.pipeline.model_loader import ModelOptions
from idadv.pipeline.model_on_scenes import ModelOnScenes, SceneOptions, open_on_scenes
from idadv.pipeline.voting import check_vote, scenes_at_once
from idadv.renderer.backends import choose_backend, working_backend
from idadv.renderer.sampling import RENDERER_VERSION
from idadv.renderer.studio import Studio
from idadv.runs.files import value_digest
from idadv.runs.options import RunOptions
from idadv.runs.progress import say
from idadv.scenes.collection import MeshFile
from idadv.scenes.parameters import Scenes
from idadv.search.protocols import Answers
from idadv.targets.draws.subject import BLOCK, Subject
from idadv.targets.draws.table import Draws, judge_answers
from idadv.targets.job import Facts, numerics_facts
from idadv.targets.scenes.target import SceneTarget

_ON_A_CLUSTERS_CARD = 16 * BLOCK
_DRAWS_TO_DIAGNOSE = 100


@dataclass(frozen=True)
class SceneSubject(Subject):
    @property
    def scenes(self) -> SceneTarget:
        return cast(SceneTarget, self.target)

    def drawn(self, draws: range) -> tuple[np.ndarray, Scenes]:
        """The meshes, by their numbers in the pool, and the scenes of the target's problems."""
        target = self.scenes
        where = (target.seed, target.stream, draws.start, draws.stop)
        return target.pool.draw(*where), target.distribution.sample(*where)

    def classify(self, draws: range) -> Draws:
        return self.judged_scenes(np.arange(draws.start, draws.stop), *self.drawn(draws))

    def judged_scenes(
        self, numbers: np.ndarray, meshes: np.ndarray, scenes: Scenes, studio: Studio | None = None
    ) -> Draws:
        """Any scenes, under those draw numbers. One outside the support is neither right nor a failure."""
        target, collection = self.scenes, self.scenes.pool.collection
        logits, lit = target.vote.classify(target.classifier, studio or target.studio, meshes, scenes)
        labels = np.asarray(collection.labels)[meshes]
        found = judge_answers(labels, Answers(logits, lit >= 1), target.distribution.contains(scenes))
        return Draws.of(numbers, labels, [collection.ids[mesh] for mesh in meshes.tolist()], found)

    def pictures(self, meshes: np.ndarray, scenes: Scenes) -> np.ndarray:
        """(N, H, W, 3) uint8, as the model saw them."""
        self.scenes.backend = working_backend(self.scenes.backend)  # a cluster's login node may have no card
        return self.scenes.studio.render(meshes, scenes).numpy()

    def at_once(self, ray: bool) -> int:
        if ray:  # this process may have no card, and each worker needs work
            return _ON_A_CLUSTERS_CARD if self.scenes.backend == "cuda" else BLOCK
        return scenes_at_once(self.scenes.studio) // self.scenes.vote.views

    def diagnose(self) -> list[str]:
        """Only of a model from elsewhere, as a checkpoint is fed and read as it was trained."""
        if self.labels.get("assumed") is None:
            return []
        draws = self.classify(range(_DRAWS_TO_DIAGNOSE))
        return accuracy_warnings(draws["predicted"], draws["label"], len(self.scenes.classes))

    def facts(self, draws: Draws) -> Facts:
        from idadv.models.device import numerics

        pool = self.scenes.pool
        return {
            "hashes": {name: pool.digests[name] for name in draws.groups},
            "refused": dict(pool.refused),
            **numerics_facts(numerics(self.scenes.classifier.device)),
        }

    def verify(self, facts: Facts) -> None:
        self.scenes.pool.verify(facts.get("hashes", {}), facts.get("refused"))


@contextmanager
def open_scenes(
    given: ModelOptions,
    setting: SceneOptions,
    where: RunOptions,
    command: tuple[object, ...],
    *,
    space: str = "both",
    split: str = "seen",
    vote: int = 1,
    backend: str | None = None,
    seed: int = 0,
) -> Iterator[SceneSubject]:
    """With no model given, the latest is taken or one is trained, and stays chosen until the work inside has finished.

    `command` is the command's name and its own settings. `space` is only that of the target's problems.
    """
    check_vote(vote)
    require_seed(seed)
    split = "seen" if require_choice("--split", split, ("train", "seen", "unseen")) == "train" else split
    setting.over(None)  # a mistake in it should not wait for a model to be trained
    renderer = choose_backend(backend, elsewhere=where.elsewhere)
    choose = partial(latest_or_new_model, where.workspace, given.arch, setting, backend)
    typed = (*command, given.arch, split, vote, setting, seed, where.out)
    with named_or_chosen(given, where, typed, choose) as chosen:
        # A preset that has chosen the model has done its work: the model's own scenes are drawn.
        opened = open_on_scenes(chosen, replace(setting, preset=None) if given.model is None else setting)
        if opened.caveat:
            say(f"This result is not in-distribution: {opened.caveat}.")
        yield scene_subject(opened, renderer, space=space, split=split, vote=vote, seed=seed)


def scene_subject(
    opened: ModelOnScenes, backend: str, *, space: str = "both", split: str = "seen", vote: int = 1, seed: int = 0
) -> SceneSubject:
    config, pool, model = opened.config, opened.pool, opened.model.record()
    target = SceneTarget(space, config, pool, opened.model, backend, seed, split, vote)
    meshes = pool.record().model_dump(mode="json", include={"source", "ids", "seen"})
    sizes = [origin.size for origin in pool.collection.origins if isinstance(origin, MeshFile)]
    inputs = config.model_dump(mode="json", include={*SCENE_SECTIONS}) | {
        "seed": seed,
        "split": split,
        "vote": vote,
        "backend": backend,
        "renderer_version": RENDERER_VERSION,
        "model": model["digest"],
        "in distribution": opened.caveat is None,
        "mesh collection": value_digest([meshes["ids"], meshes["seen"], meshes["source"]["up"], sizes]),
        "architecture's code": opened.model.code_digest,
    }
    provenance = {
        "target": "scenes",
        "classes": list(target.classes),
        "config": config.model_dump(mode="json"),
        "model": model,
        "meshes": meshes,
    }
    labels = opened.labels | dict(opened.model.notes) | {"split": split}
    if vote > 1:
        labels["model"] = f"{opened.title}, vote of {vote}"
    return SceneSubject(target, opened.title, inputs, provenance, labels)
