"""Try repairs on a model, such as fine-tuning it on its own failures, and judge each by a fresh search."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from idadv.data.images import ArrayImages
from idadv.errors import IdadvError
from idadv.models.checkpoint import (
    RECORD_FILE,
    STATE_FILE,
    WEIGHTS_FILE,
    Checkpoint,
    read_checkpoint,
    training_version,
    write_record,
)
from idadv.pipeline.evaluate import evaluate_model
from idadv.pipeline.inputs import Moved, PathLike, require_count, require_seed
from idadv.pipeline.model_choice import latest_model
from idadv.pipeline.model_loader import find_checkpoint
from idadv.pipeline.model_on_scenes import SceneOptions
from idadv.pipeline.voting import check_vote, scenes_at_once
from idadv.reports.document import Section
from idadv.runs.execution import blocks
from idadv.runs.files import atomic, file_digest, value_digest
from idadv.runs.jobs import claim
from idadv.runs.progress import progress, say
from idadv.runs.workspace import Workspace
from idadv.scenes.parameters import Scenes
from idadv.search.judge import lead
from idadv.search.results import Run
from idadv.search.strategies import check_strategy
from idadv.studies.comparison import Comparison, Findings, by_split, results_of, write_comparison
from idadv.studies.paired import Contender
from idadv.targets.scenes.run import restore_scenes, search_scenes
from idadv.targets.scenes.space import check_space
from idadv.targets.scenes.target import SceneTarget

REPAIR_SHARE = 0.25  # of the extra images; the rest are ordinary, so that the model forgets nothing
CANDIDATES_A_BOUNDARY_SCENE = 8
RATE_SHARE = 0.2  # of the model's own learning rate


Shots = tuple[np.ndarray, Scenes]  # meshes, and their cameras and lights

MIN_IMAGES = 8
MAX_IMAGES = 1_000_000


@dataclass(frozen=True)
class Repairer:
    """Every repair takes the same steps on `n` images, and differs from `plain` only in its first quarter of them."""

    base: Checkpoint
    arch: str | None
    attacked: Run
    target: SceneTarget
    n: int
    epochs: int
    seed: int

    def repair(self, name: str, workspace: Workspace) -> Checkpoint:
        identity = {"repair": name, "model": self.base.digest, "n": self.n, "epochs": self.epochs, "seed": self.seed}
        identity |= {"search": self.attacked.provenance["results_sha256"]} if name == "failures" else {}
        identity |= training_version()
        # A level deeper than other models, so that none is taken for the latest.
        path = workspace.output(None, "models/repaired", f"{self.base.architecture}-{name}", identity)
        with claim(
            path,
            identity,
            lambda old: read_checkpoint(old).provenance.get("repair", {}),
            force=False,
            contents=(RECORD_FILE, WEIGHTS_FILE),
        ) as job:
            if not job.finished:
                images = self._images(REPAIRS[name].shots(self), job.scratch / "images.npy")
                self._fine_tune(images, identity, job.scratch / STATE_FILE, job.result)
                job.publish()
        return read_checkpoint(path)

    @property
    def special(self) -> int:
        return int(REPAIR_SHARE * self.n)

    def fresh(self, start: int, stop: int) -> Shots:
        """From the training distribution, with another seed than the training set's."""
        seed = self.base.provenance["set"]["seed"] + 1 + self.seed
        target = self.target
        return target.pool.draw(seed, "train", start, stop), target.distribution.sample(seed, "train", start, stop)

    @cached_property
    def failures(self) -> Shots:
        """Those of the search and of its control."""
        found = [
            (line, each) for line in self.attacked.results() for each in (line, line["random"]) if each["confirmed"]
        ]
        if not found:
            raise IdadvError("The search confirmed no failure to train on; raise --train-starts.")
        meshes = np.array([self.target.pool.numbers[line["mesh"]] for line, _ in found[: self.special]])
        return meshes, Scenes.from_records([each["failure"] for _, each in found[: self.special]])

    def near_boundary(self) -> Shots:
        """The fresh scenes whose true class is nearest to level with the best other, on either side."""
        target = self.target
        meshes, scenes = self.fresh(self.n, self.n + CANDIDATES_A_BOUNDARY_SCENE * self.special)
        gaps = np.empty(len(meshes))
        with progress("Looking for the boundary", len(meshes)) as advance:
            for rows in self._by_mesh(meshes):
                logits, lit = target.vote.classify(target.classifier, target.studio, meshes[rows], scenes[rows])
                gaps[rows] = np.where(
                    lit > 0, np.abs(lead(logits, target.pool.collection.labels[meshes[rows]])), np.inf
                )
                advance(len(rows))
        nearest = np.argsort(gaps, kind="stable")[: self.special]
        return meshes[nearest], scenes[nearest]

    def _by_mesh(self, meshes: np.ndarray) -> list[np.ndarray]:
        order = np.argsort(meshes, kind="stable")
        return [order[some] for some in blocks(range(len(order)), scenes_at_once(self.target.studio))]

    def _images(self, special: Shots, path: Path) -> ArrayImages:
        """Too few special scenes are repeated to fill their share."""
        ordinary, count = self.fresh(self.special, self.n), len(special[0])
        meshes, scenes = np.concatenate([special[0], ordinary[0]]), Scenes.join([special[1], ordinary[1]])
        if not path.exists():
            side = self.target.config.render.size
            with atomic(path) as temporary, progress("Rendering extra images", len(meshes)) as advance:
                pixels = np.lib.format.open_memmap(temporary, "w+", np.uint8, (len(meshes), side, side, 3))
                for rows, frames in self.target.studio.groups(meshes, scenes):
                    pixels[rows] = frames.numpy()
                    advance(len(rows))
                pixels.flush()
        rows = np.concatenate([np.arange(self.special) % count, np.arange(count, len(meshes))])
        return ArrayImages(path, rows, self.target.pool.collection.labels[meshes[rows]], self.base.classes)

    def _fine_tune(self, images: ArrayImages, identity: dict[str, object], state: Path, folder: Path) -> None:
        from idadv.models.device import default_device, numerics
        from idadv.models.fine_tuning import fine_tune
        from idadv.models.weights import write_tensors

        base, train = self.base, self.base.config.train
        rates = {key: RATE_SHARE * getattr(train, key) for key in ("learning_rate", "transformer_learning_rate")}
        settings = train.model_copy(update=rates | {"epochs": self.epochs})
        classifier = base.load(default_device(), self.arch)
        history = fine_tune(classifier, images, settings, base.config.augment, self.seed, state)
        write_tensors(weights := folder / WEIGHTS_FILE, classifier.network.state_dict())
        changes = {
            "folder": folder,
            "history": [*base.history, *(each | {"epoch": len(base.history) + each["epoch"]} for each in history)],
            "provenance": base.provenance | {"repair": identity},
            "numerics": numerics(classifier.device) | {"processes": 1},
            "inputs": base.inputs | {"repair": value_digest(identity)},
            "weights_bytes": weights.stat().st_size,
            "weights_sha256": file_digest(weights),
        }
        write_record(base.model_copy(update=changes))


