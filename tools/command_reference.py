"""Write the generated part of docs/commands.md. It reads only what the commands declare, never click's own layout."""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path

import click

from idadv.cli import cli

PAGE = Path(__file__).parents[1] / "docs" / "commands.md"
MARK = "<!-- `make docs` writes all that follows. -->\n"
_METAVARS = {click.INT: "N", click.FLOAT: "X"}


def commands(group: click.Group = cli, prefix: str = "") -> Iterator[tuple[str, click.Command]]:
    for name, command in group.commands.items():
        if isinstance(command, click.Group):
            yield from commands(command, f"{prefix}{name} ")
        else:
            yield prefix + name, command


def page() -> str:
    written = PAGE.read_text(encoding="utf-8").partition(MARK)[0]
    index = [f"| [`{name}`](#{name.replace(' ', '-')}) | {command.short_help} |" for name, command in commands()]
    sections = [line for name, command in commands() for line in _section(name, command)]
    return "\n".join(
        [written + MARK, "## Commands", "", "| Command | What it does |", "|---|---|", *index, *sections, ""]
    )


def _section(name: str, command: click.Command) -> list[str]:
    arguments = [_argument(each) for each in command.params if isinstance(each, click.Argument)]
    rows = [_row(each) for each in command.params if isinstance(each, click.Option) and each.name != "as_json"]
    about = [_paragraph(each) for each in inspect.cleandoc(command.help or "").split("\n\n")]
    example = (command.epilog or "").partition("Example: ")[2]
    parts = [f"## {name}", *about, *([f"Arguments: `{' '.join(arguments)}`"] if arguments else [])]
    parts.append(f"```sh\n{example}\n```")
    if rows:
        parts.append("\n".join(["| Flag | Meaning | Default |", "|---|---|---|", *rows]))
    return [line for part in parts for line in ("", part)]


def _paragraph(text: str) -> str:
    """click keeps the lines of a paragraph that begins with a backspace."""
    return f"```text{text[1:]}\n```" if text.startswith("\b") else " ".join(text.split())


def _argument(argument: click.Argument) -> str:
    name = f"{argument.name}".upper() + ("..." if argument.nargs == -1 else "")
    return argument.metavar or (name if argument.required else f"[{name}]")


def _row(option: click.Option) -> str:
    value = "" if option.is_flag else f" {option.metavar or _METAVARS.get(option.type, 'TEXT')}"
    flags = ", ".join(f"`{flag}{value}`" for flag in (*option.opts, *option.secondary_opts))
    meaning, _, stated = (option.help or "").partition("  [default")
    default = option.default if option.show_default else re.sub(r"^:? ", "", stated[:-1])
    cells = (flags, meaning, "required" if option.required else str(default))
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
    print(f"Wrote {PAGE}")
