"""Write the page of one search, or of several side by side."""

from collections.abc import Sequence
from pathlib import Path

from idadv.errors import IdadvError
from idadv.pipeline.inputs import PathLike, open_run
from idadv.runs.progress import say
from idadv.runs.workspace import Workspace
from idadv.search.results import Run
from idadv.targets.page import write_page


def write_report(
    runs: Sequence[Run | PathLike] | Run | PathLike = (),
    *,
    out: PathLike | None = None,
    workspace: PathLike | None = None,
    force: bool = False,
) -> Path:
    """One self-contained HTML file. It needs only the runs' folders: no model, mesh or renderer."""
    given = [runs] if isinstance(runs, Run | str | Path) else runs
    for path in (unfinished := [run for run in given if str(run).rstrip("/\\").endswith(".unfinished")]):
        say(f"Leaving out {path}")  # as a shell's wildcard matches it too
    given = [run for run in given if run not in unfinished] or given
    stored = [open_run(run, workspace) for run in given] or [open_run(None, workspace)]
    if out is None and len(stored) == 1:
        path = stored[0].report
    else:
        path = Workspace.at(workspace).output(out, "reports", "report", [str(run.path) for run in stored], ".html")
        path = path / "report.html" if path.is_dir() else path
        if out is not None and path.exists() and not force:
            raise IdadvError(f"{path} exists; choose another --out, or add --force.")
    write_page(stored, path)
    return path
