"""Rediscovering triggers by feature synthesis, and judging the pictures."""

import shlex
import textwrap
from typing import Any

import click

import idadv
from idadv.commands import options, trojan_options
from idadv.commands.output import Result, command, table

encoder = click.option(
    "--encoder",
    metavar="NAME",
    help="clip:ARCH/WEIGHTS or facebook/dinov2-small.  [default: clip:ViT-B-32/openai if it loads, else DINOv2]",
)
_aids = options.together(
    click.option("--corpus", metavar="DIR", help="Photos to take patches from.  [default: built-in pictures]"),
    click.option("--generator", metavar="file.py:function", help="A pretrained one.  [default: trained on the corpus]"),
    options.preset,
    options.number("--effort", 1.0, "Multiplies every method's steps."),
)
_trojans = click.option(
    "--trojans", metavar="A,B", multiple=True, help="Only these.  [default: all that took, off clutter]"
)
_meshes = click.option("--meshes", metavar="DIR", help="The meshes, if they have moved.")
_data = click.option(
    "--data", metavar="PATH", help="A rendered set, photos, CIFAR-10 or GTSRB.  [default: the model's set]"
)
_syntheses = options.together(
    click.argument("implanted", required=False),
    click.option("--key", metavar="DIR", help="The key, if IMPLANTED is a blind challenge."),
    _trojans,
)


@command("synthesize", "trojan synthesize --only snafue --method my_method.py:synthesize")
@trojan_options.implanted
@click.option("--method", "methods", metavar="file.py:function", multiple=True, help="A method of your own to add.")
@click.option("--only", metavar="A,B", multiple=True, help="Only these built-in methods, or none.")
@options.together(_trojans, _aids, _meshes, options.backend)
@click.option("--shard", metavar="I/N", help="Do only slice I of N, from 0. The slices fill one folder.")
@options.together(options.seed, options.force, options.workspace)
def synthesize(**given: Any) -> Result:
    """Draw the triggers of IMPLANTED, by default the latest suite, from its models alone."""
    made = idadv.synthesize_triggers(**given)
    rows = [
        [each["method"], f"{each['done']}/{each['of']}", f"{each['cpu_seconds']:.0f}", each["not_applicable"] or ""]
        for each in made["methods"]
    ]
    text = table(("Method", "Done", "CPU s", ""), rows)
    text += [f"Left out: {name}, as {reason}." for name, reason in made["left_out"].items()]
    text += [f"Pictures: {made['report']}", f"Score them with: idadv trojan judge {shlex.quote(made['path'])}"]
    nothing = "The suite has no patch, style or natural trojan that took; implant one that has."
    return Result(made, text, None if made["trojans"] else nothing)


@command("judge", "trojan judge --encoder facebook/dinov2-small")
@options.together(_syntheses, encoder, options.backend, options.seed, options.workspace)
def judge(**given: Any) -> Result:
    """Have an image encoder pick each trigger from eight options, given a method's pictures.

    IMPLANTED is a folder of syntheses, or a suite, whose latest are judged. By default it is the latest suite.
    """
    scores = idadv.judge_syntheses(**given)
    poor = "The judge gives under 0.9 for the true triggers, so the scores mean little; try another --encoder."
    return Result(
        scores, [*lines(scores), f"Report: {scores['report']}"], None if scores["judge"]["calibrated"] else poor
    )


@command("survey", "trojan survey --responses answers/")
@click.option("--responses", metavar="PATH", multiple=True, help="Score this returned file, or folder of them.")
@click.option("--only", metavar="A,B", multiple=True, help="Only these methods' pages.")
@click.option("--out", metavar="PATH", help="The folder for the pages, or for the scores.")
@options.together(_syntheses, options.seed, options.workspace)
def survey(**given: Any) -> Result:
    """Write the judge's questions as pages for people, or score the files that they send back."""
    from idadv.reports.survey import survey_table, trojan_table

    made = idadv.survey_syntheses(**given)
    if "surveys" in made:
        return Result(made, [*_tables(survey_table(made), trojan_table(made)), f"Report: {made['report']}"])
    rows = [[each["method"], f"survey-{each['survey']}.html", str(each["questions"])] for each in made["pages"]]
    text = [f"Pages; give each participant one: {made['path']}", f"Answers, to keep to yourself: {made['answers']}"]
    return Result(made, [*table(("Method", "Page", "Questions"), rows, 2), *text])


@command("blind", "trojan blind --key ~/secret")
@click.option("--key", metavar="DIR", required=True, help="A new folder for the triggers. Keep it to yourself.")
@click.option("--suite", metavar="FILE|quick|paper", help="The suite to train like.  [default: the preset's]")
@options.together(options.model, options.arch, _data, options.class_map, options.preset, _meshes)
@options.together(options.size, options.backend)
@click.option("--seed", type=int, help="Decides the secret triggers.  [default: random, and kept in the key]")
@options.together(options.out("The challenge's folder."), options.workspace)
def blind(**given: Any) -> Result:
    """Implant secret trojans, and write a challenge that holds the models and no trigger."""
    from idadv.reports import trojans

    made = idadv.blind_trojans(**given)
    text = [*_tables(trojans.trojan_table(made), trojans.model_table(made)), *trojans.warnings(made)]
    return Result(made, [*text, f"Challenge, to hand out: {made['path']}", f"Key, to keep: {made['key']}"])


@command("snafue", "snafue --source chair --target table --corpus ~/photos")
@click.option("--source", metavar="CLASS", help="The images' true class.  [default: the most confused]")
@click.option("--target", metavar="CLASS", help="The wrong answer.  [default: the most confused]")
@options.number("--pairs", 3, "How many pairs to attack, where a class is not given.")
@options.together(options.model, options.arch, _data, options.class_map, _meshes, options.size)
@click.option("--trojan", metavar="NAME", help="Attack this trojan's model; --model is then a suite, or the latest.")
@_aids
@click.option("--captioner", metavar="NAME", help="A Hugging Face captioner, such as BLIP, or an image classifier.")
@click.option("--look-alikes", is_flag=True, help="Keep patches that the model takes for the target by themselves.")
@options.together(options.backend, options.seed, options.out("The result's folder."), options.workspace)
def snafue(**given: Any) -> Result:
    """Find natural patches that make a model take one class for another."""
    from idadv.reports import snafue

    found = idadv.run_snafue(**given)
    text = _tables(snafue.table(found))
    for pair in found["pairs"]:
        origins = ", ".join(dict.fromkeys(patch["origin"] for patch in pair["patches"]))
        text += textwrap.wrap(f"From {pair['source']} to {pair['target']}: {origins}.", 110, break_on_hyphens=False)
    return Result(found, [*text, *snafue.remarks(found), f"Patches: {found['path']}", f"Report: {found['report']}"])


def lines(scores: dict[str, Any]) -> list[str]:
    from idadv.reports import synthesis

    if not scores["synthesis"]:
        return synthesis.remarks(scores)
    text = [*textwrap.wrap(synthesis.heading(scores), 110), ""]
    text += _tables(synthesis.trojan_table(scores), synthesis.method_table(scores))
    return [*text, *synthesis.warnings(scores), *synthesis.remarks(scores)]


def _tables(*tables: Any) -> list[str]:
    parts = ([*textwrap.wrap(each.caption, 110), *table(each.headings, each.rows, each.names), ""] for each in tables)
    return [line for part in parts for line in part]


COMMANDS = (synthesize, judge, survey, blind)
