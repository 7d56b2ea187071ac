"""One look for every figure. The colours are Okabe and Ito's, which colour-blind readers can tell apart."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure

BLUE, VERMILION, GREY = "#0072B2", "#D55E00", "#767676"
PALETTE = (BLUE, VERMILION, "#009E73", "#E69F00", "#CC79A7", "#56B4E9", "#000000")

STRATEGY_NAMES = {
    "cma": "CMA-ES",
    "cma-diagonal": "diagonal CMA-ES",
    "nearest": "nearest",
    "enumerate": "enumeration",
    "random": "random",
}


@contextmanager
def figure(width: float, height: float, *, fitted: bool = True) -> Iterator["Figure"]:
    """A figure outside pyplot, so it needs no screen and leaves the caller's settings alone."""
    import matplotlib
    from matplotlib.figure import Figure
    from matplotlib.rcsetup import cycler

    settings: Any = {"font.size": 10, "text.parse_math": False, "text.usetex": False, "legend.frameon": False}
    settings["axes.prop_cycle"] = cycler(color=PALETTE)
    with matplotlib.rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield Figure((width, height), dpi=150, layout="constrained" if fitted else None)


def png(drawn: "Figure") -> bytes:
    buffer = io.BytesIO()
    drawn.savefig(buffer, format="png", metadata={"Software": None})
    return buffer.getvalue()
