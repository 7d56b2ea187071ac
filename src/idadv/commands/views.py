"""What only a search of views takes and prints, and the benchmark of its synthesis."""

from typing import Any

import click

import idadv
from idadv.commands import options
from idadv.commands.output import Result, captioned, command, table

_synthesis = options.together(
    click.option(
        "--reach",
        metavar="R|X,Y,Z",
        type=str,
        default=0.05,
        show_default=True,
        help="A view's largest offset, as a share of the nearest depth.",
    ),
    options.number("--planes", 16, "Planes in a view's multiplane image."),
)

OPTIONS = options.together(
    click.option(
        "--depth",
        metavar="MODEL|DIR|ramp|flat",
        default="depth-anything/Depth-Anything-V2-Small-hf",
        show_default=True,
        help="A view's depth: a monocular model, your own maps, or a stand-in.",
    ),
    click.option("--depth-kind", metavar="depth|disparity", help="Whether larger is farther or nearer, in --depth."),
    _synthesis,
    click.option("--grid", is_flag=True, help="For views: search each photo at 3 x 3 x 3 levels of --reach."),
)


def lines(run: "idadv.Run") -> list[str]:
    from idadv.targets.views.report import SUBSTITUTE, axis_records, axis_table, describe_offsets

    depth = run.provenance["depth"]
    described = [] if depth["source"] == "stand-in" else [f"Depth is {depth['description']}."]  # else the caveat has
    text = [*described, SUBSTITUTE, describe_offsets(run)]
    if run.provenance["identity"]["grid"] and run.summary["starts"]:
        text += ["", *captioned(axis_table(axis_records(run.summary["grid"])))]
    return text


@command("view", "bench view --reach 0.1")
@options.together(options.model, options.preset, options.meshes, options.size)
@options.together(options.number("--n", 200, "Scenes, each seen from four offsets."), _synthesis)
@options.together(options.backend, options.seed, options.workspace)
def view(**given: Any) -> Result:
    """Compare the view synthesis with the renderer's true depth and true moved views.

    With no model named it takes the latest, and with none there it trains one first.
    """
    found = idadv.bench_view(**given)
    rows = [
        [name, f"{each['rmse']:.1f}", *(_share(each[key]) for key in ("changed", "failures", "real"))]
        for name, each in found["methods"].items()
    ]
    text = [
        *table(["View", "RMSE", "Answer changed", "Failures", "Of those, real"], rows),
        f"{found['views']:,} views of {found['scenes']:,} scenes at {found['size']} px, with {found['model']}. "
        "RMSE is in 8-bit levels, for each lit pixel. Errors and changes are against the true view.",
        "A failure is a wrong answer from a right start, and is real if the true view is wrong too.",
        f"True views fail in {_share(found['true_failures'])}. "
        f"Of failures that the finer synthesis confirms, the real ones are {_share(found['confirmed_real'])}.",
    ]
    return Result(found, text, {"Picture": found["picture"]})


def _share(share: dict[str, Any]) -> str:
    from idadv.reports.tables import with_interval

    if not share["of"]:
        return "none"
    return f"{share['count']:,}/{share['of']:,}, {with_interval(share['rate'], share['interval'], 1)}"


BENCH = (view,)
