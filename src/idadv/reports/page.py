"""The page of one search, or of several."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from idadv.reports.curves import rate_curves
from idadv.reports.document import write_template
from idadv.reports.own_parts import own_sections
from idadv.reports.pairs import encode, nearest_failures, read_pair
from idadv.reports.tables import HEADINGS, rate_rows, strategies
from idadv.reports.window import WINDOW_PREFIX
from idadv.search.attack import Plan
from idadv.search.stored import Line, Run
from idadv.search.summary import Tallies


def write_page(runs: Sequence[Run], path: Path) -> None:
    sections = [_section(run) for run in runs]
    summaries = [section["summary"] for section in sections]
    models = {
        (each["model"], run.provenance["identity"].get("model")) for each, run in zip(summaries, runs, strict=True)
    }
    if len({(each["model"], each["space"]) for each in summaries}) < len(runs) or len(dict(models)) < len(models):
        for summary, run in zip(summaries, runs, strict=True):  # the rows could not be told apart
            summary["model"] += f" ({run.path.name})"
    write_template(path, "page.html", headings=HEADINGS, rows=rate_rows(summaries), sections=sections)


def _section(run: Run) -> dict[str, Any]:
    summary, plan = run.summary, run.provenance["identity"]["plan"]
    budget = plan["offspring"] * Plan(**plan).rounds
    return {
        "extras": own_sections(run),
        "summary": summary,
        "provenance": run.provenance,
        "budget": budget,
        "strategies": strategies(summary),
        "curves": rate_curves(Tallies(run.results()), summary["strategy"], budget) if summary["starts"] else [],
        "pairs": [pair for line in nearest_failures(run) if (pair := _pair(run, line))],
        "windows": [
            path.read_bytes() for path in sorted(run.path.glob(f"{WINDOW_PREFIX}*.png")) if not path.is_symlink()
        ],
    }


def _pair(run: Run, line: Line) -> dict[str, Any] | None:
    if (pair := read_pair(run.path, line["index"])) is None:
        return None
    moves = [
        {"name": name, "start": start, "failure": failure, "percent": 100 * abs(failure - start) / width}
        for name, start, failure, width in pair.parameters
        if failure != start
    ]
    return {
        "line": line,
        "start": encode(pair.start),
        "failure": encode(pair.failure),
        "moves": sorted(moves, key=lambda move: -move["percent"]),
    }
