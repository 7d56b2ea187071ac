"""Scoring attribution methods on an implanted suite."""

from typing import Any

import click

import idadv
from idadv.commands import options
from idadv.commands.output import DIGEST_SHOWN, Result, captioned, command, wrapped
from idadv.commands.trojan import options as trojan_options


@command("attribute", "trojan attribute --method examples/own_attribution.py:rise")
@options.together(trojan_options.implanted, trojan_options.method("an attribution"))
@options.names("--only", "Only these built-in methods, and the two baselines.")
@click.option(
    "--n",
    "--images",
    "images",
    type=int,
    help="Images for each table, shared by its trojans.  [default: 32, paper 400]",
)
@click.option(
    "--cells",
    "--grid",
    "grid",
    type=int,
    help="Features along a side, for perturbation methods.  [default: 8, paper 14]",
)
@click.option("--samples", type=int, help="Evaluations a feature, for Lime and Shapley values.  [default: 5, paper 25]")
@options.together(options.seed, options.force, options.workspace)
def attribute(**given: Any) -> Result:
    """Score attribution methods by how well they find a suite's triggers.

    IMPLANTED is the suite's folder, by default the latest.
    """
    scores = idadv.score_attribution(**given)
    nothing = not scores["correlation"] and not scores["backx"]
    failure = (
        "No trojan can be scored; implant a patch, natural, Blend or ISSBA trojan that takes." if nothing else None
    )
    return Result(scores, lines(scores), {"Report": scores["report"]}, failure)


def lines(scores: dict[str, Any]) -> list[str]:
    from idadv.trojans.attribute import tables

    text = [tables.describe_settings(scores), ""]
    text += captioned(*map(tables.board_table, scores["correlation"]), *map(tables.recovery_table, scores["backx"]))
    suite = scores["suite"]
    hashes = {
        f"Suite {suite['name']}, version {suite['version']}": {"SHA-256": suite["sha256"]},
        "Models": scores["models"],
        "Scores": {name: method["sha256"] for name, method in scores["methods"].items()},
    }
    if any(map(tables.has_published, scores["correlation"])):
        text += wrapped(tables.PUBLISHED_NOTE)
    text += tables.remarks(scores)
    for title, digests in hashes.items():
        listed = ", ".join(f"{name}={digest[:DIGEST_SHOWN]}" for name, digest in digests.items())
        text += wrapped(f"{title}: {listed}", indent="  ")
    return text


COMMANDS = (attribute,)
