"""The share of one model's failures that fool each other model."""

from collections.abc import Callable, Sequence
from itertools import combinations
from pathlib import Path

from idadv.errors import IdadvError
from idadv.pipeline.inputs import Moved, PathLike, open_run, require_seed
from idadv.runs.progress import progress
from idadv.runs.workspace import Workspace
from idadv.search.protocols import Target
from idadv.search.results import Run
from idadv.studies.comparison import Comparison, Findings, Records, require_same_inputs, results_of, write_comparison
from idadv.studies.paired import Contender
from idadv.studies.transfer_rates import Transfer
from idadv.targets.kinds import restore_target


def measure_transfer(
    runs: Sequence[Run | PathLike],
    *,
    model: Sequence[PathLike] | PathLike = (),
    arch: Sequence[str] | str = (),
    meshes: PathLike | None = None,
    data: PathLike | None = None,
    depth: PathLike | None = None,
    backend: str | None = None,
    seed: int = 0,
    out: PathLike | None = None,
    workspace: PathLike | None = None,
    force: bool = False,
) -> Comparison:
    """Show each search's confirmed failures to the models of the other searches of the same space.

    `model` and `arch` each name one or several, as for `replay_run`: your own code, which is run only if named again,
    or a model that has moved. Each goes to the searches that recorded its path, or else the last part of that.
    """
    require_seed(seed)
    stored = [open_run(run, workspace) for run in ([runs] if isinstance(runs, Run | PathLike) else runs)]
    stored = list({run.path: run for run in stored}.values())
    titles = [(run.summary["model"], run.summary["space"]) for run in stored]
    contenders = [
        Contender(title[0] + f" ({run.path.name})" * (titles.count(title) > 1), [run])
        for run, title in zip(stored, titles, strict=True)
    ]
    pairs = [(one, other) for one, other in combinations(contenders, 2) if one.space == other.space]
    if not pairs:
        raise IdadvError("Transfer needs two searches of one space; search another model, and name both folders.")
    for one, other in pairs:
        require_same_inputs(one.runs[0], other.runs[0], "search both models on the same inputs")
    models = _assigned("--model", model, {run.path: _recorded(run, "name") for run in stored})
    archs = _assigned("--arch", arch, {run.path: _recorded(run, "arch") for run in stored})

    def target_of(run: Run) -> Target:
        return restore_target(run, Moved(models[run.path], archs[run.path], meshes, data, depth, backend=backend))

    def find() -> Findings:
        findings = Findings()
        findings.add_transfer(transfer_records(contenders, target_of, seed))
        return findings

    identity = {"searches": results_of(contenders), "seed": seed}
    path = Workspace.at(workspace).output(out, "comparisons", "transfer", identity)
    return write_comparison(path, "Transfer of failures between models", identity, find, force)


def transfer_records(contenders: Sequence[Contender], target_of: Callable[[Run], Target], seed: int) -> Records:
    """A row for each ordered pair in one space. Runs pair up by seed, and one model is in memory at a time."""
    pairs = {
        (i, j): Transfer()
        for i, source in enumerate(contenders)
        for j, other in enumerate(contenders)
        if i != j and source.space == other.space
    }
    with progress("Transferring failures", sum(len(contenders[j].runs) for _, j in pairs)) as advance:
        for j, other in enumerate(contenders):
            sources = [i for i in range(len(contenders)) if (i, j) in pairs]
            for number, run in enumerate(other.runs if sources else ()):
                target = target_of(run)
                for i in sources:
                    pairs[i, j].add(contenders[i].runs[number].results(), target, seed)
                    advance(1)
    return [
        {"space": contenders[i].space, "from": contenders[i].model, "to": contenders[j].model} | transfer.summary()
        for (i, j), transfer in pairs.items()
    ]


def _recorded(run: Run, key: str) -> str | None:
    """The model's `name` or `arch`, as the search was given it."""
    mlp = run.provenance.get("mlp")
    found: str | None = ({"name": mlp["folder"]} if mlp else run.provenance.get("model", {})).get(key)
    return found


def _assigned(
    flag: str, given: Sequence[PathLike] | PathLike, recorded: dict[Path, str | None]
) -> dict[Path, str | None]:
    """For each run, the one of `given` that stands for what it recorded. Its hash is checked when it is loaded."""
    names = list(dict.fromkeys(map(str, [given] if isinstance(given, PathLike) else given)))

    def choose(was: str) -> str | None:
        same = [name for name in names if Path(name).expanduser().resolve() == Path(was).expanduser().resolve()]
        alike = [name for name in names if Path(name).name == Path(was).name]
        if not same and len(alike) > 1:
            raise IdadvError(f"{alike[0]} and {alike[1]} could both be {was}; give {flag} the searches' own paths.")
        return next(iter(same or alike), None)

    chosen = {run: choose(was) if was else None for run, was in recorded.items()}
    if unused := [name for name in names if name not in chosen.values()]:
        raise IdadvError(f"None of the searches has {flag} {unused[0]}; name it as its search did, or drop it.")
    return chosen
