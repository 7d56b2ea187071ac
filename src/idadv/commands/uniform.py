"""The uniform-data experiments."""

from typing import Any

import click

import idadv
from idadv.commands import options
from idadv.commands.output import Result, command, rates_table, table
from idadv.runs.progress import say

_SEARCH = options.together(
    options.number("--starts", 100, "Correctly classified points to attack, of both classes."),
    options.number("--generations", 1500, "The budget of each start, with 20 offspring in each."),
    click.option(
        "--strategy",
        metavar="cma|cma-diagonal",
        help="Random runs beside it.  [default: cma, or cma-diagonal above 100 dimensions]",
    ),
    options.number("--batch-size", 64_000, "The most training points in a step of SGD."),
    options.seed,
)


@command("uniform", "uniform --dim 100 --n 1000 --starts 50")
@options.number("--dim", 20, "The data's dimensions.")
@options.number("--n", 1000, "Training points, half of each class.")
@options.number("--first-step", 1.0, "The deviation of the search's first step; a cube's side is 20.")
@options.together(_SEARCH, options.spread, options.out("The search's folder."), options.workspace)
def uniform(**given: Any) -> Result:
    """Train an MLP on two uniform cubes, and search them for its failures.

    It needs no data. Class 0 is U(-10, 10) in every dimension, and class 1 is U(20, 40).
    """
    from idadv.reports.uniform import class_table, describe

    run = idadv.search_uniform(**given)
    classes = class_table(run)
    say(f"The search is in {run.path}")
    text = [describe(run), "", *rates_table([run.summary]), "", *table(classes.headings, classes.rows)]
    return Result(run.summary, [*text, f"Report: {run.report}"])


COMMANDS = (uniform,)
