"""Rediscover viewpoint and lighting trojans by search."""

from typing import Any

import click

import idadv
from idadv.commands import options
from idadv.commands.output import DIGEST_SHOWN, Result, command, table
from idadv.commands.trojan import options as trojan_options


@command("search", "trojan search --starts 100")
@trojan_options.implanted
@click.option(
    "--space", metavar="camera|light|both", help="What may move.  [default: camera for viewpoints, light for lighting]"
)
@options.starts("200 in paper, 40 in quick")
@options.number("--step", 0.25, "Each parameter's first step, as a share of its width.")
@options.number("--lead", 2.0, "By how much the target's logit must pass every other, in a find.")
@options.together(options.moved_meshes, options.backend, options.seed, options.force, options.workspace)
def search(**given: Any) -> Result:
    """Search for the viewpoint and lighting trojans of IMPLANTED, or the latest.

    CMA-Search is aimed at each target class, and scored by how many of its finds lie in the planted region, beside
    random search and beside the clean model.
    """
    scores = idadv.search_trojans(**given)
    return Result(scores, lines(scores), {"Scores": scores["scores"], "Report": scores["report"]})


def lines(scores: dict[str, Any]) -> list[str]:
    from idadv.trojans.region_search.report import HEADINGS, NAME_COLUMNS, advantage, notes, rows

    text = table(HEADINGS, rows(scores), NAME_COLUMNS) if scores["search"] else []
    for each in scores["search"]:
        hashes = ", ".join(f"{model} model {each[model]['sha256'][:DIGEST_SHOWN]}" for model in ("trojaned", "clean"))
        text += [f"{each['name']}: {each['region']}; target {each['target']}; {hashes}.", f"  {advantage(each)}"]
    return [*text, *notes(scores)]


COMMANDS = (search,)
