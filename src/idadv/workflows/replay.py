"""Check a stored search by rendering and classifying it again."""

from itertools import islice
from typing import Any

from idadv.config import Config
from idadv.errors import IdadvError
from idadv.models.checkpoint import Checkpoint
from idadv.renderer.backends import choose_backend, working_backend
from idadv.renderer.sampling import RENDERER_VERSION
from idadv.runs.progress import progress, say
from idadv.scenes.pool import MeshRecord
from idadv.search.judge import judge
from idadv.search.protocols import Target
from idadv.search.stored import Line, Run
from idadv.targets.scenes import SceneTarget
from idadv.workflows.inputs import PathLike, open_run
from idadv.workflows.subject import ModelLoader, find_checkpoint, reopen

_LINES_AT_ONCE = 64


def replay_run(
    run: Run | PathLike | None = None,
    *,
    model: Checkpoint | PathLike | None = None,
    arch: str | None = None,
    meshes: PathLike | None = None,
    class_map: PathLike | None = None,
    backend: str | None = None,
    target: Target | None = None,
    workspace: PathLike | None = None,
) -> dict[str, Any]:
    """Judge every stored start and failure again, the control's too, confirmation included.

    Gives `checked` and `reproduced`, which count starts, and `mismatches`. `model`, `meshes` and `class_map` say
    where those lie now, if they have moved; a run of your own target needs that `target`.
    """
    stored = open_run(run, workspace)
    target = target or restore_target(stored, model, arch, meshes, class_map, backend)
    lines, mismatches, checked = stored.results(), [], 0
    with progress("Replaying", stored.provenance["lines"]) as advance:
        while some := list(islice(lines, _LINES_AT_ONCE)):
            mismatches += _mismatches(target, some)
            checked += len(some)
            advance(len(some))
    reproduced = checked - len({mismatch["index"] for mismatch in mismatches})
    return {"checked": checked, "reproduced": reproduced, "mismatches": mismatches, "intact": stored.intact}


def restore_target(
    run: Run,
    model: Checkpoint | PathLike | None,
    arch: str | None,
    meshes: PathLike | None,
    class_map: PathLike | None,
    backend: str | None,
) -> SceneTarget:
    """The model and meshes must have the hashes that the run recorded."""
    from idadv.models.user_code import names_user_code

    provenance = run.provenance
    if provenance["target"] != "scenes":
        raise IdadvError(f"{run.path} searched a target of your own; call this from Python, and pass that `target`.")
    identity, config, facts = provenance["identity"], Config.model_validate(provenance["config"]), provenance["facts"]
    was = provenance["model"]
    if model is None and not was["is_checkpoint"] and names_user_code(was["name"]):
        raise IdadvError(f"idadv runs no code that a run names; if you trust {was['name']}, pass it as --model again.")
    checkpoint = find_checkpoint(model or was["name"])
    if model is None and was["is_checkpoint"] and not checkpoint:
        raise IdadvError(f"The model was in {was['name']}, which is gone; give --model its folder.")
    loader = ModelLoader(
        name=str(checkpoint.folder if checkpoint else model or was["name"]),
        is_checkpoint=bool(checkpoint),
        arch=arch,
        class_map=str(class_map) if class_map else was["class_map"],
        classes=tuple(provenance["classes"]),
        size=config.render.size,
        digest=was["digest"],
    )
    record = MeshRecord(**provenance["meshes"], hashes=facts.get("hashes", {}), refused=facts.get("refused", {}))
    if (pool := reopen(record, config, meshes)) is None:
        raise IdadvError("Some of the meshes that were searched are missing; give --meshes a whole copy.")
    loader()
    if identity["renderer_version"] != RENDERER_VERSION:
        say("The search was made with another version of the renderer, so borderline scenes may differ.")
    chosen = choose_backend(backend) if backend else working_backend(identity["backend"])
    return SceneTarget(identity["space"], config, pool, loader, chosen, identity["plan"]["seed"], identity["split"])


def _mismatches(target: Target, lines: list[Line]) -> list[dict[str, Any]]:
    claims = []  # the line, what it claims, the point, the class predicted there, and whether that was confirmed
    for line in lines:
        claims.append((line, "start", line["start"], None, line["start_confirmed"]))
        for what, outcome in (("failure", line), ("control's failure", line["random"])):
            if outcome["failure"] is not None:
                claims.append((line, what, outcome["failure"], outcome["predicted"], outcome["confirmed"]))
    mismatches = []
    for confirming in (False, True):
        asked = [claim for claim in claims if claim[4] or not confirming]
        restored = [target.restore(line, record) for line, _, record, _, _ in asked]
        heard = judge(target, [(problem, point[None]) for problem, point in restored], confirming=confirming)
        for (line, what, _, predicted, _), (problem, _), verdicts in zip(asked, restored, heard, strict=True):
            holds = verdicts.right[0] if what == "start" else verdicts.failed[0]
            same_class = what == "start" or confirming or verdicts.predicted[0] == predicted
            if not (holds and same_class and problem.label == line["label"]):
                seen = f"predicted {verdicts.predicted[0]}" if verdicts.inside[0] else "outside the support"
                mismatches.append({"index": line["index"], "what": what + " (confirming)" * confirming, "now": seen})
    return mismatches
