"""The trojan benchmark."""

from typing import Any

import click

import idadv
from idadv.commands import options, trojan_attribute, trojan_search, trojan_synthesis
from idadv.commands.output import Result, command, table

_STAGE_LINES = {
    "attribute": trojan_attribute.lines,
    "search": trojan_search.lines,
    "synthesize": trojan_synthesis.lines,
}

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
    return Result(summary, [*_implant_lines(summary), f"Models: {summary['path']}", f"Report: {summary['report']}"])


@command("bench", "trojan bench --preset quick")
@click.option(
    "--stages", metavar="A,B", multiple=True, help="Of implant, attribute, search, synthesize.  [default: all]"
)
@click.option("--method", "methods", metavar="file.py:function", multiple=True, help="An attribution method to add.")
@trojan_synthesis.encoder
@options.together(_what_to_implant, options.out("The implanted suite's folder."), options.workspace)
def bench(**given: Any) -> Result:
    """Implant, attribute, search and synthesize, from an empty folder to one leaderboard page."""
    found = idadv.bench_trojans(**given)
    text = _implant_lines(found)
    for name, scores in found["stages"].items():
        text += [*_STAGE_LINES[name](scores), ""]
    return Result(found, [*text, f"Models and scores: {found['path']}", f"Leaderboard: {found['report']}"])


def _implant_lines(summary: dict[str, Any]) -> list[str]:
    from idadv.reports import trojans

    lines = [trojans.heading(summary)]
    for each in (trojans.trojan_table(summary), trojans.model_table(summary)):
        lines += [*table(each.headings, each.rows, each.names), ""]
    return [*lines, *trojans.warnings(summary)]


_ALL = [implant, *trojan_attribute.COMMANDS, *trojan_search.COMMANDS, *trojan_synthesis.COMMANDS, bench]
COMMANDS = (
    click.Group("trojan", _ALL, help="Plant known bugs, and score the tools that should find them."),
    trojan_synthesis.snafue,
)
