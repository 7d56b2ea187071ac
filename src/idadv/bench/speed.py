"""Error against time, for our kernel and for stock Mitsuba."""

from pathlib import Path

from idadv.reports.style import BLUE, GREY, figure, write_figure

Points = dict[str, tuple[float, float]]  # seconds an image and RMSE, by the setting's name
_BACKING = {"facecolor": "white", "linewidth": 0, "pad": 0.5}  # no line runs through a name


def draw_error_against_time(ours: Points, stock: Points, stock_name: str, published_rmse: float, path: Path) -> None:
    with figure(6.4, 4) as drawn:
        axes = drawn.subplots()
        for points, colour, marker, label in (
            (ours, BLUE, "o", "idadv, by quality"),
            (stock, GREY, "s", f"stock Mitsuba ({stock_name}), by samples"),
        ):
            axes.loglog(*zip(*points.values(), strict=True), marker=marker, color=colour, label=label)
            for name, point in points.items():
                axes.annotate(
                    name, point, xytext=(6, 4), textcoords="offset points", color=colour, fontsize=9, bbox=_BACKING
                )
        axes.axhline(published_rmse, color="black", linestyle=":", label="error of the published 512 samples")
        axes.set(xlabel="Seconds an image", ylabel="RMSE on the object, by scene (8-bit levels)")
        axes.margins(0.12)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter("{x:g}")
            axis.set_minor_formatter("")
        low, high = axes.get_ylim()
        axes.set_yticks([tick for tick in (0.5, 1, 2, 3, 5, 10, 20, 50) if low <= tick <= high])
        drawn.legend(loc="outside upper left")
        write_figure(drawn, path)
