"""Search rendered scenes for a model's failures."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import numpy as np

from idadv.config import Config
from idadv.data.rendered import RenderedSet
from idadv.errors import IdadvError
from idadv.models.checkpoint import Checkpoint
from idadv.pipeline.chance import accuracy_warnings
from idadv.pipeline.inputs import Moved, PathLike, require_count, require_seed
from idadv.pipeline.model_loader import ModelOptions, restore_model
from idadv.pipeline.model_on_scenes import SceneOptions
from idadv.pipeline.recorded_meshes import reopen
from idadv.pipeline.voting import check_vote
from idadv.renderer.backends import choose_backend, working_backend
from idadv.runs.jobs import versioned
from idadv.runs.options import RunOptions
from idadv.runs.progress import say
from idadv.runs.shards import Shard
from idadv.scenes.pool import MeshRecord
from idadv.search.controls import SHIFT
from idadv.search.engine import Plan
from idadv.search.protocols import starts_of
from idadv.search.results import Line, Run
from idadv.search.strategies import check_strategy, strategy_kind
from idadv.targets.job import Facts, Search, run_search
from idadv.targets.pairs import nearest_failures, write_pair
from idadv.targets.scenes.nearness import add_nearness
from idadv.targets.scenes.opening import Opened, checked_split, opening, scene_facts
from idadv.targets.scenes.rules import Rules
from idadv.targets.scenes.shifts import add_shifts
from idadv.targets.scenes.single_moves import add_causes
from idadv.targets.scenes.space import check_space
from idadv.targets.scenes.target import DRAWN_TOGETHER, SceneTarget

_LOCKSTEP_ON_A_CLUSTERS_CARD = 100
_DRAWS_TO_DIAGNOSE = 100


def search_scenes(
    space: str,
    model: Checkpoint | PathLike | None = None,
    *,
    arch: str | None = None,
    starts: int | None = None,
    strategy: str = "cma",
    split: str = "seen",
    vote: int = 1,
    budget: int | None = None,
    within: str | None = None,
    outside: str = "project",
    controls: Sequence[str] = (),
    preset: str | None = None,
    config: PathLike | None = None,
    meshes: PathLike | None = None,
    classes: Sequence[str] = (),
    up: str | None = None,
    size: int | None = None,
    quality: str | None = None,
    class_map: PathLike | None = None,
    trained_on: RenderedSet | PathLike | None = None,
    backend: str | None = None,
    seed: int = 0,
    shard: str | None = None,
    ray: str | None = None,
    out: PathLike | None = None,
    workspace: PathLike | None = None,
    force: bool = False,
) -> Run:
    """From correctly classified scenes, search `camera`, `light` or `both` for failures inside the support.

    With no `model`, the workspace's latest of `arch` is used, or one is trained. With a `vote` above 1, the
    model answers by that many nearby views. The same call resumes stopped work, or returns the finished run.

    `budget` is the most queries from each start. `within` bounds the move, as a motion (`"2%"`) or an orbit (`"5deg"`).
    Proposals `outside` the support are moved to its edge (`"project"`), or left there and never counted (`"reject"`).
    `controls` names those that run beside random search: `growing`, `independent`, `shift`, `all` or `none`.
    """
    check_space(space)
    check_strategy(strategy)
    check_vote(vote)
    require_count("--starts", starts)
    require_seed(seed)
    split = checked_split(split)
    where, given = RunOptions.given(workspace, out, force, shard, ray), ModelOptions(model, arch, class_map, trained_on)
    setting = SceneOptions(preset, config, meshes, classes, up, size, quality)
    rules = Rules.given(space, strategy, budget, within, outside, controls)
    command = ("search", space, arch, starts, strategy, split, vote, setting, seed, out, *rules.chosen.items())
    with opening(given, setting, where, command, backend) as opened:
        wanted = _Wanted(space, starts, strategy, seed, rules)
        search = _scene_search(replace(opened, split=split, vote=vote), wanted, where.shard)
        if opened.subject.caveat:
            say(f"This is not an in-distribution search: {opened.subject.caveat}.")
        run = run_search(search, f"{opened.subject.title}-{space}", where)
    if run.summary["starts"] and "median_motion" not in run.summary:
        say("An earlier idadv made this search, and did not measure motion or change; --force searches again.")
    return run


class _Wanted(NamedTuple):
    space: str
    starts: int | None
    strategy: str
    seed: int
    rules: Rules


def _scene_search(opened: Opened, wanted: _Wanted, shard: Shard) -> "SceneSearch":
    space, starts, strategy, seed, rules = wanted
    settings, visual = opened.subject.config.search, strategy_kind(strategy).visual
    target = opened.target(space, seed, limit=rules.limit, measuring=bool(visual))
    if not target.problems(range(1))[0].space.start.size:
        raise IdadvError(f"Every range of the {space} has no width, so nothing can move; widen one in --config.")
    plan = Plan(strategy, settings.offspring, settings.generations, settings.block, seed, drawn_together=DRAWN_TOGETHER)
    plan = replace(plan, budget=rules.budget, reject=rules.reject, controls=rules.attacks)
    inputs = opened.inputs | {"space": space, "search": settings.model_dump(mode="json", exclude={"starts"})}
    inputs |= rules.chosen | ({"vote": opened.vote} if opened.vote > 1 else {})
    inputs |= versioned("strategy", visual.version) if visual else {}
    labels = opened.labels | {"space": space, "strategy": strategy, "within": rules.limit and str(rules.limit)}
    labels["outside"] = "reject" if rules.reject else "project"
    shifts = SHIFT in rules.controls
    return SceneSearch(target, plan, starts or settings.starts, shard, inputs, opened.provenance, labels, shifts)


@dataclass(frozen=True)
class SceneSearch(Search):
    shifts: bool = False  # whether the control that slides the picture runs too

    @property
    def scenes(self) -> SceneTarget:
        return cast(SceneTarget, self.target)

    def lockstep(self, ray: bool) -> int:
        if ray:  # this process may have no card, and each worker needs work
            return _LOCKSTEP_ON_A_CLUSTERS_CARD if self.scenes.backend == "cuda" else 1
        return self.scenes.lockstep(self.plan.offspring)

    def diagnose(self) -> list[str]:
        """Only of a model from elsewhere, as a checkpoint is fed and read as it was trained."""
        if self.labels.get("assumed") is None:
            return []
        problems = self.scenes.problems(range(_DRAWS_TO_DIAGNOSE))
        predicted = self.scenes.answer(starts_of(problems)).logits.argmax(axis=1)
        return accuracy_warnings(predicted, np.array([each.label for each in problems]), len(self.scenes.classes))

    def annotate(self, lines: list[Line]) -> None:
        starts = starts_of([self.scenes.restore(line, line["start"])[0] for line in lines])
        for line, coverage in zip(lines, self.scenes.coverage(starts).tolist(), strict=True):
            line["coverage"] = coverage
        add_nearness(self.scenes, lines)
        add_causes(self.scenes, lines)
        if self.shifts:
            add_shifts(self.scenes, lines, self.plan.queries)

    def facts(self, lines: list[Line]) -> Facts:
        return scene_facts(self.scenes, (line["mesh"] for line in lines))

    def verify(self, facts: Facts) -> None:
        self.scenes.pool.verify(facts.get("hashes", {}), facts.get("refused"))

    def illustrate(self, run: Run) -> None:
        self.scenes.backend = working_backend(self.scenes.backend)  # a cluster's login node may have no card
        for line in nearest_failures(run):
            write_pair(run.path, line["index"], self.scenes.pair(line))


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
