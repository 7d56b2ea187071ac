"""The share of one model's failures that fool each other model."""

from collections.abc import Callable, Sequence
from itertools import combinations

from idadv.errors import IdadvError
from idadv.runs.jobs import differences, name_some
from idadv.runs.progress import progress
from idadv.runs.workspace import Workspace
from idadv.search.paired import Contender
from idadv.search.protocols import Target
from idadv.search.stored import Run
from idadv.search.transfer import Transfer
from idadv.workflows.comparison import Comparison, Findings, Records, results_of, write_comparison
from idadv.workflows.inputs import Moved, PathLike, open_run, require_seed
from idadv.workflows.restore import restore_target

_MAY_DIFFER = (
    "model",
    "plan",
    "starts",
    "search",
    "vote",
    "in distribution",
    "architecture's code",
    "backend",
    "shard",
)


def measure_transfer(
    runs: Sequence[Run | PathLike],
    *,
    arch: str | None = None,
    meshes: PathLike | None = None,
    data: PathLike | None = None,
    backend: str | None = None,
    seed: int = 0,
    out: PathLike | None = None,
    workspace: PathLike | None = None,
    force: bool = False,
) -> Comparison:
    """Show each search's confirmed failures to the models of the other searches of the same space.

    `arch` vouches for the code of those models that were trained from it.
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
        _require_same_inputs(one.runs[0], other.runs[0])

    def target_of(run: Run) -> Target:
        vouched = arch if run.summary["model"] == arch else None
        return restore_target(run, Moved(arch=vouched, meshes=meshes, data=data, backend=backend))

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


def _require_same_inputs(one: Run, other: Run) -> None:
    changed = differences(one.provenance["identity"], other.provenance["identity"])
    changed = [name for name in changed if name.partition(".")[0] not in _MAY_DIFFER]
    changed += ["classes"] * (one.provenance["classes"] != other.provenance["classes"])
    if changed:
        raise IdadvError(
            f"{one.path} and {other.path} differ in {name_some(changed)}; search both models on the same inputs."
        )
