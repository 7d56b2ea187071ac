"""A newcomer's first commands."""

from typing import Any

import idadv
from idadv.commands import options
from idadv.commands.models import accuracy_table
from idadv.commands.output import Result, command, rates_table, table


@command("demo", "demo")
@options.number("--n", 30_000, "Training images.")
@options.number("--starts", 100, "Starts in each space.")
@options.together(options.meshes, options.backend, options.seed, options.workspace)
def demo(**given: Any) -> Result:
    """Render, train, search and plot, in minutes and with no download."""
    made = idadv.run_demo(**given)
    summaries = [run.summary for run in made.searches]
    value = made.accuracy | {summary["space"]: summary for summary in summaries} | {"report": str(made.report)}
    return Result(value, [*accuracy_table(made.accuracy), "", *rates_table(summaries), ""], {"Report": made.report})


@command("doctor", "doctor")
def doctor() -> Result:
    """Check backends, LLVM, OptiX and GPU, and say how to mend each."""
    found = idadv.check_setup()
    rows = []
    for check in found["checks"]:
        rows.append([check["name"], "ok" if check["ok"] else "missing", check["detail"]])
        if not check["ok"]:
            rows.append(["", "fix:", check["remedy"]])
    versions = ", ".join(f"{name} {version}" for name, version in found["versions"].items())
    default = f"Rendering uses the {found['backend']} backend, with {found['threads']} threads."
    return Result(found, [*table(["Check", "State", "Detail"], rows, names=3), "", versions, default])


COMMANDS = (demo, doctor)
