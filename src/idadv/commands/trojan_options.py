"""Options of the commands that read an implanted suite."""

import click

from idadv.commands.options import together

implanted = together(
    click.argument("implanted", required=False),
    click.option("--arch", metavar="file.py:function", help="The suite's model, if it is your own code."),
)