@dataclass(frozen=True)
class Repair:
    title: str
    shots: Callable[[Repairer], Shots]


REPAIRS = {
    "plain": Repair("plain extra training", lambda repairer: repairer.fresh(0, repairer.special)),
    "failures": Repair("trained on failures", lambda repairer: repairer.failures),
    "boundary": Repair("trained near the boundary", Repairer.near_boundary),
}


def harden_model(
    model: Checkpoint | PathLike | None = None,
    *,
    arch: str | None = None,
    space: str = "camera",
    strategy: str = "cma",
    starts: int | None = None,
    train_starts: int = 300,
    n: int = 8000,
    epochs: int = 2,
    vote: int = 3,
    test_images: int = 2000,
    meshes: PathLike | None = None,
    backend: str | None = None,
    seed: int = 0,
    ray: str | None = None,
    out: PathLike | None = None,
    workspace: PathLike | None = None,
    force: bool = False,
) -> Comparison:
    """Fine-tune on found failures, on scenes near the boundary, and on ordinary scenes alone; and vote over views.

    The failures come from `train_starts` starts, and each model is judged on `starts` others. A `vote` of 1 leaves
    voting out. Finished steps are reused; `force` replaces only the comparison.
    """
    check_space(space)
    check_strategy(strategy)
    check_vote(vote)
    require_seed(seed)
    counts = {"--starts": starts, "--train-starts": train_starts, "--epochs": epochs, "--test-images": test_images}
    for flag, count in counts.items():
        require_count(flag, count)
    if not MIN_IMAGES <= n <= MAX_IMAGES:
        raise IdadvError(f"--n is {n}; give a number of extra images from {MIN_IMAGES} to {MAX_IMAGES:,}.")
    place = Workspace.at(workspace)
    base = _checkpoint(model, arch, place)
    search = partial(search_scenes, space, arch=arch, strategy=strategy, meshes=meshes, backend=backend, ray=ray)

    say("1/3 Finding failures to train on")
    attacked = search(base, starts=train_starts, seed=seed + 1, workspace=workspace)
    if attacked.summary["caveat"]:
        raise IdadvError(f"A repair needs the model's own scenes, and {attacked.summary['caveat']}; drop --meshes.")
    target = restore_scenes(attacked, Moved(base, arch, meshes, backend=backend))
    repairer = Repairer(base, arch, attacked, target, n, epochs, seed)
    say("2/3 Fine-tuning")
    models = {repair.title: (repairer.repair(name, place), 1) for name, repair in REPAIRS.items()}
    models |= {"unrepaired": (base, 1)} | ({f"vote of {vote}": (base, vote)} if vote > 1 else {})
    say("3/3 Searching each model from fresh starts")
    contenders = [
        Contender(title, [search(each, starts=starts, vote=views, seed=seed, workspace=workspace)])
        for title, (each, views) in models.items()
    ]

    def find() -> Findings:
        findings = Findings([_method(repairer, train_starts)])
        evaluate = partial(evaluate_model, arch=arch, n=test_images, meshes=meshes, backend=backend, seed=seed)
        scores = {title: evaluate(each, vote=views) for title, (each, views) in models.items()}
        findings.add_accuracy(
            [{"model": title, "path": str(models[title][0].folder)} | by_split(each) for title, each in scores.items()]
        )
        findings.add_rates(contenders)
        return findings

    identity = {"searches": results_of(contenders), "test images": test_images}
    path = place.output(out, "comparisons", f"{base.architecture}-repairs", identity)
    return write_comparison(path, f"Repairs of {base.architecture}", identity, find, force)


def _checkpoint(model: Checkpoint | PathLike | None, arch: str | None, workspace: Workspace) -> Checkpoint:
    if model is None:
        if (model := latest_model(workspace, arch, SceneOptions())) is None:
            raise IdadvError(f"There is no {arch or 'trained'} model in {workspace.root}; run `idadv train` first.")
        say(f"Using the latest model, {model}")
    if checkpoint := find_checkpoint(model):
        return checkpoint
    raise IdadvError(f"{model} is not a checkpoint, and a repair needs its training recipe; run `idadv train` first.")


def _method(repairer: Repairer, train_starts: int) -> Section:
    text = (
        f"Each repair fine-tunes for {repairer.epochs} epochs on {repairer.n:,} new images, of which "
        f"{REPAIR_SHARE:.0%} are its own: {len(repairer.failures[0]):,} confirmed failures from {train_starts:,} "
        f"starts, repeated as needed; or the {repairer.special:,} scenes nearest to the boundary; or, as the control, "
        "more ordinary scenes. "
        "A vote averages the unrepaired model's probabilities over nearby views. Every model is then searched "
        "afresh, the vote as a whole, from starts that no repair has seen."
    )
    return Section("", [text])
