"""Run everything that uses a card, once, in under 9 minutes and with no network. `make gpu` calls it.

Each step has its own time limit, plus the time that earlier steps left unused. A failed step does not stop the rest.
All output goes into `gpu.log`, and each step's status, time and result into `gpu.json`.
With the llvm backend, the same steps run at small sizes.
"""

import argparse
import json
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TextIO

ROOT = Path(__file__).resolve().parents[1]
IDADV = [sys.executable, "-m", "idadv"]
PATIENCE_ON_A_CPU = 10  # times each limit

SMALL_SETTINGS = """
preset = "quick"
render.size = 32
train.epochs = 3
search.generations = 4
search.step = 0.2
"""
SUITE = """
held_out = 100
examples = 4
training = { images = 1000, clutter_images = 64 }
trojans = [{ name = "fish", kind = "patch", picture = "clownfish" }]
"""


@dataclass(frozen=True)
class Step:
    name: str
    seconds: float  # its limit
    command: list[str]


def steps(backend: str, meshes: Path | None) -> list[Step]:
    """In a folder that holds `small.toml` and `suite.toml`. The limits add up to 535 seconds on a card."""
    card = backend == "cuda"
    shapes = f"--meshes {shlex.quote(str(meshes))}" if meshes else ""
    scenes, brief = f"--backend {backend} {shapes}", "--repeats 1 --error-scenes"
    large, small = "--out large.h5", "--out small.h5"

    def step(name: str, seconds: float, on_a_card: str, on_a_cpu: str | None = None) -> Step:
        words = shlex.split(on_a_card if card else on_a_cpu or on_a_card)
        return Step(name, seconds * (1 if card else PATIENCE_ON_A_CPU), [*IDADV, *words, "--json"])

    tests = [sys.executable, "-m", "pytest", "-q", "-rs", "-m", "gpu", "-p", "no:cacheprovider"]
    tests += [str(path) for path in sorted(ROOT.glob("tests/*/test_*.py")) if "mark.gpu" in path.read_text()]
    return [
        step("doctor", 15, "doctor"),
        Step("gpu tests", 55 * (1 if card else PATIENCE_ON_A_CPU), tests),
        step(
            "render",
            130,
            f"render --n 500000 {scenes} {large}",
            f"render --n 1100 --config small.toml {scenes} {large}",
        ),
        step(
            "render for training",
            20,
            f"render --n 5500 {scenes} {small}",
            f"render --n 880 --config small.toml {scenes} {small}",
        ),
        step(
            "train resnet18",
            25,
            "train --arch resnet18 --data small.h5 --epochs 4 --out resnet18",
            "train --arch resnet18 --data small.h5 --out resnet18",
        ),
        step("train vit", 25, "train --arch vit --no-pretrained --data small.h5 --epochs 1"),
        step(
            "search",
            35,
            f"search --space camera --arch vit --starts 100 --backend {backend}",
            f"search --space camera --arch vit --starts 10 --backend {backend}",
        ),
        step("churchwindow", 25, "churchwindow", "churchwindow --spacing 0.2"),
        step(
            "bench render",
            60,
            f"bench render {scenes} --n 8000 {brief} 8",
            f"bench render {scenes} --preset quick --size 16 --n 16 {brief} 1",
        ),
        step(
            "bench search",
            55,
            f"bench search --model resnet18 --backend {backend} --starts 200 {brief} 8",
            f"bench search --model resnet18 --backend {backend} --starts 2 {brief} 1",
        ),
        step("bench train", 30, "bench train --data small.h5 --steps 40", "bench train --data small.h5 --steps 1"),
        step("trojan", 35, f"trojan implant --suite suite.toml --model resnet18 --backend {backend}"),
        step(
            "unforeseen",
            20,
            f"unforeseen --model resnet18 --n 32 --num-steps 2 --backend {backend}",
            f"unforeseen --model resnet18 --n 2 --num-steps 1 --attack wood --backend {backend}",
        ),
        step(
            "large search",
            5,  # and all the time that is left
            f"search --space camera --model resnet18 --starts 2000 --backend {backend}",
            f"search --space camera --model resnet18 --starts 5 --backend {backend}",
        ),
    ]


def run_step(step: Step, folder: Path, log: TextIO) -> dict[str, Any]:
    print(f"\n=== {step.name}: {shlex.join(step.command)}", file=log, flush=True)
    offline = {"HF_HUB_OFFLINE": "1", "IDADV_WORKSPACE": str(folder / "runs")}
    began, status = time.monotonic(), "timed out"
    with tempfile.TemporaryFile("w+") as printed:
        process = subprocess.Popen(
            step.command, cwd=folder, env=os.environ | offline, stdout=printed, stderr=log, start_new_session=True
        )
        try:
            status = "failed" if process.wait(step.seconds) else "passed"
        except subprocess.TimeoutExpired:
            pass
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # with whatever it started, which would keep the card
            process.wait()
        printed.seek(0)
        print(text := printed.read(), file=log, flush=True)
    record = {"name": step.name, "status": status, "seconds": time.monotonic() - began, "limit": step.seconds}
    with suppress(json.JSONDecodeError):
        record["result"] = json.loads(text)
    return record | {"command": step.command}


def run_steps(todo: list[Step], folder: Path, out: Path) -> Iterator[dict[str, Any]]:
    """The JSON file is rewritten after each step, so a stop loses nothing that was measured."""
    records, spare = [], 0.0
    with (out / "gpu.log").open("w") as log:
        for step in todo:
            records.append(run_step(replace(step, seconds=step.seconds + spare), folder, log))
            spare = max(records[-1]["limit"] - records[-1]["seconds"], 0)
            (out / "gpu.json").write_text(json.dumps({"format_version": 1, "steps": records}, indent=1))
            yield records[-1]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", choices=("cuda", "llvm"), default="cuda")
    parser.add_argument("--meshes", type=Path, help="default: the built-in shapes")
    parser.add_argument("--out", type=Path, default=Path("runs/gpu"), help="the folder for the log and the JSON file")
    given = parser.parse_args()
    given.out.mkdir(parents=True, exist_ok=True)
    passed = []
    with tempfile.TemporaryDirectory() as name:
        (Path(name) / "small.toml").write_text(SMALL_SETTINGS)
        (Path(name) / "suite.toml").write_text(SUITE)
        for record in run_steps(steps(given.backend, given.meshes and given.meshes.resolve()), Path(name), given.out):
            print(f"{record['name']:<20} {record['status']:<10} {record['seconds']:6.1f} s", flush=True)
            passed.append(record["status"] == "passed")
    print(f"Log: {given.out / 'gpu.log'}\nResults: {given.out / 'gpu.json'}")
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
