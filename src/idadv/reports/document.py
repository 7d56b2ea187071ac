"""What every page is made of. A page is one HTML file that needs no network and runs no script."""

import base64
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from idadv.reports.spreadsheets import write_csv
from idadv.reports.style import DPI, pdf, png
from idadv.runs.files import atomic

if TYPE_CHECKING:
    from jinja2 import Environment
    from matplotlib.figure import Figure

PLOTS_FOLDER = "plots"

_PIXELS_AN_INCH = 110  # at which a plot's type is as large as the page's
_LETTERS_ACROSS, _LETTERS_BETWEEN = 125, 3  # of a wide page, and of two columns


@dataclass(frozen=True)
class Table:
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str = ""
    names: int = 1  # so many columns stand to the left, and numbers to the right

    @property
    def crowded(self) -> bool:
        """Too wide for a page, unless its type is smaller and each interval stands under its figure."""
        longest_words = [max(heading.split(), key=len, default="") for heading in self.headings]
        columns = zip(longest_words, *self.rows, strict=False)
        return sum(max(map(len, column)) + _LETTERS_BETWEEN for column in columns) > _LETTERS_ACROSS


@dataclass(frozen=True)
class Picture:
    png: bytes
    caption: str
    alt: str = ""  # for those who cannot see it, where the caption would not do

    @property
    def width(self) -> int:
        """On a page, in CSS pixels. Plots have a size in inches, and other pictures are shown pixel for pixel."""
        pixels, has_inches = int.from_bytes(self.png[16:20]), b"pHYs" in self.png[:100]  # from its header
        return pixels * _PIXELS_AN_INCH // DPI if has_inches else pixels


@dataclass(frozen=True, kw_only=True)
class Plot(Picture):
    """A picture of numbers. Whoever writes its page saves it as PDF too, and the numbers as CSV."""

    pdf: bytes
    numbers: Sequence[dict[str, Any]]  # a record for each point, bar or cell that is drawn

    @classmethod
    def of(cls, drawn: "Figure", caption: str, numbers: Sequence[dict[str, Any]], alt: str = "") -> Self:
        """Call it inside `figure`."""
        return cls(png(drawn), caption, alt, pdf=pdf(drawn), numbers=numbers)

    def write(self, stem: Path) -> None:
        with atomic(stem.with_name(f"{stem.name}.pdf"), shared=True) as temporary:
            temporary.write_bytes(self.pdf)
        write_csv(stem.with_name(f"{stem.name}.csv"), self.numbers)


@dataclass(frozen=True)
class Plots:
    """Figures side by side, where there is room."""

    pictures: Sequence[Picture]


@dataclass(frozen=True)
class Tiles:
    """A row of small images, enlarged without smoothing."""

    pictures: Sequence[Picture]
    caption: str = ""


@dataclass(frozen=True)
class Note:
    text: str
    warning: bool = False


@dataclass(frozen=True)
class Facts:
    """Terms, each with its meaning or value."""

    values: Mapping[str, str]


@dataclass(frozen=True)
class Folded:
    """Parts that show when the title is clicked."""

    title: str
    parts: Sequence["Part"]


@dataclass(frozen=True)
class Cards:
    """Boxes side by side, each of a few parts."""

    cards: Sequence[Sequence["Part"]]


@dataclass(frozen=True)
class Section:
    """A string among the parts is a paragraph. All text is escaped."""

    title: str
    parts: Sequence["Part"]


Part = str | Note | Table | Picture | Plots | Tiles | Facts | Folded | Cards | Section


def plots_in(parts: Sequence[Part]) -> Iterator[Picture]:
    for part in parts:
        if isinstance(part, Plots):
            yield from part.pictures
        elif isinstance(part, Plot):
            yield part
        elif isinstance(part, Section | Folded):
            yield from plots_in(part.parts)


def named_plots(sections: Sequence[Section]) -> Iterator[tuple[str, Picture]]:
    """Each is named by its section, and by its caption as far as a colon."""
    taken = Counter[str]()
    for section in sections:
        for plot in plots_in(section.parts):
            name = "-".join(re.findall("[a-z0-9]+", f"{section.title} {plot.caption.partition(':')[0]}".lower())[:12])
            taken[name] += 1
            yield name + f".{taken[name]}" * (taken[name] > 1), plot


def write_document(path: Path, title: str, sections: Sequence[Section]) -> None:
    """The plots of a `report.html` go into `plots/` beside it, and those of any other page into `NAME-plots/`."""
    folder = path.with_name(PLOTS_FOLDER if path.name == "report.html" else f"{path.stem}-{PLOTS_FOLDER}")
    for name, plot in named_plots(sections):
        if isinstance(plot, Plot):
            plot.write(folder / name)
    write_template(path, "reports/document.html", title=title, sections=sections)


def write_template(path: Path, name: str, **values: object) -> None:
    page = _templates().get_template(name).render(**values)
    with atomic(path, shared=True) as temporary:
        temporary.write_text(page, encoding="utf-8", errors="backslashreplace")


@cache
def _templates() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(loader=PackageLoader("idadv", "."), autoescape=True, undefined=StrictUndefined)
    environment.filters["embedded"] = lambda png: f"data:image/png;base64,{base64.b64encode(png).decode()}"
    environment.filters["kind"] = lambda part: type(part).__name__
    return environment
