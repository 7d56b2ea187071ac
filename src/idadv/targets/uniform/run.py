"""Search an MLP that was trained on two uniform cubes for failures inside them."""

from dataclasses import dataclass
from pathlib import Path

from idadv.errors import IdadvError
from idadv.pipeline.inputs import Moved, PathLike, require_count, require_seed
from idadv.runs.shards import Shard
from idadv.runs.workspace import Workspace
from idadv.search.engine import Plan
from idadv.search.results import Run
from idadv.search.shrinking import NEAREST
from idadv.search.strategies import check_strategy
from idadv.targets.job import Search, run_search
from idadv.targets.uniform.model import GATE, Recipe, StoredMlp, trained_mlp
from idadv.targets.uniform.report import step_taken
from idadv.targets.uniform.target import CLASSES, WIDTH, UniformTarget

OFFSPRING = 20
MAX_FULL_COVARIANCE_DIM = 100
DIMS = range(5, 2001)  # the narrowest layers are a fifth as wide
FIRST_STEP = 1.0
FIRST_STEPS = (1e-5, WIDTH)  # float32 cannot tell a smaller step from none
_BLOCK = 10


def search_uniform(
    *,
    dim: int = 20,
    n: int = 1000,
    starts: int = 100,
    first_step: float | None = None,
    generations: int = 1500,
    strategy: str | None = None,
    batch_size: int = 64_000,
    seed: int = 0,
    shard: str | None = None,
    ray: str | None = None,
    out: PathLike | None = None,
    workspace: PathLike | None = None,
    force: bool = False,
) -> Run:
    """Train the published MLP on `n` points of U(-10, 10)^dim and U(20, 40)^dim, and search both cubes for failures.

    Initialisations are tried in turn until one is over 0.99 accurate. `first_step` is the deviation of the first
    step, in the data's units: 1 by default, and `nearest` has its own. `strategy` is by default `cma`, or
    `cma-diagonal` above 100 dimensions. The same call resumes stopped work, or returns the finished run.
    """
    recipe = checked_recipe(dim, n, batch_size, seed)
    settings = UniformSettings(starts, first_step, generations, strategy, seed)
    part, place = Shard.parse(shard), Workspace.at(workspace)
    model = trained_mlp(recipe, place, force)
    if not model.passed:
        best = max([model.record["accuracy"], *model.record["rejected"]])
        raise IdadvError(
            f"None of {recipe.tries} initialisations is over {GATE} accurate, and the best has {best:.3f}; "
            "give a larger --n or --dim, a smaller --batch-size, or another --seed."
        )
    return search_mlp(model, settings, place, ray, force, part, out)


@dataclass(frozen=True)
class UniformSettings:
    starts: int
    first_step: float | None  # as asked for
    generations: int
    strategy: str | None
    seed: int

    def __post_init__(self) -> None:
        require_count("--starts", self.starts)
        require_count("--generations", self.generations)
        if self.strategy is not None:
            check_strategy(str(self.strategy))
        if self.first_step is None:
            return
        if self.strategy == NEAREST:
            raise IdadvError(f"nearest has its own first step, {self.step:g}; drop --first-step, or use cma.")
        if not FIRST_STEPS[0] <= self.first_step <= FIRST_STEPS[1]:
            raise IdadvError(
                f"--first-step is {self.first_step:g}; give one from {FIRST_STEPS[0]:g} to the cubes' side, {WIDTH:g}."
            )

    @property
    def target_step(self) -> float:
        return float(self.first_step or FIRST_STEP)

    @property
    def step(self) -> float:
        """The one that the search takes."""
        return step_taken(self.strategy, self.target_step)


def checked_recipe(dim: int, n: int, batch_size: int, seed: int) -> Recipe:
    if dim not in DIMS:
        raise IdadvError(f"--dim is {dim}; give a number from {DIMS[0]} to {DIMS[-1]:,}.")
    if n < 2:
        raise IdadvError(f"--n is {n}; give at least 2, a point of each class.")
    require_count("--n", n)
    require_count("--batch-size", batch_size)
    require_seed(seed)
    return Recipe(dim, n, batch_size, seed)


def search_mlp(
    model: StoredMlp,
    settings: UniformSettings,
    place: Workspace,
    ray: str | None,
    force: bool,
    shard: Shard = Shard(),  # noqa: B008
    out: PathLike | None = None,
) -> Run:
    record, first_step = model.record, settings.target_step
    strategy = settings.strategy or ("cma" if model.recipe.dim <= MAX_FULL_COVARIANCE_DIM else "cma-diagonal")
    search = Search(
        UniformTarget(model.load(), first_step, settings.seed),
        Plan(strategy, OFFSPRING, settings.generations, _BLOCK, settings.seed),
        settings.starts,
        shard,
        inputs={
            "space": "uniform",
            "model": record["digest"],
            "training": record["identity"],
            "first_step": first_step,
        },
        provenance={"target": "uniform", "classes": list(CLASSES), "mlp": record | {"folder": str(model.folder)}},
        labels={"model": record["name"], "in_distribution": True, "caveat": None, "space": "uniform"}
        | {"strategy": strategy},
    )
    return run_search(search, place.output(out, "searches", record["name"] + shard.tag, search.identity), ray, force)


def restore_target(run: Run, moved: Moved) -> UniformTarget:
    """The MLP is at `moved.model`, else where the run left it, else in the workspace that the run now lies in."""
    was, identity = run.provenance["mlp"], run.provenance["identity"]
    if isinstance(moved.model, str | Path):
        folder = Path(moved.model)
    elif moved.model is not None:
        raise IdadvError(f"{run.path} searched an MLP, and that model is not one; give the MLP's folder.")
    else:
        recorded = Path(was["folder"])
        folder = recorded if recorded.exists() else run.path.parent.parent / "mlps" / recorded.name
        if not folder.exists():
            raise IdadvError(f"The MLP was in {recorded}, which is gone; give --model its folder.")
    model = StoredMlp(folder)
    if model.record["digest"] != was["digest"]:
        raise IdadvError(f"The MLP in {model.folder} is not the one that was searched; give --model that one's folder.")
    return UniformTarget(model.load(), identity["first_step"], identity["plan"]["seed"])
