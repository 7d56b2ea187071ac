"""How likely a failure is."""

import click

COMMANDS: tuple[click.Command, ...] = ()
