"""One look for every figure. No series is told from another by its colour alone."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from idadv.runs.files import atomic

if TYPE_CHECKING:
    from matplotlib.figure import Figure

BLUE, VERMILION, GREY = "#0072B2", "#D55E00", "#767676"
# Okabe and Ito's, for colour-blind readers, without their yellow. The ids of surveys depend on these seven.
PALETTE = (BLUE, VERMILION, "#009E73", "#E69F00", "#CC79A7", "#56B4E9", "#000000")
DPI = 150
FIGURE_SUFFIXES = (".png", ".pdf", ".svg", ".eps", ".jpg", ".jpeg", ".tif", ".tiff", ".webp")
PLOT_WIDTH = 4.8  # inches: two fit across a page, and one is readable on a phone


STRATEGY_NAMES: dict[str, str] = {}  # released programs put the titles of their own strategies here

Dashes = str | tuple[float, tuple[float, ...]]

_COLOURS = (*PALETTE, "#7F3B08")
_DASHES: tuple[Dashes, ...] = (
    "-",
    "--",
    "-.",
    ":",
    (0, (8, 2)),
    (0, (3, 1, 1, 1, 1, 1)),
    (0, (2, 3)),
    (0, (8, 2, 2, 2)),
)
_MARKERS = "osD^vPX*"
_SETTINGS = {
    "text.parse_math": False,
    "pdf.fonttype": 42,  # TrueType, as many venues refuse the default Type 3 fonts
    "legend.frameon": False,
    "legend.fontsize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.alpha": 0.25,
}


class Look(NamedTuple):
    colour: str
    dashes: Dashes
    marker: str


def look(number: int) -> Look:
    """Of a series, counted from 0. The first eight differ in all three ways; later ones pair them anew."""
    turn, place = divmod(number, len(_COLOURS))
    shape = (place + turn) % len(_MARKERS)
    return Look(_COLOURS[place], _DASHES[shape], _MARKERS[shape])


@contextmanager
def figure(width: float, height: float, *, fitted: bool = True) -> Iterator["Figure"]:
    """A figure outside pyplot, so it needs no screen, and neither takes nor changes the caller's settings."""
    from matplotlib import style
    from matplotlib.figure import Figure
    from matplotlib.rcsetup import cycler

    settings: Any = _SETTINGS | {"axes.prop_cycle": cycler(color=_COLOURS)}
    with style.context(["default", settings]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield Figure((width, height), dpi=DPI, layout="constrained" if fitted else None)


def png(drawn: "Figure") -> bytes:
    buffer = io.BytesIO()
    drawn.savefig(buffer, format="png", metadata={"Software": None})
    return buffer.getvalue()


def pdf(drawn: "Figure") -> bytes:
    """After `png`, whose layout it keeps. It has no date, so that the same plot is the same file."""
    drawn.set_layout_engine(None)  # "none" leaves a stand-in, for which everything is drawn twice
    buffer = io.BytesIO()
    drawn.savefig(buffer, format="pdf", metadata={"Creator": None, "Producer": None, "CreationDate": None})
    return buffer.getvalue()


def write_figure(drawn: "Figure", path: Path) -> None:
    with atomic(path, shared=True) as temporary:
        if (kind := path.suffix.lower()) == ".png":
            temporary.write_bytes(png(drawn))
        else:
            drawn.savefig(temporary, format=kind[1:])
