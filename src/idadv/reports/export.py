"""Tables and plots, for a paper."""

from collections.abc import Sequence
from pathlib import Path

from idadv.reports.document import Section, Table, named_plots
from idadv.runs.files import atomic
from idadv.runs.progress import printable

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


def write_plots(folder: Path, sections: Sequence[Section]) -> None:
    for name, plot in named_plots(sections):
        with atomic(folder / f"{name}.png") as temporary:
            temporary.write_bytes(plot.png)
