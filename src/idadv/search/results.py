"""A search on disk: `run.json`, `results.jsonl` and `summary.json`."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from idadv.errors import IdadvError
from idadv.runs.files import atomic, file_digest, read_json, write_json
from idadv.runs.formats import Format
from idadv.search.summary import Tallies

FORMAT = Format("idadv-search", 1)
CONTENTS = ("run.json", "results.jsonl", "summary.json", "report.html", "pairs", "churchwindow-*")

Line = dict[str, Any]


class Run:
    """A finished search. Reading one runs no code and loads no model."""

    def __init__(self, path: str | Path) -> None:
        given = Path(path).expanduser().resolve()
        self.path = given.parent if given.is_file() else given
        if not (self.path / "run.json").is_file():
            if self.path.with_name(f"{self.path.name}.unfinished").exists():
                raise IdadvError(f"{path} is unfinished; type the same `idadv search` command to finish it.")
            raise IdadvError(f"There is no search at {path}; give a folder that `idadv search` made.")
        self.provenance = read_json(self.path / "run.json")
        if not FORMAT.recognises(self.path, self.provenance) or "identity" not in self.provenance:
            raise IdadvError(f"{self.path} is not a search by idadv; give a folder that `idadv search` made.")

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    @property
    def summary(self) -> dict[str, Any]:
        return read_json(self.path / "summary.json")

    @property
    def report(self) -> Path:
        return self.path / "report.html"

    @property
    def intact(self) -> bool:
        """Whether the results are as the search wrote them."""
        return bool(file_digest(self.path / "results.jsonl") == self.provenance["results_sha256"])

    def results(self) -> Iterator[Line]:
        """A line for each start, read as it is asked for."""
        count = 0
        for line in read_lines(self.path / "results.jsonl"):
            count += 1
            yield line
        if count != self.provenance["lines"]:
            raise IdadvError(
                f"{self.path} holds {count} of {self.provenance['lines']} results; copy it again, or use --force."
            )


def write_run(folder: Path, provenance: dict[str, Any], lines: Iterable[Line], labels: dict[str, Any]) -> Run:
    """`labels` go into the summary beside the rates."""
    results = folder / "results.jsonl"
    write_lines(results, lines)
    summary = Tallies(read_lines(results)).summary(provenance.get("repeats", 1))
    write_json(folder / "summary.json", labels | summary)
    seal = {"lines": summary["starts"], "results_sha256": file_digest(results)}
    FORMAT.write(folder / "run.json", provenance | seal)
    return Run(folder)


def write_lines(path: Path, lines: Iterable[Line]) -> None:
    with atomic(path) as temporary, temporary.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(json.dumps(line, allow_nan=False) + "\n" for line in lines)


def read_lines(path: Path) -> Iterator[Line]:
    with path.open("rb") as file:
        for number, text in enumerate(file, 1):
            try:
                line = json.loads(text) if text.strip() else None
            except ValueError:
                raise IdadvError(
                    f"Line {number} of {path} is damaged; copy it again, or search with --force."
                ) from None
            if line is not None:
                yield line
