"""Scoring attribution methods on an implanted suite."""

from typing import Any

import click

import idadv
from idadv.commands import options, trojan_options
from idadv.commands.output import Result, command, table

DIGEST_SHOWN = 12


@command("attribute", "trojan attribute --method my_method.py:explain")
@trojan_options.implanted
@click.option("--method", "methods", metavar="file.py:function", multiple=True, help="A method of your own to add.")
@click.option("--only", metavar="A,B", multiple=True, help="Only these built-in methods, and the two baselines.")
@click.option("--images", type=int, help="Images for each table, shared by its trojans.  [default: 32, paper 400]")
@click.option("--grid", type=int, help="Features along a side, for perturbation methods.  [default: 8, paper 14]")
@click.option("--samples", type=int, help="Evaluations a feature, for Lime and Shapley values.  [default: 5, paper 25]")
@options.together(options.seed, options.force, options.workspace)
def attribute(**given: Any) -> Result:
    """Score attribution methods by how well they find the triggers of IMPLANTED, by default the latest suite."""
    scores = idadv.score_attribution(**given)
    nothing = not scores["correlation"] and not scores["backx"]
    failure = (
        "No trojan can be scored; implant a patch, natural, Blend or ISSBA trojan that takes." if nothing else None
    )
    return Result(scores, [*lines(scores), f"Wrote {scores['report']}"], failure)


def lines(scores: dict[str, Any]) -> list[str]:
    import textwrap

    from idadv.reports import attribution_tables as tables

    text = [tables.describe_settings(scores), ""]
    for each in (*map(tables.board_table, scores["correlation"]), *map(tables.recovery_table, scores["backx"])):
        text += [*textwrap.wrap(each.caption, 110), *table(each.headings, each.rows), ""]
    suite = scores["suite"]
    hashes = {
        f"Suite {suite['name']}, version {suite['version']}": {"SHA-256": suite["sha256"]},
        "Models": scores["models"],
        "Scores": {name: method["sha256"] for name, method in scores["methods"].items()},
    }
    if any(map(tables.has_published, scores["correlation"])):
        text += textwrap.wrap(tables.PUBLISHED_NOTE, 110)
    text += tables.remarks(scores)
    for title, digests in hashes.items():
        listed = ", ".join(f"{name}={digest[:DIGEST_SHOWN]}" for name, digest in digests.items())
        text += textwrap.wrap(f"{title}: {listed}", 110, subsequent_indent="  ", break_on_hyphens=False)
    return text


COMMANDS = (attribute,)
