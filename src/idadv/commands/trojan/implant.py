"""The trojan benchmark."""

from typing import Any

import click

import idadv
from idadv.commands import options
from idadv.commands.output import Result, bare, command, group
from idadv.commands.trojan import attribute as trojan_attribute
from idadv.commands.trojan import options as trojan_options
from idadv.commands.trojan import search as trojan_search
from idadv.commands.trojan import synthesize as trojan_synthesis

_STAGE_LINES = {
    "attribute": trojan_attribute.lines,
    "search": trojan_search.lines,
    "synthesize": trojan_synthesis.lines,
}

_what_to_implant = options.together(
    click.option("--suite", metavar="FILE|quick|paper", help="The trojans.  [default: the preset's standard suite]"),
    options.model,
    click.option("--arch", metavar="A", help="Take the latest model of this architecture, or train one on --data."),
    options.training_data,
    options.class_map,
    click.option("--natural", metavar="DIR", help="Holds a folder of photos for each natural feature, by its name."),
    options.scenes,
    options.backend,
    options.seed,
    options.out("The implanted suite's folder."),
    options.workspace,
)


@command("implant", "trojan implant --suite mine.toml")
@_what_to_implant
def implant(**given: Any) -> Result:
    """Plant known bugs in a model, and measure whether each took."""
    summary = idadv.implant_trojans(**given).summary
    return Result(summary, _implant_lines(summary), {"Models": summary["path"], "Report": summary["report"]})


@command("bench", "trojan bench --preset quick")
@options.names("--stages", "Only these of implant, attribute, search and synthesize.")
@options.together(trojan_options.method("an attribution"), trojan_options.encoder, _what_to_implant)
def bench(**given: Any) -> Result:
    """Implant, attribute, search and synthesize, from an empty folder to one leaderboard page."""
    found = idadv.bench_trojans(**given)
    text = _implant_lines(found)
    for name, scores in found["stages"].items():
        text += [*_STAGE_LINES[name](scores), ""]
    return Result(found, text, {"Models and scores": found["path"], "Leaderboard": found["report"]})


def _implant_lines(summary: dict[str, Any]) -> list[str]:
    from idadv.trojans.implant import report as trojans

    lines = [trojans.heading(summary)]
    for each in (trojans.trojan_table(summary), trojans.model_table(summary)):
        lines += [*bare(each), ""]
    return [*lines, *trojans.warnings(summary)]


_ALL = [implant, *trojan_attribute.COMMANDS, *trojan_search.COMMANDS, *trojan_synthesis.COMMANDS, bench]
COMMANDS = (group("trojan", "Plant known bugs, and score the tools that should find them.", "trojan bench", _ALL),)
