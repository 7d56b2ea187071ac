"""Synthesised views beside the true one, with their errors."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from idadv.reports.style import figure, png
from idadv.runs.files import atomic

_LARGEST_ERROR = 64


def draw_examples(examples: Sequence[Mapping[str, np.ndarray]], truth: str, path: Path) -> None:
    """Two rows for each example, whose uint8 images are named by the way that they were made."""
    names = list(examples[0])
    with figure(1.4 * len(names) + 0.8, 2.8 * len(examples) + 0.3) as drawn:
        panels = drawn.subplots(2 * len(examples), len(names), squeeze=False)
        for example, views, errors in zip(examples, panels[::2], panels[1::2], strict=True):
            for name, view, error in zip(names, views, errors, strict=True):
                view.imshow(example[name], interpolation="nearest")
                levels = np.abs(example[name].astype(int) - example[truth]).mean(axis=2)
                shown = error.imshow(levels, "magma", vmin=0, vmax=_LARGEST_ERROR, interpolation="nearest")
                error.set_visible(name != truth)
        for panel in panels.flat:
            panel.set_axis_off()
        for name, panel in zip(names, panels[0], strict=True):
            panel.set_title(name, fontsize=9)
        drawn.colorbar(shown, ax=panels, shrink=0.4, extend="max", label="Error against the true view, in 8-bit levels")
        with atomic(path, shared=True) as temporary:
            temporary.write_bytes(png(drawn))
