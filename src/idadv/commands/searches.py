"""Searches, and what is made of them."""

from typing import Any

import click

import idadv
from idadv.commands import options
from idadv.commands.output import Result, command, rates_table
from idadv.runs.progress import say

_LISTED = 20


@command("search", "search --space camera --arch vit")
@options.together(options.space, options.subject)
@click.option(
    "--starts", type=int, help="Correctly classified scenes to attack.  [default: 2000 in paper, 100 in quick]"
)
@click.option("--strategy", metavar="cma|random", default="cma", show_default=True, help="Random runs beside it.")
@click.option("--split", metavar="seen|unseen", default="seen", show_default=True, help="Which meshes.")
@options.together(options.scenes, options.backend, options.seed, options.spread)
@options.together(options.out("The search's folder."), options.workspace)
def search(**given: Any) -> Result:
    """Search for failures inside the training distribution.

    With no model named it takes the latest, and with none there it trains one first.
    """
    return search_result(idadv.search_scenes(**given))


@command("churchwindow", "churchwindow --extent 3")
@click.argument("run", required=False)
@click.option("--index", type=int, help="Which start.  [default: that of the nearest confirmed failure]")
@options.number("--extent", 1.0, "How far to look; the failure is at 1.")
@click.option("--step", type=float, help="The grid's spacing.  [default: about a hundredth of the extent]")
@options.together(options.moved_inputs, options.backend, options.seed)
@options.together(options.out("The picture, a PNG file.  [default: in the run]"), options.workspace)
def churchwindow(**given: Any) -> Result:
    """Plot the plane through a start and its failure, for RUN or the latest."""
    window = idadv.plot_church_window(**given)
    value = {"index": window.index, "picture": str(window.picture), "grid": str(window.grid), "shares": window.shares}
    shares = ", ".join(f"{share:.0%} {name}" for name, share in window.shares.items() if share)
    return Result(value, [f"Start {window.index}: {shares}.", f"Grid: {window.grid}", f"Picture: {window.picture}"])


@command("replay", "replay")
@click.argument("run", required=False)
@options.together(options.moved_inputs, options.backend, options.workspace)
def replay(**given: Any) -> Result:
    """Render and classify every start and failure of RUN, or the latest, again."""
    found = idadv.replay_run(**given)
    text = [f"Start {each['index']}, {each['what']}: now {each['now']}" for each in found["mismatches"][:_LISTED]]
    text.append(f"{found['reproduced']:,} of {found['checked']:,} starts reproduced, with their failures.")
    failure = None
    if not found["intact"]:
        failure = "results.jsonl was changed after the search; restore it, or search again with --force."
    elif found["mismatches"]:
        failure = "Some results did not reproduce; use the backend, device and versions that run.json records."
    return Result(found, text, failure)


@command("report", "report runs/searches/*/")
@click.argument("runs", nargs=-1)
@options.together(options.out("The HTML file."), options.workspace)
def report(**given: Any) -> Result:
    """Write one page for RUNS side by side, or for the latest."""
    path = idadv.write_report(**given)
    return Result({"report": str(path)}, [f"Report: {path}"])


def search_result(run: "idadv.Run") -> Result:
    say(f"The search is in {run.path}")
    return Result(run.summary, [*rates_table([run.summary]), f"Report: {run.report}"])


COMMANDS = (search, churchwindow, replay, report)
