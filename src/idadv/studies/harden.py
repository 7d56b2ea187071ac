"""Try repairs on a model, and judge each by a fresh search."""

from functools import partial

from idadv.errors import IdadvError
from idadv.models.checkpoint import Checkpoint
from idadv.pipeline.evaluate import evaluate_model
from idadv.pipeline.inputs import Moved, PathLike, require_count, require_seed
from idadv.pipeline.model_choice import latest_model
from idadv.pipeline.model_loader import find_checkpoint
from idadv.pipeline.subject import Setting
from idadv.pipeline.voting import check_vote
from idadv.reports.document import Section
from idadv.runs.progress import say
from idadv.runs.workspace import Workspace
from idadv.search.strategies import check_strategy
from idadv.studies.comparison import Comparison, Findings, by_split, results_of, write_comparison
from idadv.studies.paired import Contender
from idadv.studies.repairs import REPAIR_SHARE, REPAIRS, Repairer
from idadv.targets.kinds import restore_scenes
from idadv.targets.scenes.run import search_scenes
from idadv.targets.scenes.space import check_space

MIN_IMAGES = 8
MAX_IMAGES = 1_000_000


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
        if (model := latest_model(workspace, arch, Setting())) is None:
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
