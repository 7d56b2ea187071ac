"""Where failures lie: in parameter space, against the sampling density, and by class and object size."""

from typing import Any

import numpy as np

from idadv.config import Config
from idadv.reports.document import Note, Picture, Section, Table
from idadv.reports.style import BLUE, VERMILION, figure, png
from idadv.reports.tables import with_interval
from idadv.scenes.distribution import Distribution
from idadv.scenes.parameters import CAMERA_NAMES, LIGHT_NAMES, POSITION, Scenes
from idadv.search.stored import Run
from idadv.search.summary import Tallies
from idadv.stats import wilson

_DENSITY_DRAWS = 50_000
_BINS = 8
_COLUMNS = 4


def summary(run: Run) -> dict[str, Any]:
    return Tallies(run.results()).breakdowns(run.provenance["classes"])


def sections(run: Run) -> list[Section]:
    space, config = run.summary["space"], Config.model_validate(run.provenance["config"])
    parts: list[Any] = []
    if confirmed := [line for line in run.results() if line["confirmed"]]:
        starts, failures = (Scenes.from_records([line[key] for line in confirmed]) for key in ("start", "failure"))
        drawn = Distribution(config.camera, config.lights).sample(0, "train", 0, _DENSITY_DRAWS)
        for part in ("camera", "light") if space == "both" else (space,):
            plot = _plot(*(coordinates(scenes, part) for scenes in (drawn, starts, failures)))
            parts.append(Picture(plot, f"The {part} parameters of {len(confirmed):,} confirmed failures"))
        parts.append(
            Note(
                "Grey is the share of training scenes in each bin; whiskers are 95% intervals. Proposals outside the "
                "support are moved to its edge, so failures may crowd there; their starts show what the model adds."
            )
        )
    breakdowns = summary(run)
    for key, heading in (("by_class", "Class"), ("by_coverage", "Object covers")):
        rows = [
            [name, f"{rates['starts']:,}", with_interval(rates["confirmed_rate"], rates["interval"])]
            for name, rates in breakdowns.get(key, {}).items()
        ]
        parts += [Table([heading, "Starts", "Confirmed rate"], rows)] if rows else []
    return [Section("Where failures lie", parts)]


def coordinates(scenes: Scenes, part: str) -> dict[str, np.ndarray]:
    """Positions are polar. Azimuth and the sine of elevation are uniform for a uniform direction."""
    rows, names = (scenes.camera, CAMERA_NAMES) if part == "camera" else (scenes.lights[scenes.used], LIGHT_NAMES)
    x, y, z = rows[:, POSITION].T
    radius = np.linalg.norm(rows[:, POSITION], axis=1)
    polar = {"azimuth (degrees)": np.degrees(np.arctan2(z, x)), "sine of elevation": y / radius, "radius": radius}
    return polar | dict(zip(names[POSITION.stop :], rows.T[POSITION.stop :], strict=True))


def _plot(drawn: dict[str, np.ndarray], starts: dict[str, np.ndarray], failures: dict[str, np.ndarray]) -> bytes:
    names = [name for name, values in drawn.items() if np.ptp(values) > 1e-4 * np.abs(values).max()]
    rows = -(-(len(names) + 1) // _COLUMNS)
    with figure(10, height := 2.1 * rows + 0.4, fitted=False) as plot:  # fitting so many panels is slow
        plot.subplots_adjust(0.07, 0.5 / height, 0.99, 1 - 0.45 / height, wspace=0.32, hspace=0.42)
        sky, *panels = (plot.add_subplot(rows, _COLUMNS, number + 1) for number in range(len(names) + 1))
        across, up = list(drawn)[:2]
        sky.scatter(failures[across], failures[up], s=6, color=BLUE, linewidths=0)
        sky.set(xlabel=across, ylabel=up, xlim=(-180, 180), ylim=(-1, 1), facecolor="#E3E3E3")
        for axes, name in zip(panels, names, strict=True):
            counts, edges = np.histogram(drawn[name], _BINS)
            axes.stairs(100 * counts / counts.sum(), edges, fill=True, color="#E3E3E3", label="sampling density")
            middles, total = (edges[:-1] + edges[1:]) / 2, len(failures[name])
            found, began = (np.histogram(each[name].clip(*edges[[0, -1]]), edges)[0] for each in (failures, starts))
            whiskers = 100 * np.abs(np.transpose([wilson(count, total) for count in found]) - found / total)
            axes.errorbar(middles, 100 * found / total, whiskers, fmt="o", ms=4, lw=1, color=BLUE, label="failures")
            axes.plot(middles, 100 * began / total, "x", ms=5, color=VERMILION, label="their starts")
            axes.set(xlabel=name, ylabel="share (%)", ylim=(0, None))
            axes.spines[["top", "right"]].set_visible(False)
        for axes in plot.axes:
            axes.locator_params(nbins=3)
        plot.legend(*panels[0].get_legend_handles_labels(), loc="upper center", ncols=3)
        return png(plot)
