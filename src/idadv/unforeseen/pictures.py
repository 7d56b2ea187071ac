"""Pictures of attacked images, of their spectra, and of accuracies. Images are float (3, H, W)."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from idadv.reports.document import Plot
from idadv.reports.style import BLUE, GREY, PLOT_WIDTH, VERMILION, figure
from idadv.runs.pictures import encode
from idadv.runs.progress import printable

_GAP = 2
_TITLE_HEIGHT = 22
_SHOWN_SIDE = 224

FLOOR = 1e-6  # under the logarithm, as a block pattern has frequencies that are exactly absent


@dataclass(frozen=True)
class Example:
    clean: np.ndarray
    change: np.ndarray
    change_unoptimised: np.ndarray | None
    label: str
    predicted: str
    predicted_unoptimised: str | None = None


def eight_bits(image: np.ndarray) -> np.ndarray:
    """(H, W, 3)."""
    return np.asarray((255 * image.astype(np.float32).clip(0, 1)).round(), np.uint8).transpose(1, 2, 0)


def difference(change: np.ndarray) -> np.ndarray:
    """Grey where nothing changed, and the largest change at full contrast."""
    return 0.5 + change.astype(np.float32) / (2 * float(np.abs(change).max()) or 1)


def sheet(rows: Sequence[Sequence[np.ndarray]], titles: Sequence[str] = ()) -> bytes:
    """A PNG grid. With a title for each column, small images are enlarged to make room."""
    height, width = rows[0][0].shape[1:]
    zoom, top = (max(_SHOWN_SIDE // max(height, width), 1), _TITLE_HEIGHT) if titles else (1, 0)
    down, across = zoom * height + _GAP, zoom * width + _GAP
    whole = Image.new("RGB", (len(rows[0]) * across - _GAP, top + len(rows) * down - _GAP), "white")
    for row, images in enumerate(rows):
        for column, image in enumerate(images):
            pixels = eight_bits(image).repeat(zoom, 0).repeat(zoom, 1)
            whole.paste(Image.fromarray(pixels), (column * across, top + row * down))
    for column, title in enumerate(titles):
        middle = ((column + 0.5) * across, top / 2)
        ImageDraw.Draw(whole).text(middle, printable(title)[:28], "black", ImageFont.load_default(14), anchor="mm")
    return encode(np.asarray(whole))


def spectra_plot(spectra: Mapping[str, np.ndarray], images: int) -> Plot:
    """Each is the mean of up to so many `images`."""
    stacked = np.array(list(spectra.values()))
    down, across = (np.arange(side) - side // 2 for side in stacked.shape[1:])  # in cycles an image
    cells = {"attack": np.array(list(spectra))[:, None, None], "frequency_y": down[:, None], "frequency_x": across}
    caption = (
        f"Spectra: the logarithm of each change's spectrum, averaged over channels and up to {images:,} images; "
        "low frequencies are in the middle"
    )
    columns = min(len(spectra), 4 if len(spectra) <= 8 else 6)
    rows = math.ceil(len(spectra) / columns)
    with figure(1.15 * columns * (1.5 if columns <= 4 else 1), rows * (1.6 if columns <= 4 else 1.15)) as drawn:
        for number, (name, spectrum) in enumerate(spectra.items(), 1):
            axes = drawn.add_subplot(rows, columns, number)
            bar = drawn.colorbar(axes.imshow(spectrum, cmap="viridis"), shrink=0.75)
            bar.ax.tick_params(labelsize=8)
            axes.set_title(name, fontsize=9)
            axes.set_axis_off()
        return Plot.of(drawn, caption, cells | {"log_magnitude": stacked})


def accuracy_plot(attacks: Sequence[dict[str, Any]]) -> Plot:
    columns = ("clean_accuracy", "accuracy_unoptimised", "accuracy", "interval", "published")
    records = [{"attack": each["name"]} | {key: each[key] for key in columns} for each in attacks]
    with figure(PLOT_WIDTH, 1.3 + 0.24 * len(attacks)) as drawn:
        axes = drawn.subplots()
        marks = (
            ("clean_accuracy", "clean", {"marker": "|", "color": "black", "s": 130}),
            ("accuracy_unoptimised", "unoptimised", {"marker": "s", "facecolor": "none", "edgecolor": GREY}),
            ("accuracy", "attacked, with its interval", {"marker": "o", "color": BLUE}),
            ("published", "published ResNet-50", {"marker": "x", "color": VERMILION}),
        )
        for key, label, look in marks:
            if points := [(100 * each[key], row) for row, each in enumerate(records) if each[key] is not None]:
                axes.scatter(*np.transpose(points), label=label, clip_on=False, zorder=3, **look)
        axes.hlines(range(len(attacks)), *(100 * np.transpose([each["interval"] for each in records])), color=BLUE)
        axes.set_yticks(range(len(attacks)), [each["attack"] for each in records])
        axes.set(xlabel="Accuracy (%)", xlim=(-2, 102), ylim=(len(attacks) - 0.5, -0.5))
        axes.grid(False, axis="y")
        drawn.legend(loc="outside upper center", ncols=2)
        return Plot.of(drawn, "Accuracy under each attack", records)


def log_spectra(changes: np.ndarray) -> np.ndarray:
    """(N, 3, H, W) to (N, H, W): log |FFT|, averaged over channels, with the lowest frequency in the middle."""
    magnitudes = np.abs(np.fft.fftshift(np.fft.fft2(changes.astype(np.float32)), axes=(2, 3)))
    spectra: np.ndarray = np.log(np.maximum(magnitudes, FLOOR)).mean(1)
    return spectra
