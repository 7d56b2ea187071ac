"""The uniform-data experiments."""

from typing import Any

import click

import idadv
from idadv.commands import options
from idadv.commands.output import Result, bare, command, search_result

_SEARCH = options.together(
    options.number("--starts", 100, "Correctly classified points to attack, of both classes."),
    options.number("--generations", 1500, "The budget of each start, with 20 offspring in each."),
    click.option(
        "--strategy",
        metavar="cma|cma-diagonal|nearest",
        help="How to search. Random search runs beside it.  [default: cma, or cma-diagonal above 100 dimensions]",
    ),
    options.number("--batch-size", 64_000, "The most training points in a step of SGD."),
    options.seed,
)


@command("uniform", "uniform --dim 100 --n 1000 --starts 50")
@options.number("--dim", 20, "The data's dimensions.")
@options.number("--n", 1000, "Training points, half of each class.")
@click.option(
    "--first-step",
    type=float,
    help="The deviation of the search's first step; a cube's side is 20. nearest has its own, 4.  [default: 1]",
)
@options.together(_SEARCH, options.spread, options.out("The search's folder."), options.workspace)
def uniform(**given: Any) -> Result:
    """Train an MLP on two uniform cubes, and search them for its failures.

    It needs no data. Class 0 is U(-10, 10) in every dimension, and class 1 is U(20, 40).
    """
    from idadv.targets.uniform.report import class_table, describe

    run = idadv.search_uniform(**given)
    return search_result(run, [describe(run), ""], ["", *bare(class_table(run))])


@command("uniform-sweep", "uniform-sweep size --dim 20,100 --n 100,1000 --starts 20")
@click.argument("experiment", metavar="[size|step|fine-tune|initialisation]", default="size")
@options.names("--dim", "The data's dimensions.  [default: 20]")
@options.names("--n", "Training points.  [default: 1000; for size, 100 to 10000]")
@options.names("--first-step", "The deviations of the search's first step.  [default: 1; for step, 0.00005 to 5]")
@click.option("--repeats", type=int, help="MLPs at each setting.  [default: 1; for initialisation, 5]")
@click.option("--tuning-starts", type=int, help="Starts whose failures fine-tune learns from.  [default: --starts]")
@options.together(_SEARCH, options.shared_shard, options.ray)
@options.together(options.out("The sweep's folder."), options.workspace)
def uniform_sweep(**given: Any) -> Result:
    """Run an experiment on uniform data, and write its page.

    \b
    size            the attack rate against dimension and training size
    step            the attack rate against the search's first step
    fine-tune       whether training on found failures removes them
    initialisation  its effect, against that of data and of batch order
    """
    from idadv.targets.uniform.sweep_report import describe, sweep_tables

    sweep = idadv.sweep_uniform(**given)
    text = [describe(sweep.summary)]
    for each in sweep_tables(sweep.summary):
        text += ["", *bare(each)]
    return Result(sweep.summary, text, {"Report": sweep.report})


COMMANDS = (uniform, uniform_sweep)
