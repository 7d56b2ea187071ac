"""The script behind `make gpu`. `make gpu BACKEND=llvm` runs it whole, which takes minutes."""

import json
import runpy
import sys

import pytest
from click.testing import CliRunner
from support import ROOT

from idadv.cli import cli

SCRIPT = ROOT / "tools" / "gpu_check.py"
tool = runpy.run_path(str(SCRIPT))


def test_the_limits_on_a_card_add_up_to_under_nine_minutes():
    assert sum(step.seconds for step in tool["steps"]("cuda", None)) < 9 * 60


def test_a_step_that_fails_or_hangs_does_not_stop_the_rest(tmp_path):
    programs = {"hangs": "import time; time.sleep(600)", "fails": "raise SystemExit('no card')", "works": "print([7])"}
    todo = [
        tool["Step"](name, 1 if name == "hangs" else 60, [sys.executable, "-c", code])
        for name, code in programs.items()
    ]
    records = list(tool["run_steps"](todo, tmp_path, tmp_path))
    assert [record["status"] for record in records] == ["timed out", "failed", "passed"]
    assert records[2]["result"] == [7]
    assert records[2]["limit"] == pytest.approx(120 - records[1]["seconds"])
    assert json.loads((tmp_path / "gpu.json").read_text())["steps"] == records
    assert "\nno card\n" in (tmp_path / "gpu.log").read_text()


@pytest.mark.parametrize("backend", ["cuda", "llvm"])
def test_every_step_names_a_command_and_flags_that_exist(backend, tmp_path):
    commands = [step.command[3:] for step in tool["steps"](backend, tmp_path) if step.command[:3] == tool["IDADV"]]
    assert len(commands) == 13
    for words in commands:
        assert CliRunner().invoke(cli, [*words, "--help"]).exit_code == 0, words
    assert CliRunner().invoke(cli, ["render", "--no-such-flag", "--help"]).exit_code == 2
