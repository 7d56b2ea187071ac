"""Tables and plots, for a paper."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from idadv.reports.document import Section, Table, named_plots
from idadv.reports.spreadsheets import Numbers, as_csv
from idadv.reports.style import pdf, write_figure
from idadv.runs.files import atomic
from idadv.runs.progress import printable, say

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
)


def write_latex(path: Path, table: Table) -> None:
    """A `tabular` for the booktabs package."""
    head, *body = (
        " & ".join(printable(cell).translate(_LATEX) for cell in row) + r" \\" for row in (table.headings, *table.rows)
    )
    columns = "l" * table.names + "r" * (len(table.headings) - table.names)
    lines = [
        rf"\begin{{tabular}}{{{columns}}}",
        r"\toprule",
        head,
        r"\midrule",
        *body,
        r"\bottomrule",
        r"\end{tabular}",
    ]
    with atomic(path) as temporary:
        temporary.write_text("\n".join(lines) + "\n", encoding="utf-8")


def write_plot(drawn: "Figure", numbers: Numbers, path: Path) -> None:
    """A plot that is on no page: as `path` asks, and beside that as PDF and CSV. Call it inside `figure`.

    The user named only `path`. So the other two replace no files but an earlier plot's, known by the CSV's headings.
    """
    write_figure(drawn, path)
    table = path.with_suffix(".csv")
    files = {table: as_csv(numbers)}
    if path.suffix.lower() != ".pdf":
        files[path.with_suffix(".pdf")] = pdf(drawn)
    earlier = table.is_file() and _begins_with(table, files[table].partition(b"\n")[0])
    if not earlier and (taken := [file for file in files if file.exists()]):
        say(f"The plot's PDF and CSV were not saved, as {taken[0]} is in the way; move it, or choose another --out.")
        return
    for file, content in files.items():
        with atomic(file, shared=True) as temporary:
            temporary.write_bytes(content)


def _begins_with(path: Path, content: bytes) -> bool:
    with path.open("rb") as file:
        return file.read(len(content)) == content


def write_plots(folder: Path, sections: Sequence[Section]) -> None:
    for name, plot in named_plots(sections):
        with atomic(folder / f"{name}.png") as temporary:
            temporary.write_bytes(plot.png)
