"""Results go to stdout, as text or as one JSON object, and all else to stderr."""

import json
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import wraps
from typing import Any

import click

from idadv.errors import IdadvError
from idadv.runs.progress import printable, speaks


@dataclass(frozen=True)
class Result:
    value: dict[str, Any]
    text: Sequence[str]
    failure: str | None = None  # raised once the result is printed


def command(name: str, example: str) -> Callable[[Callable[..., Result]], click.Command]:
    def decorate(function: Callable[..., Result]) -> click.Command:
        @wraps(function)
        def run(as_json: bool, **options: Any) -> None:
            with redirect_stdout(sys.stderr):  # a user's model may print
                result = function(**options)
            lines = [json.dumps(result.value, indent=1)] if as_json else map(printable, result.text)
            if speaks():
                click.echo("\n".join(lines).encode(sys.stdout.encoding or "utf-8", "backslashreplace"))
            if result.failure:
                raise IdadvError(result.failure)

        made = click.command(name, epilog=f"\b\nExample: idadv {example}")(run)
        made.params.append(click.Option(["--json", "as_json"], is_flag=True, help="Print one JSON object."))
        return made

    return decorate


def table(headings: Sequence[str], rows: Sequence[Sequence[str]], names: int = 1) -> list[str]:
    """The first `names` columns stand to the left, and numbers to the right."""
    cells = [[printable(cell) for cell in row] for row in (headings, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join(f"{cell:{'<' if i < names else '>'}{widths[i]}}" for i, cell in enumerate(row)).rstrip()
        for row in cells
    ]


def rates_table(summaries: Sequence[dict[str, Any]]) -> list[str]:
    from idadv.reports.tables import HEADINGS, rate_rows

    caveats = [f"Not in-distribution: {summary['caveat']}." for summary in summaries if summary["caveat"]]
    return [*table(HEADINGS, rate_rows(summaries), names=2), *caveats]
