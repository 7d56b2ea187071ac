"""Rediscovering triggers by feature synthesis, and judging the pictures."""

import shlex
from typing import Any

import click

import idadv
from idadv.commands import options
from idadv.commands.output import Result, captioned, command, table, wrapped
from idadv.commands.trojan import options as trojan_options

_trojans = options.names("--trojans", "Only these trojans.  [default: all that took, off clutter]")
_syntheses = options.together(
    click.argument("implanted", required=False),
    click.option("--key", metavar="DIR", help="The key, if IMPLANTED is a blind challenge."),
    _trojans,
)


@command("synthesize", "trojan synthesize --only snafue --method examples/own_synthesis.py:coarse_patch")
@options.together(trojan_options.implanted, trojan_options.method("a synthesis"))
@options.names("--only", "Only these built-in methods, or none.")
@options.together(_trojans, trojan_options.aids, options.moved_meshes, options.backend)
@click.option("--shard", metavar="I/N", help="Do only slice I of N, from 0. The slices fill one folder.")
@options.together(options.seed, options.force, options.workspace)
def synthesize(**given: Any) -> Result:
    """Draw a suite's triggers from its models alone.

    IMPLANTED is the suite's folder, by default the latest.
    """
    made = idadv.synthesize_triggers(**given)
    rows = [
        [each["method"], f"{each['done']}/{each['of']}", f"{each['cpu_seconds']:.0f}", each["not_applicable"] or ""]
        for each in made["methods"]
    ]
    text = table(("Method", "Done", "CPU s", ""), rows)
    text += [f"Left out: {name}, as {reason}." for name, reason in made["left_out"].items()]
    text += [f"Score them with: idadv trojan judge {shlex.quote(made['path'])}"]
    nothing = "The suite has no patch, style or natural trojan that took; implant one that has."
    return Result(made, text, {"Pictures": made["report"]}, None if made["trojans"] else nothing)


@command("judge", "trojan judge --encoder facebook/dinov2-small")
@options.together(_syntheses, trojan_options.encoder, options.backend, options.seed, options.workspace)
def judge(**given: Any) -> Result:
    """Have an image encoder pick each trigger from eight options, given a method's pictures.

    IMPLANTED is a folder of syntheses, or a suite, whose latest are judged. By default it is the latest suite.
    """
    scores = idadv.judge_syntheses(**given)
    poor = "The judge gives under 0.9 for the true triggers, so the scores mean little; try another --encoder."
    return Result(scores, lines(scores), {"Report": scores["report"]}, None if scores["judge"]["calibrated"] else poor)


@command("survey", "trojan survey --out pages")
@click.option("--responses", metavar="PATH", multiple=True, help="Score this returned file, or folder of them.")
@options.names("--only", "Only these methods' pages.")
@click.option("--out", metavar="PATH", help="The folder for the pages, or for the scores.")
@options.together(_syntheses, options.seed, options.workspace)
def survey(**given: Any) -> Result:
    """Write the judge's questions as pages for people, or score the files that they send back.

    IMPLANTED is a folder of syntheses, or a suite. By default it is the latest suite.
    """
    from idadv.trojans.synthesize.survey_report import survey_table, trojan_table

    made = idadv.survey_syntheses(**given)
    if "surveys" in made:
        return Result(made, captioned(survey_table(made), trojan_table(made)), {"Report": made["report"]})
    rows = [[each["method"], f"survey-{each['survey']}.html", str(each["questions"])] for each in made["pages"]]
    wrote = {"Answers, to keep to yourself": made["answers"], "Pages; give each participant one": made["path"]}
    return Result(made, table(("Method", "Page", "Questions"), rows, 2), wrote)


@command("blind", "trojan blind --key ~/secret")
@click.option("--key", metavar="DIR", required=True, help="A new folder for the triggers. Keep it to yourself.")
@click.option("--suite", metavar="FILE|quick|paper", help="The suite to train like.  [default: the preset's]")
@options.together(options.model, options.arch, options.training_data, options.class_map, options.preset)
@options.together(options.moved_meshes, options.size, options.backend)
@click.option("--seed", type=int, help="Decides the secret triggers.  [default: random, and kept in the key]")
@options.together(options.out("The challenge's folder."), options.workspace)
def blind(**given: Any) -> Result:
    """Implant secret trojans, and write a challenge that holds the models and no trigger."""
    from idadv.trojans.implant import report as trojans

    made = idadv.blind_trojans(**given)
    text = [*captioned(trojans.trojan_table(made), trojans.model_table(made)), *trojans.warnings(made)]
    return Result(made, text, {"Key, to keep": made["key"], "Challenge, to hand out": made["path"]})


def lines(scores: dict[str, Any]) -> list[str]:
    from idadv.trojans.synthesize import report as synthesis

    if not scores["synthesis"]:
        return synthesis.remarks(scores)
    text = [*wrapped(synthesis.heading(scores)), ""]
    text += captioned(synthesis.trojan_table(scores), synthesis.method_table(scores))
    return [*text, *synthesis.warnings(scores), *synthesis.remarks(scores)]


COMMANDS = (synthesize, judge, survey, blind)
