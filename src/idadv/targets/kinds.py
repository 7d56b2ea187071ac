"""From a stored search back to its target."""

from importlib import import_module
from typing import cast

from idadv.config import Config
from idadv.errors import IdadvError
from idadv.pipeline.inputs import Moved
from idadv.pipeline.model_loader import restore_model
from idadv.pipeline.recorded_meshes import reopen
from idadv.renderer.backends import choose_backend, working_backend
from idadv.renderer.sampling import RENDERER_VERSION
from idadv.runs.progress import say
from idadv.scenes.pool import MeshRecord
from idadv.search.protocols import Target
from idadv.search.results import Run
from idadv.targets.scenes.target import SceneTarget

# From a run's `target` to the module here with its `restore_target`, which is imported only if it is needed.
_OTHER_TARGETS = {
    "uniform": "targets.uniform.run",
    "frames": "targets.frames.job",
    "views": "targets.views.job",
    "trojan.search": "trojans.region_search.run",
}


def restore_target(run: Run, moved: Moved) -> Target:
    """The model and its inputs must have the hashes that the run recorded."""
    kind = run.provenance["target"]
    if renderer_changed(run):
        say("The renderer has changed since this search. Its noise differs, so borderline scenes may differ too.")
    if kind in _OTHER_TARGETS:
        return cast(Target, import_module(f"idadv.{_OTHER_TARGETS[kind]}").restore_target(run, moved))
    if kind != "scenes":
        raise IdadvError(f"{run.path} searched a target of your own; call this from Python, and pass that `target`.")
    return restore_scenes(run, moved)


def renderer_changed(run: Run) -> bool:
    return run.provenance["identity"].get("renderer_version") not in (None, RENDERER_VERSION)


def restore_scenes(run: Run, moved: Moved) -> SceneTarget:
    provenance = run.provenance
    identity, config, facts = provenance["identity"], Config.model_validate(provenance["config"]), provenance["facts"]
    loader = restore_model(provenance["model"], moved)
    record = MeshRecord(**provenance["meshes"], hashes=facts.get("hashes", {}), refused=facts.get("refused", {}))
    if (pool := reopen(record, config, moved.meshes)) is None:
        raise IdadvError("Some of the meshes that were searched are missing; give --meshes a whole copy.")
    loader()
    chosen = choose_backend(moved.backend) if moved.backend else working_backend(identity["backend"])
    seed, vote = identity["plan"]["seed"], identity.get("vote", 1)
    return SceneTarget(identity["space"], config, pool, loader, chosen, seed, identity["split"], vote)
