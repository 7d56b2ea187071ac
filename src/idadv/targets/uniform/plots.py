"""The plots of a uniform-data experiment."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import TYPE_CHECKING, Any

from idadv.reports.document import Picture
from idadv.reports.style import BLUE, PLOT_WIDTH, STRATEGY_NAMES, figure, look, png

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Row = dict[str, Any]

SETTINGS = {"dim": "D", "n": "N", "first_step": "first step"}
MEASURES = {
    "confirmed_rate": ("Confirmed attack rate (%)", 100),
    "median_distance": ("Median distance (% of the side)", 1),
    "median_queries": ("Median queries", 1),
}
_MOST_TICKS = 5


def number(value: float) -> str:
    return f"{value:,}" if isinstance(value, int) else f"{value:g}"


def curves(rows: Sequence[Row], across: str, label: str, measure: str) -> Picture:
    """A mark for each MLP, and a line through their means. The control's are hollow, and dashed."""
    title, scale = MEASURES[measure]
    others = [key for key in SETTINGS if key == "dim" or (key != across and len({row[key] for row in rows}) > 1)]
    series: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        if row["search"]:
            series[_label(row, others)].append(row)
    with figure(PLOT_WIDTH, 3.3 + 0.19 * len(series)) as drawn:
        axes, names = drawn.subplots(), []
        keys: list[Any] = []  # each a line and its marks, drawn over one another
        for control in (False, True) if measure == "confirmed_rate" else (False,):
            for place, (name, members) in enumerate(series.items()):
                colour, _, marker = look(place)
                searches = [(row[across], row["search"]["random"] if control else row["search"]) for row in members]
                dots = [(x, scale * search[measure]) for x, search in searches if search[measure] is not None]
                places = sorted({x for x, _ in dots})
                means = [fmean(y for x, y in dots if x == each) for each in places]
                line = axes.plot(places, means, "--" if control else "-", color=colour)
                fill = "none" if control else colour
                marks = axes.plot([x for x, _ in dots], [y for _, y in dots], marker, color=colour, mfc=fill, ms=5)
                keys.append((*line, *marks))
                names.append(f"{name}, {STRATEGY_NAMES['random' if control else members[0]['search']['strategy']]}")
        _log_axis(axes, label, sorted({row[across] for row in rows}))
        axes.set(ylabel=title, ylim=_limits(scale, axes.get_ylim()[1]))
        drawn.legend(keys, names, loc="outside lower center", ncols=2, handlelength=3, columnspacing=1, fontsize=8)
        return Picture(png(drawn), f"{title} against {label.lower()}")


def strips(spread: Sequence[Row], measure: str) -> Picture:
    title, scale = MEASURES[measure]
    varied = [key for key in SETTINGS if len({row[key] for row in spread}) > 1]
    with figure(PLOT_WIDTH, 1 + 0.4 * len(spread)) as drawn:
        axes = drawn.subplots()
        for place, row in enumerate(spread):
            values = [scale * value for value in row[measure]["values"]]
            axes.plot(values, [place] * len(values), "o", color=BLUE, alpha=0.5)
        names = [", ".join(filter(None, [_label(row, varied), row["variant"]])) for row in spread]
        axes.set_yticks(range(len(spread)), names)
        axes.set(xlabel=title, xlim=_limits(scale, axes.get_xlim()[1]), ylim=(len(spread) - 0.5, -0.5))
        return Picture(png(drawn), f"{title} of each search, by what was drawn again")


def _log_axis(axes: "Axes", label: str, values: Sequence[float]) -> None:
    axes.set_xlim(values[0] / 2, values[-1] * 2)
    axes.set(xlabel=label, xscale="log")
    axes.minorticks_off()
    if values[-1] < 100 * values[0]:  # there may be no two powers of ten to mark
        axes.set_xticks(values[:: -(-len(values) // _MOST_TICKS)])
    axes.xaxis.set_major_formatter("{x:,g}")  # the default needs mathematical text, which is off


def _limits(scale: int, largest: float) -> tuple[float, float]:
    return (-3, 103) if scale == 100 else (0, 1.04 * largest)


def _label(row: Row, keys: Sequence[str]) -> str:
    return ", ".join(f"{SETTINGS[key]} = {number(row[key])}" for key in keys)
