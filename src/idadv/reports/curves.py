"""Attack rate against distance, and against queries."""

import numpy as np

from idadv.reports.style import BLUE, GREY, STRATEGY_NAMES, figure, png
from idadv.search.summary import Tallies


def rate_curves(tallies: Tallies, strategy: str, budget: int) -> list[tuple[str, bytes]]:
    """A description and a PNG for each. Both count confirmed failures, over all starts."""
    lines = {
        STRATEGY_NAMES["random"]: (tallies.control, GREY, "--"),
        STRATEGY_NAMES[strategy]: (tallies.strategy, BLUE, "-"),
    }
    distances = np.array([*tallies.control.distance, *tallies.strategy.distance])
    furthest = 1.05 * distances[np.isfinite(distances)].max(initial=0.1)
    curves = []
    for measure, label, end in (
        ("distance", "Distance from the start (% of the ranges)", furthest),
        ("queries", "Queries", budget),
    ):
        with figure(4.8, 3.2) as drawn:
            axes = drawn.subplots()
            for name, (tally, colour, dashes) in reversed(lines.items()):
                values = np.sort(getattr(tally, measure))
                found = values[np.isfinite(values)]
                rates = 100 * np.arange(len(found) + 1) / len(values)
                axes.step([0, *found, end], [*rates, rates[-1]], dashes, where="post", color=colour, label=name)
            axes.set(xlabel=label, ylabel="Confirmed attack rate (%)", xlim=(0, end), ylim=(0, 102))
            axes.spines[["top", "right"]].set_visible(False)
            axes.grid(alpha=0.25)
            axes.legend(loc="best")
            curves.append((f"Confirmed attack rate against {measure}", png(drawn)))
    return curves
