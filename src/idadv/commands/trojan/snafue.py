"""Natural adversarial patches, for any model."""

from typing import Any

import click

import idadv
from idadv.commands import options
from idadv.commands.output import Result, captioned, command, wrapped
from idadv.commands.trojan import options as trojan_options


@command("snafue", "snafue --source chair --target table --corpus ~/photos")
@click.option("--source", metavar="CLASS", help="The images' true class.  [default: the most confused]")
@click.option("--target", metavar="CLASS", help="The wrong answer.  [default: the most confused]")
@options.number("--pairs", 3, "How many pairs to attack, where a class is not given.")
@options.together(
    options.model, options.arch, options.training_data, options.class_map, options.moved_meshes, options.size
)
@click.option("--trojan", metavar="NAME", help="Attack this trojan's model; --model is then a suite, or the latest.")
@trojan_options.aids
@click.option("--captioner", metavar="NAME", help="A Hugging Face captioner, such as BLIP, or an image classifier.")
@click.option("--look-alikes", is_flag=True, help="Keep patches that the model takes for the target by themselves.")
@options.together(options.backend, options.seed, options.out("The result's folder."), options.workspace)
def snafue(**given: Any) -> Result:
    """Find natural patches that make a model take one class for another."""
    from idadv.trojans.snafue import report as snafue

    found = idadv.run_snafue(**given)
    text = captioned(snafue.table(found))
    for pair in found["pairs"]:
        origins = ", ".join(dict.fromkeys(patch["origin"] for patch in pair["patches"]))
        text += wrapped(f"From {pair['source']} to {pair['target']}: {origins}.")
    return Result(found, [*text, *snafue.remarks(found)], {"Patches": found["path"], "Report": found["report"]})


COMMANDS = (snafue,)
