"""Classify draws in blocks, with progress, resuming, shards and Ray, and store them."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from idadv.errors import IdadvError
from idadv.runs.execution import Advance, blocks, run_blocks
from idadv.runs.jobs import Identity
from idadv.runs.options import RunOptions
from idadv.runs.progress import progress, say, warn
from idadv.runs.provenance import versions
from idadv.runs.store import WorkUnit
from idadv.targets.draws.stored import Kind, Stored
from idadv.targets.draws.subject import BLOCK, Subject
from idadv.targets.draws.table import Draws
from idadv.targets.job import Facts, join_facts

# The rows for some items, each a function of its item's number alone. It reports the items that it has done.
Work = Callable[[range, Advance], Draws]


class Desk:
    """An unfinished job. What it has worked out once, it reads back after a stop."""

    def __init__(self, subject: Subject, scratch: Path, where: RunOptions) -> None:
        self.subject, self.scratch, self.where = subject, scratch, where
        self.facts: list[Facts] = []
        self.notes: dict[str, Any] = {}  # more for the record, the same in every shard

    def share(self, count: int, block: int = BLOCK) -> range:
        """This shard's part of so many items."""
        return self.where.shard.share(count, block)

    def classify(self, draws: range, classify: Callable[[range], Draws] | None = None, stage: str = "draws") -> Draws:
        """By default the subject's plain draws. For Ray, `classify` must pickle, as a dataclass's method does."""
        size = max(self.subject.at_once(self.where.ray is not None) // BLOCK, 1) * BLOCK
        return self.work(stage, "Classifying", _Counted(classify or self.subject.classify), draws, size)

    def work(self, stage: str, title: str, work: Work, items: range, size: int) -> Draws:
        """The rows of all `items`, worked out up to `size` at a time. Each `stage` keeps its parts under its name."""
        parts: dict[range, Draws] = {}

        def keep(some: range, result: tuple[Draws, Facts]) -> None:
            self._unit(stage, some).write_arrays(result[0].arrays | {"facts": np.array(json.dumps(result[1]))})
            parts[some] = result[0]
            self.facts.append(result[1])

        for file in sorted((self.scratch / stage).glob("[0-9]*-*.npz")):
            some = range(*map(int, file.stem.split("-")))
            if some.start in items and some.stop <= items.stop and (found := self._read(stage, some)) is not None:
                parts[some] = found
        if resumed := sum(map(len, parts)):
            say(f"Resuming with {resumed:,} of {len(items):,} done.")
        todo = [block for gap in _gaps(items, list(parts)) for block in blocks(gap, size)]
        if todo:
            with progress(title, len(items), resumed) as advance:
                run_blocks(_WithFacts(self.subject, work), todo, keep, advance, self.where.ray)
        return Draws.join([parts[some] for some in sorted(parts, key=lambda some: some.start)])

    def _unit(self, stage: str, some: range) -> WorkUnit:
        path = self.scratch / stage / f"{some.start:015}-{some.stop:015}.npz"
        return WorkUnit(path, "delete it, and that part is done again")

    def _read(self, stage: str, some: range) -> Draws | None:
        unit = self._unit(stage, some)
        try:
            with unit.arrays() as arrays:
                facts = json.loads(arrays["facts"].item())
                draws = Draws.from_arrays({name: arrays[name] for name in arrays if name != "facts"})
            self.subject.verify(facts)
        except IdadvError:
            if not self.where.force:
                raise
            unit.path.unlink()
            return None
        self.facts.append(facts)
        return draws


def run_draws(
    kind: Kind,
    subject: Subject,
    settings: Identity,
    where: RunOptions,
    gather: Callable[[Desk], Draws],
    present: Callable[[Stored], None],
    *,
    diagnose: bool = True,
) -> Stored:
    """The same call resumes stopped work, or finds the finished folder. `settings` is all else that decides it.

    `gather` gives this shard's rows, as `lambda desk: desk.classify(desk.share(n))` does. `present` adds the
    pictures and the page, before the folder is moved into place. Diagnosing a model costs queries of its own.
    """
    identity = subject.inputs | settings | {"shard": list(where.shard)}
    out = where.output(f"{kind.name}s", subject.name, identity)
    with kind.claim(out, identity, where.force) as job:
        if job.finished:
            (stored := Stored(kind, out)).require_intact()
            subject.verify(stored.record["facts"])
            warn(stored.record["labels"]["warnings"])
        else:
            said = [
                *subject.labels.get("warnings", []),
                *(subject.diagnose() if diagnose and not where.elsewhere else []),
            ]
            warn(said)
            draws = gather(desk := Desk(subject, job.scratch, where))
            made = {"identity": identity, "labels": subject.labels | {"warnings": said}, "versions": versions()}
            record = subject.provenance | desk.notes | made | {"facts": join_facts(desk.facts)}
            present(kind.write(job.result, record, draws))
            job.publish()
    return Stored(kind, out)


def _gaps(items: range, done: list[range]) -> Iterator[range]:
    first = items.start
    for some in done:
        yield range(first, some.start)
        first = some.stop
    yield range(first, items.stop)


@dataclass(frozen=True)
class _Counted:
    classify: Callable[[range], Draws]

    def __call__(self, draws: range, advance: Advance) -> Draws:
        found = self.classify(draws)
        advance(len(draws))
        return found


@dataclass(frozen=True)
class _WithFacts:
    subject: Subject
    work: Work

    def __call__(self, items: range, advance: Advance) -> tuple[Draws, Facts]:
        draws = self.work(items, advance)
        return draws, self.subject.facts(draws)
