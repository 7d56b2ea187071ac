"""Where a model fails."""

import click

COMMANDS: tuple[click.Command, ...] = ()
