"""From a stored search back to its target."""

from importlib import import_module
from typing import Any, cast

from idadv.config import Config
from idadv.errors import IdadvError
from idadv.renderer.backends import choose_backend, working_backend
from idadv.renderer.sampling import RENDERER_VERSION
from idadv.runs.progress import say
from idadv.scenes.pool import MeshRecord
from idadv.search.protocols import Target
from idadv.search.stored import Run
from idadv.targets.scenes import SceneTarget
from idadv.workflows.inputs import Moved
from idadv.workflows.subject import ModelLoader, find_checkpoint, reopen

_OTHER_TARGETS = ("uniform", "frames", "views", "trojan.search")  # each a module here, with `restore_target`


def restore_target(run: Run, moved: Moved) -> Target:
    """The model and its inputs must have the hashes that the run recorded."""
    kind = run.provenance["target"]
    if kind in _OTHER_TARGETS:
        return cast(Target, import_module(f"idadv.workflows.{kind}").restore_target(run, moved))
    if kind != "scenes":
        raise IdadvError(f"{run.path} searched a target of your own; call this from Python, and pass that `target`.")
    return restore_scenes(run, moved)


def restore_model(was: dict[str, Any], moved: Moved) -> ModelLoader:
    """`was` is a `ModelLoader.record()`."""
    from idadv.models.user_code import names_user_code

    if moved.model is None and not was["is_checkpoint"] and names_user_code(was["name"]):
        raise IdadvError(f"idadv runs no code that a run names; if you trust {was['name']}, pass it as --model again.")
    checkpoint = find_checkpoint(moved.model or was["name"])
    if moved.model is None and was["is_checkpoint"] and not checkpoint:
        raise IdadvError(f"The model was in {was['name']}, which is gone; give --model its folder.")
    return ModelLoader(
        name=str(checkpoint.folder if checkpoint else moved.model or was["name"]),
        is_checkpoint=bool(checkpoint),
        arch=moved.arch,
        class_map=str(moved.class_map) if moved.class_map else was["class_map"],
        classes=tuple(was["classes"]),
        size=was["size"],
        digest=was["digest"],
    )


def restore_scenes(run: Run, moved: Moved) -> SceneTarget:
    provenance = run.provenance
    identity, config, facts = provenance["identity"], Config.model_validate(provenance["config"]), provenance["facts"]
    loader = restore_model(provenance["model"], moved)
    record = MeshRecord(**provenance["meshes"], hashes=facts.get("hashes", {}), refused=facts.get("refused", {}))
    if (pool := reopen(record, config, moved.meshes)) is None:
        raise IdadvError("Some of the meshes that were searched are missing; give --meshes a whole copy.")
    loader()
    if identity["renderer_version"] != RENDERER_VERSION:
        say("The search was made with another version of the renderer, so borderline scenes may differ.")
    chosen = choose_backend(moved.backend) if moved.backend else working_backend(identity["backend"])
    seed, vote = identity["plan"]["seed"], identity.get("vote", 1)
    return SceneTarget(identity["space"], config, pool, loader, chosen, seed, identity["split"], vote)
