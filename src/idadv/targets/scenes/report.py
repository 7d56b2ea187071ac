"""Where failures lie: in parameter space, against the sampling density, and by class and object size."""

from typing import TYPE_CHECKING, Any

import numpy as np

from idadv.config import Config
from idadv.config.scene_parameters import SCALARS, Group, Parameter, columns_of
from idadv.reports.document import Note, Part, Picture, Plots, Section, Table
from idadv.reports.style import BLUE, PLOT_WIDTH, VERMILION, figure, png
from idadv.reports.tables import with_interval
from idadv.scenes.distribution import Distribution
from idadv.scenes.parameters import POSITION, Scenes
from idadv.search.results import Run
from idadv.search.summary import Tallies
from idadv.stats import wilson
from idadv.targets.kinds import TargetReport
from idadv.targets.scenes.space import GROUPS

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DENSITY_DRAWS = 50_000
_BINS = 8
_COLUMNS, _ROWS = 2, 3  # of panels in a picture
_DENSITY = "#E3E3E3"
_PUBLISHED_MEASURES = Note(
    "Position and look-at percentages are the published measures, as mean ± deviation: the mean change of a "
    "coordinate over 4, and over 1.2."
)

Coordinates = dict[str, np.ndarray]


def summary(run: Run) -> dict[str, Any]:
    return Tallies(run.results()).breakdowns(run.provenance["classes"])


def sections(run: Run) -> list[Section]:
    found, config = run.summary, Config.model_validate(run.provenance["config"])
    parts: list[Part] = []
    if confirmed := [line for line in run.results() if line["confirmed"]]:
        starts, failures = (Scenes.from_records([line[key] for line in confirmed]) for key in ("start", "failure"))
        drawn = Distribution.of(config).sample(0, "train", 0, _DENSITY_DRAWS)
        for part in GROUPS[found["space"]]:
            plots = _plots(*(coordinates(scenes, part) for scenes in (drawn, starts, failures)))
            caption = f"The {part} parameters of {len(confirmed):,} confirmed failures"
            parts.append(Plots([Picture(plot, f"{caption}, {n} of {len(plots)}") for n, plot in enumerate(plots, 1)]))
        parts.append(
            Note(
                "Grey is the share of training scenes in each bin; whiskers are 95% intervals. Proposals outside the "
                "support are moved to its edge, so failures may crowd there; their starts show what the model adds."
            )
        )
    for key, heading in (("by_class", "Class"), ("by_coverage", "Object covers")):
        rows = [
            [name, f"{rates['starts']:,}", with_interval(rates["confirmed_rate"], rates["interval"])]
            for name, rates in found.get(key, {}).items()
        ]
        parts += [Table([heading, "Starts", "Confirmed rate"], rows)] if rows else []
    return [Section("Where failures lie", parts)]


def coordinates(scenes: Scenes, part: Group) -> Coordinates:
    """Positions are polar. Azimuth and the sine of elevation are uniform for a uniform direction."""
    rows = scenes.camera if part == "camera" else scenes.lights[scenes.used]
    names = [_with_unit(name, each) for each in columns_of(part) for name in each.names]
    scalars = {_with_unit(each.name, each): scenes.scalar(key) for key, each in SCALARS.items() if each.group == part}
    x, y, z = rows[:, POSITION].T
    radius = np.linalg.norm(rows[:, POSITION], axis=1)
    polar = {"azimuth (degrees)": np.degrees(np.arctan2(z, x)), "sine of elevation": y / radius, "radius": radius}
    return polar | dict(zip(names[POSITION.stop :], rows.T[POSITION.stop :], strict=True)) | scalars


def _with_unit(name: str, parameter: Parameter) -> str:
    return f"{name} ({parameter.unit})" if parameter.unit else name


def _plots(drawn: Coordinates, starts: Coordinates, failures: Coordinates) -> list[bytes]:
    """A panel for the failures' directions, and one for each parameter that varies."""
    names = [None, *(name for name, values in drawn.items() if np.ptp(values) > 1e-4 * np.abs(values).max())]
    plots = []
    for first in range(0, len(names), _COLUMNS * _ROWS):
        shown = names[first : first + _COLUMNS * _ROWS]
        rows = -(-len(shown) // _COLUMNS)
        with figure(PLOT_WIDTH, height := 1.9 * rows + 0.4, fitted=False) as plot:  # fitting so many panels is slow
            plot.subplots_adjust(0.13, 0.8 / height, 0.98, 1 - 0.1 / height, wspace=0.38, hspace=0.45)
            for number, name in enumerate(shown, 1):
                axes = plot.add_subplot(rows, _COLUMNS, number)
                if name is None:
                    _directions(axes, failures)
                else:
                    _shares(axes, name, drawn[name], starts[name], failures[name])
                axes.grid(False)
                axes.locator_params(nbins=3)
            plot.legend(*axes.get_legend_handles_labels(), loc="lower center", ncols=3, borderaxespad=0)
            plots.append(png(plot))
    return plots


def _directions(axes: "Axes", failures: Coordinates) -> None:
    across, up = list(failures)[:2]
    axes.scatter(failures[across], failures[up], s=10, color=BLUE, linewidths=0)
    axes.set(xlabel=across, ylabel=up, xlim=(-180, 180), ylim=(-1, 1), facecolor=_DENSITY)


def _shares(axes: "Axes", name: str, drawn: np.ndarray, starts: np.ndarray, failures: np.ndarray) -> None:
    counts, edges = np.histogram(drawn, _BINS)
    axes.stairs(100 * counts / counts.sum(), edges, fill=True, color=_DENSITY, label="sampling density")
    middles, aside, total = (edges[:-1] + edges[1:]) / 2, (edges[1] - edges[0]) / 5, len(failures)
    found, began = (np.histogram(each.clip(edges[0], edges[-1]), edges)[0] for each in (failures, starts))
    whiskers = 100 * np.abs(np.transpose([wilson(count, total) for count in found]) - found / total)
    axes.plot(middles - aside, 100 * began / total, "x", ms=4, color=VERMILION, clip_on=False, label="starts")
    axes.errorbar(middles + aside, 100 * found / total, whiskers, fmt="o", ms=3.5, lw=1, color=BLUE, label="failures")
    axes.set(xlabel=name, ylabel="share (%)", ylim=(0, None))


def _facts(run: Run) -> dict[str, str | None]:
    made, identity = run.provenance, run.provenance["identity"]
    render, meshes, refused = identity["render"], made["meshes"], made["facts"].get("refused")
    return {
        "Scenes": f"{made['config']['preset']} preset, {render['size']} px, {render['quality']} quality, "
        f"{identity['backend']} backend",
        "Meshes": f"{len(meshes['ids'])} in {len(made['classes'])} classes, {meshes['source']['path'] or 'built in'}",
        "Unreadable": refused and f"left out: {', '.join(refused)}",
    }


REPORT = TargetReport(
    summary,
    sections,
    _facts,
    starts=lambda run: f"starts on {run.summary['split']} meshes",
    held_out="Cameras and lights lie inside the training distribution; the meshes were held out.",
    measures=_PUBLISHED_MEASURES,
)
