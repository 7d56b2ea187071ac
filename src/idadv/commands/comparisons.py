"""Commands that compare models."""

from typing import Any

import click

import idadv
from idadv.commands import options
from idadv.commands.output import Result, bare, command, shard_result, wrapped
from idadv.runs.progress import warn

_out = options.together(options.out("The comparison's folder."), options.workspace)


@command("study", "study studies/scenes-quick.toml")
@click.argument("file")
@click.option("--meshes", metavar="DIR", help="The meshes, in place of the file's.")
@click.option("--data", metavar="DIR", help="The photos or videos, in place of the file's.")
@options.together(options.backend, options.shared_shard, options.ray, _out)
def study(**given: Any) -> Result:
    """Train and search the grid of models in FILE, and compare them on one page.

    Finished steps are reused; --force replaces only the page and its tables.
    """
    found = idadv.run_study(**given)
    return shard_result(given["shard"], given["workspace"]) if found is None else _result(found)


@command("harden", "harden --vote 5")
@click.option("--model", metavar="M", help="A checkpoint.  [default: the latest]")
@options.together(options.arch, options.space, options.strategy)
@click.option("--starts", type=int, help="Fresh starts that judge each model.  [default: 2000 in paper, 100 in quick]")
@options.number("--train-starts", 300, "Starts whose failures are trained on.")
@options.number("--n", 8000, "Extra images for each repair.")
@options.number("--epochs", 2, "Passes over them.")
@options.number("--vote", 3, "Also classify by this many nearby views; 1 leaves that out.")
@options.number("--test-images", 2000, "New views for clean accuracy.")
@options.together(options.meshes, options.backend, options.seed, options.ray, _out)
def harden(**given: Any) -> Result:
    """Try repairs on a model, and judge each by a fresh search, beside plain extra training."""
    return _result(idadv.harden_model(**given))


@command("transfer", "transfer runs/searches/*-camera-*/")
@click.argument("runs", nargs=-1, required=True)
@click.option("--model", metavar="M", multiple=True, help="Each model that has moved or is your own code.")
@click.option("--arch", metavar="file.py:function", multiple=True, help="Each architecture that is your own code.")
@options.together(options.moved_meshes, options.moved_data, options.moved_depth)
@options.together(options.backend, options.seed, _out)
def transfer(**given: Any) -> Result:
    """Show the failures of each of RUNS to the others' models."""
    return _result(idadv.measure_transfer(**given))


def _result(found: "idadv.Comparison") -> Result:
    from idadv.studies import report as comparison

    summary, text = found.summary, []
    for name, make in comparison.TABLES.items():
        if name in summary:
            shown = make(summary[name])
            text += [*bare(shown), *wrapped(shown.caption), ""]
    repaired = {f"Model, {row['model']}": row["path"] for row in summary.get("accuracy", ()) if "path" in row}
    wrote = repaired | {"Tables and plots, as CSV, LaTeX and PNG": found.path, "Report": found.report}
    warn(found.warnings)
    return Result(summary | {"report": str(found.report), "warnings": found.warnings}, text, wrote)


COMMANDS = (study, harden, transfer)
