"""The trojan benchmark."""

from typing import Any

import click

import idadv
from idadv.commands import options
from idadv.commands.output import Result, command, table

_what_to_implant = options.together(
    click.option("--suite", metavar="FILE|quick|paper", help="The trojans.  [default: the preset's standard suite]"),
    options.model,
    click.option("--arch", metavar="A", help="Take the latest model of this architecture, or train one on --data."),
    click.option(
        "--data", metavar="PATH", help="A rendered set, photos, CIFAR-10 or GTSRB.  [default: the model's set]"
    ),
    options.class_map,
    click.option("--natural", metavar="DIR", help="Holds a folder of photos for each natural feature, by its name."),
    options.scenes,
    options.backend,
    options.seed,
)


@command("implant", "trojan implant --suite mine.toml")
@options.together(_what_to_implant, options.out("The implanted suite's folder."), options.workspace)
def implant(**given: Any) -> Result:
    """Plant known bugs in a model, and measure whether each took."""
    summary = idadv.implant_trojans(**given).summary
    return Result(summary, [*implant_lines(summary), f"Models: {summary['path']}", f"Report: {summary['report']}"])


def implant_lines(summary: dict[str, Any]) -> list[str]:
    from idadv.reports import trojans

    lines = [trojans.heading(summary)]
    for each in (trojans.trojan_table(summary), trojans.model_table(summary)):
        lines += [*table(each.headings, each.rows, each.names), ""]
    return [*lines, *trojans.warnings(summary)]


COMMANDS = (click.Group("trojan", [implant], help="Plant known bugs, and score the tools that should find them."),)
