"""The attribution benchmark's part of a page: leaderboards, BackX's metrics, and a gallery of heat maps."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from idadv.attribution.score_store import EXAMPLES, SET_UPS, Store
from idadv.reports.document import Note, Part, Picture, Plots, Section, Table, Tiles
from idadv.reports.style import GREY, PLOT_WIDTH, figure, look, png
from idadv.runs.pictures import encode
from idadv.trojans.attribute import tables
from idadv.trojans.attribute.tables import Row

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CORRELATION = (
    "The score is Pearson's correlation between a method's map and the trigger's mask, on held-out images that the "
    "trigger flips. A trigger may stand out whether or not the model uses it, so two paired differences go with the "
    "score: from the same method on the clean model, and from an edge detector, which sees no model."
)
_BACKX = (
    "A map selects its top pixels, as many as the trigger has. Recall is the share of the trigger among them. Recovery "
    "puts the clean pixels back there: less success and more change in the target's probability are better. Blurring "
    "them needs no clean image, so it is a defence; its cost is the accuracy on clean images treated alike."
)
_GALLERY = (
    "The first scored image of each trojan. Red counts towards the target and blue against it, and each map has its "
    "own scale. For Blend and ISSBA the maps are absolute, of the probability."
)


def sections(scores: Row) -> list[Section]:
    remarks = [Note(text) for text in tables.remarks(scores)]
    if not scores["correlation"] and not scores["backx"]:
        return [Section("Attribution", [Note("No trojan can be scored.", warning=True), *remarks])]
    made = [Section("Attribution", [tables.describe_settings(scores), *_leaderboards(scores["correlation"]), *remarks])]
    if scores["backx"]:
        made.append(Section("BackX", [_BACKX, *map(_recovery, scores["backx"])]))
    return [*made, Section("Heat maps", [_GALLERY, *_gallery(scores)]), _hashes(scores)]


def _leaderboards(boards: Sequence[Row]) -> list[Part]:
    if not boards:
        return []
    plots = [
        _board_plot(boards, "score", "interval", "Correlation with the mask"),
        _board_plot(boards, "difference", "difference_interval", "Trojaned minus clean model"),
    ]
    parts: list[Part] = [_CORRELATION, Plots(plots)]
    for board in boards:
        notes = [Note(tables.PUBLISHED_NOTE)] if tables.has_published(board) else []
        parts.append(Section(tables.board_title(board), [tables.board_table(board), *notes]))
    return parts


def _board_plot(boards: Sequence[Row], value: str, interval: str, label: str) -> Picture:
    names = list(dict.fromkeys(row["method"] for board in boards for row in board["methods"]))
    series = {tables.board_title(board): board["methods"] for board in boards}
    with figure(PLOT_WIDTH, 1.2 + 0.3 * len(names)) as drawn:
        _dots(drawn.subplots(), names, series, value, interval, label)
        drawn.legend(loc="outside lower center", ncols=2)
        return Picture(png(drawn), f"{label}: each method's mean, with a 95% interval")


def _recovery(trojan: Row) -> Section:
    names = [row["method"] for row in tables.default_rows(trojan)]
    series = {
        f"{output}, {sign}": [row for row in trojan["methods"] if (row["output"], row["sign"]) == (output, sign)]
        for output, sign in SET_UPS
    }
    with figure(9, 1.4 + 0.42 * len(names)) as drawn:
        panels = drawn.subplots(1, 3, sharey=True)
        for axes, (metric, label) in zip(panels, tables.RECOVERY_METRICS.items(), strict=False):
            _dots(axes, names, series, metric, f"{metric}_interval", label)
            axes.set_xlim(-0.04, 1.04)
        drawn.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
        plot = Picture(png(drawn), "Each method in all six set-ups, with 95% intervals")
    caveat = "ISSBA changes every pixel. Its mask is where the change is largest, so trust success over recall."
    notes = [Note(caveat)] if trojan["kind"] == "issba" else []
    return Section(
        tables.recovery_title(trojan), [tables.recovery_table(trojan), *notes, plot, tables.sweep_table(trojan)]
    )


def _dots(axes: "Axes", names: list[str], series: dict[str, list[Row]], value: str, interval: str, label: str) -> None:
    for number, (title, rows) in enumerate(series.items()):
        places = [names.index(row["method"]) + 0.75 * ((number + 0.5) / len(series) - 0.5) for row in rows]
        colour, _, marker = look(number)
        axes.hlines(places, *np.array([row[interval] for row in rows]).T, color=colour, linewidth=0.8)
        axes.plot([row[value] for row in rows], places, marker, color=colour, markersize=4.5, label=title)
    for place in range(0, len(names), 2):
        axes.axhspan(place - 0.5, place + 0.5, color=GREY, alpha=0.08, linewidth=0)
    axes.grid(False, axis="y")
    axes.axvline(0, color=GREY, linewidth=0.6)
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel=label, ylim=(len(names) - 0.5, -0.5))


def _gallery(scores: Row) -> list[Section]:
    shown = [(name, board["methods"]) for board in scores["correlation"] for name in board["trojans"]]
    shown += [(trojan["trojan"], tables.default_rows(trojan)) for trojan in scores["backx"]]
    controlled = {board["trojans"][0] for board in scores["correlation"]}
    return [_heat_maps(scores, name, [row["method"] for row in rows], name in controlled) for name, rows in shown]


def _heat_maps(scores: Row, trojan: str, methods: list[str], with_control: bool) -> Section:
    from matplotlib import colormaps

    store, width = Store(Path(scores["path"])), scores["size"][1]
    given = store.read_pictures(EXAMPLES, trojan, width)
    first = [Picture(encode(image), title) for image, title in zip(given, ("Image", "Mask"), strict=False)]
    maps = {name: store.read_pictures(scores["methods"][name]["folder"], trojan, width) for name in methods}

    def tiles(model: int, caption: str) -> Tiles:
        coloured = [
            Picture(encode(colormaps["RdBu_r"](each[model], bytes=True)), _in_words(name), f"The heat map of {name}")
            for name, each in maps.items()
            if each
        ]
        return Tiles([*first, *coloured], caption)

    return Section(trojan, [tiles(0, "Trojaned model"), tiles(1, "Clean model")] if with_control else [tiles(0, "")])


def _in_words(name: str) -> str:
    """So that a long name wraps between its words."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "\N{ZERO WIDTH SPACE}", name)


def _hashes(scores: Row) -> Section:
    suite = scores["suite"]
    rows = [
        [f"Suite {suite['name']}, version {suite['version']}", suite["sha256"]],
        *([f"Model {name}", digest] for name, digest in scores["models"].items()),
        *([f"Scores of {name}", method["sha256"]] for name, method in scores["methods"].items()),
    ]
    return Section("Hashes of the attribution scores", [Table(["", "SHA-256"], rows, names=2)])
