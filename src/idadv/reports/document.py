"""What every page is made of. A page is one HTML file that needs no network and runs no script."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from idadv.runs.files import atomic


@dataclass(frozen=True)
class Table:
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str = ""
    names: int = 1  # so many columns stand to the left, and numbers to the right


@dataclass(frozen=True)
class Picture:
    png: bytes
    caption: str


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
class Section:
    """A string among the parts is a paragraph. All text is escaped."""

    title: str
    parts: Sequence["str | Note | Table | Picture | Plots | Tiles | Section"]


def write_document(path: Path, title: str, sections: Sequence[Section]) -> None:
    write_template(path, "document.html", title=title, sections=sections)


def write_template(path: Path, name: str, **values: object) -> None:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(loader=PackageLoader("idadv.reports", "."), autoescape=True, undefined=StrictUndefined)
    environment.filters["embedded"] = lambda png: f"data:image/png;base64,{base64.b64encode(png).decode()}"
    environment.filters["kind"] = lambda part: type(part).__name__
    page = environment.get_template(name).render(**values)
    with atomic(path, shared=True) as temporary:
        temporary.write_text(page, encoding="utf-8", errors="backslashreplace")
