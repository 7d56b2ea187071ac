"""Train several repairs of one model side by side, so that each fresh scene is rendered once for all of them."""

import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path

from idadv.models.checkpoint import RECORD_FILE, WEIGHTS_FILE, Checkpoint, read_checkpoint, training_version
from idadv.runs.files import value_digest
from idadv.runs.jobs import Identity, claim
from idadv.runs.progress import say
from idadv.runs.workspace import Workspace
from idadv.studies.repairs.lessons import Repair
from idadv.studies.repairs.recipe import Recipe
from idadv.studies.repairs.renders import Shots, rendered
from idadv.targets.draws.scenes import SceneSubject

REPAIRS_VERSION = 2  # raise it with any change to the weights that a repair ends with
FOLDER = "models/repaired"  # a level deeper than other models, so that none is taken for the latest
_INPUTS = ("model", "architecture's code", "backend", "renderer_version")


@dataclass(frozen=True)
class Repairer:
    base: Checkpoint
    arch: str | None
    subject: SceneSubject
    recipe: Recipe
    workspace: Workspace

    def repair(self, repairs: Sequence[Repair], seed: int) -> list[Checkpoint]:
        """A repair's weights do not depend on which others are made with it, or on where the work was stopped."""
        from idadv.studies.repairs.pupil import Pupil

        paths, unfinished = [], []
        with ExitStack() as claims:
            for repair in repairs:
                identity = self._identity(repair, seed)
                paths.append(self.workspace.output(None, FOLDER, f"{self.base.architecture}-{repair.name}", identity))
                claimed = claim(paths[-1], identity, _identity_of, force=False, contents=(RECORD_FILE, WEIGHTS_FILE))
                if not (job := claims.enter_context(claimed)).finished:
                    unfinished.append((Pupil(repair, self.base, self.arch, self.recipe, seed, job.scratch), job))
            for number in range(self.recipe.rounds):
                if due := [pupil for pupil, _ in unfinished if pupil.done == number]:
                    stage = f"Seed {seed}, round {number + 1} of {self.recipe.rounds}"
                    folder = unfinished[0][1].scratch / f"renders-{number + 1}"
                    fresh = rendered(self.subject.scenes, self.fresh(seed, number), folder, f"{stage}: rendering")
                    for pupil in due:
                        say(f"{stage}: {pupil.repair.title}")
                        pupil.learn(fresh)
                    shutil.rmtree(folder)
            for pupil, job in unfinished:
                pupil.write(job.result, self._identity(pupil.repair, seed))
                job.publish()
        return [read_checkpoint(path) for path in paths]

    def fresh(self, seed: int, number: int) -> Shots:
        """Scenes of the seen meshes, which take even turns.

        Their seed is a hash with the model's weights. So they are not the scenes that any model is judged on, nor those
        that an earlier repair of this one has used.
        """
        target, count = self.subject.scenes, self.recipe.renders
        own_seed, first = int(value_digest([self.base.digest, seed])[:15], 16), number * count
        meshes = target.pool.draw(own_seed, "seen", first, first + count)
        return meshes, target.distribution.sample(own_seed, "seen", first, first + count)

    def _identity(self, repair: Repair, seed: int) -> Identity:
        inputs = {name: self.subject.inputs[name] for name in _INPUTS}
        versions = {"repairs_version": REPAIRS_VERSION} | training_version()
        return {"repair": repair.name, "seed": seed} | asdict(self.recipe) | inputs | repair.identity | versions


def _identity_of(folder: Path) -> Identity:
    return dict(read_checkpoint(folder).provenance.get("repair", {}))
