"""Options that the trojan commands and `snafue` share."""

import click

from idadv.commands import options


def method(kind: str) -> options.Decorator:
    return click.option(
        "--method", "methods", metavar="file.py:function", multiple=True, help=f"Add {kind} method of your own."
    )


implanted = options.together(
    click.argument("implanted", required=False),
    click.option("--arch", metavar="file.py:function", help="The suite's model, if it is your own code."),
)
encoder = click.option(
    "--encoder",
    metavar="NAME",
    help="The judge: clip:ARCH/WEIGHTS or facebook/dinov2-small.  [default: clip:ViT-B-32/openai, else DINOv2]",
)
aids = options.together(
    click.option("--corpus", metavar="DIR", help="Photos to take patches from.  [default: built-in pictures]"),
    click.option(
        "--generator", metavar="file.py:function", help="A pretrained generator.  [default: one trained on the corpus]"
    ),
    options.preset,
    options.number("--effort", 1.0, "Multiplies every method's steps."),
)
