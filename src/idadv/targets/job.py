"""What every search shares, whatever its target: blocks, resuming, shards, Ray, and the run's folder."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, cast

from idadv.errors import IdadvError
from idadv.runs.execution import Advance, blocks, run_blocks
from idadv.runs.files import read_json, write_json
from idadv.runs.jobs import Identity, Job, claim, versioned
from idadv.runs.options import RunOptions
from idadv.runs.progress import progress, say
from idadv.runs.provenance import versions
from idadv.runs.shards import Shard
from idadv.search.engine import Plan, search_block
from idadv.search.journal import Journalled
from idadv.search.protocols import Target
from idadv.search.results import CONTENTS, Line, Run, write_run
from idadv.search.strategies import strategy_kind
from idadv.targets.kinds import report_of
from idadv.targets.page import write_page

Facts = dict[str, dict[str, Any]]  # tables that grow as blocks are searched, such as the hashes of the meshes met


@dataclass(frozen=True)
class Search:
    """A target that has nothing to add to its results. Others override the hooks."""

    target: Target
    plan: Plan
    starts: int
    shard: Shard
    inputs: Identity  # all else that decides the results
    provenance: dict[str, Any]
    labels: dict[str, Any]  # for the summary

    @property
    def identity(self) -> Identity:
        plan = {name: value for name, value in asdict(self.plan).items() if name != "drawn_together"}  # never a choice
        version = versioned("strategy", strategy_kind(self.plan.strategy).version)
        return {"starts": self.starts, "shard": list(self.shard), "plan": plan} | version | self.inputs

    def lockstep(self, ray: bool) -> int:
        """How many starts to search side by side, if that is more than a block. No result may depend on it."""
        return 1

    def annotate(self, lines: list[Line]) -> None:
        """Add to a block's lines."""

    def facts(self, lines: list[Line]) -> Facts:
        """Asked in the process that searched the block."""
        return {}

    def verify(self, facts: Facts) -> None:
        """Refuse to build on earlier blocks if what they rested on has changed."""

    def illustrate(self, run: Run) -> None:
        """Add pictures to the run's folder."""


def run_search(search: Search, name: str, where: RunOptions) -> Run:
    out = where.output("searches", name, search.identity)
    with claim_run(out, search.identity, where.force) as job:
        if job.finished:
            search.verify(Run(out).provenance["facts"])
        else:
            files = _search_blocks(search, job, where.ray, where.force)
            facts = join_facts(read_json(file)["facts"] for file in files)
            provenance = search.provenance | {"identity": search.identity, "versions": versions(), "facts": facts}
            lines = (line for file in files for line in read_json(file)["lines"])
            run = store_run(job.result, provenance, lines, search.labels)
            search.illustrate(run)
            write_page([run], run.report)
            job.publish()
    return Run(out)


def store_run(folder: Path, provenance: dict[str, Any], lines: Iterable[Line], labels: dict[str, Any]) -> Run:
    run = write_run(folder, provenance, lines, labels)
    if run.provenance["lines"]:
        write_json(folder / "summary.json", run.summary | report_of(run).summary(run))
    return run


def claim_run(out: Path, identity: Identity, force: bool) -> AbstractContextManager[Job]:
    return claim(out, identity, lambda old: Run(old).provenance["identity"], force=force, contents=CONTENTS)


def numerics_facts(used: dict[str, Any]) -> Facts:
    """Named by their values, so that blocks which ran alike join into one entry."""
    return {"numerics": {" ".join(map(str, used.values())): used}}


def join_facts(parts: Iterable[Facts]) -> Facts:
    joined: Facts = {}
    for facts in parts:
        for title, table in facts.items():
            for name, value in table.items():
                if joined.setdefault(title, {}).setdefault(name, value) != value:
                    raise IdadvError(
                        f"The parts of this search disagree on the {title} of {name}; search with --force."
                    )
    if len(mixed := joined.get("numerics", {})) > 1:
        say(f"Parts of this search ran on {' and on '.join(mixed)} threads, so borderline results may differ.")
    return joined


@dataclass(frozen=True)
class _BlockSearcher:
    search: Search
    scratch: Path

    def __call__(self, starts: range, advance: Advance) -> list[dict[str, Any]]:
        """The result of each block among them."""
        target, journal = self.search.target, _journal_path(self.scratch, starts)
        if self.scratch.is_dir():  # a worker on another machine may not see it
            target = cast(Target, Journalled(target, journal))
        lines = search_block(target, self.search.plan, starts, advance)
        self.search.annotate(lines)
        by_block = (lines[rows.start : rows.stop] for rows in blocks(range(len(lines)), self.search.plan.block))
        return [{"lines": each, "facts": self.search.facts(each)} for each in by_block]


def _journal_path(scratch: Path, starts: range) -> Path:
    return scratch / f"{starts.start:012}-{starts.stop:012}.journal"


def _in_lockstep(todo: Iterable[range], most: int, scratch: Path) -> Iterator[range]:
    """Blocks that follow each other, joined up to `most` starts. The first are few, so that results come soon.

    Those that were stopped together go on together, as their journal answers only the very same batches.
    """
    begun = {
        first: stop - first for first, stop in (map(int, path.stem.split("-")) for path in scratch.glob("*-*.journal"))
    }
    joined, limit = range(0), 0
    for block in todo:
        if joined and block.start == joined.stop and block.start not in begun and len(joined) + len(block) <= limit:
            joined = range(joined.start, block.stop)
            continue
        if joined:
            yield joined
        joined, limit = block, begun.get(block.start, min(4 * len(joined), most))
    if joined:
        yield joined


def _search_blocks(search: Search, job: Job, ray: str | None, force: bool) -> list[Path]:
    size = search.plan.block
    share = search.shard.share(-(-search.starts // size))
    starts = range(min(share.start * size, search.starts), min(share.stop * size, search.starts))

    def path(block: range) -> Path:
        return job.scratch / f"{block.start:012}.json"

    def keep(some: range, results: list[dict[str, Any]]) -> None:
        for block, result in zip(blocks(some, size), results, strict=True):
            write_json(path(block), result)
        _journal_path(job.scratch, some).unlink(missing_ok=True)

    def having(finished: bool) -> Iterator[range]:
        return (block for block in blocks(starts, size) if path(block).exists() == finished)

    for block in having(finished=True):
        try:
            search.verify(read_json(path(block))["facts"])
        except IdadvError:
            if not force:
                raise
            path(block).unlink()
    if resumed := sum(map(len, having(finished=True))):
        say(f"Resuming with {resumed:,} of {len(starts):,} starts searched.")
    with progress("Searching", len(starts), resumed) as advance:
        todo = _in_lockstep(having(finished=False), search.lockstep(ray is not None), job.scratch)
        run_blocks(_BlockSearcher(search, job.scratch), todo, keep, advance, ray)
    return [path(block) for block in blocks(starts, size)]
