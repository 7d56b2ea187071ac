"""Where a job runs, and where its result goes."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from idadv.runs.shards import Shard
from idadv.runs.workspace import Workspace


@dataclass(frozen=True)
class RunOptions:
    """With only a workspace, it is a step of another job: whole, in this process, and reused if it is finished."""

    workspace: Workspace
    out: str | Path | None = None
    force: bool = False
    slice: Shard | None = None  # None unless a shard was asked for, even 0/1
    ray: str | None = None

    @classmethod
    def given(
        cls,
        workspace: str | Path | None,
        out: str | Path | None,
        force: bool,
        shard: str | None = None,
        ray: str | None = None,
    ) -> Self:
        """From the arguments of a public function."""
        return cls(Workspace.at(workspace), out, force, None if shard is None else Shard.parse(shard), ray)

    @property
    def shard(self) -> Shard:
        return self.slice or Shard()

    @property
    def elsewhere(self) -> bool:
        """Whether other machines do the work."""
        return self.ray not in (None, "local")

    def output(self, kind: str, name: str, identity: object, suffix: str = "") -> Path:
        return self.workspace.output(self.out, kind, name + self.shard.tag, identity, suffix)
