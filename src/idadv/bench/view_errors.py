"""Synthesised views beside the true one, with their errors."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from idadv.reports.style import figure, write_figure

_LARGEST_ERROR = 64


def draw_examples(examples: Sequence[Mapping[str, np.ndarray]], truth: str, path: Path) -> None:
    """Two rows for each example, whose uint8 images are named by the way that they were made."""
    names = list(examples[0])
    with figure(1.4 * len(names) + 0.8, 2.8 * len(examples) + 0.3) as drawn:
        panels = drawn.subplots(2 * len(examples), gridspec_kw={"hspace": 0})
        strip = {"extent": (0, len(names), 0, 1), "interpolation": "nearest"}
        for example, above, below in zip(examples, panels[::2], panels[1::2], strict=True):
            views = np.hstack(list(example.values()))
            errors = np.abs(views.astype(int) - np.hstack([example[truth]] * len(names))).mean(axis=2)
            above.imshow(views, **strip)
            shown = below.imshow(errors, "magma", vmin=0, vmax=_LARGEST_ERROR, **strip)
        for panel in panels:
            panel.vlines(range(1, len(names)), 0, 1, "white")
            panel.set_axis_off()
        for column, name in enumerate(names):
            panels[0].text(column + 0.5, 1.05, name, ha="center", fontsize=9)
        drawn.colorbar(shown, ax=panels, shrink=0.4, extend="max", label="Error against the true view, in 8-bit levels")
        write_figure(drawn, path)
