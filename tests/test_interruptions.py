"""Twenty kills at seeded random moments, and a full disk. Each job must end as if it had never been stopped."""

import os
import random
import signal
import time
from pathlib import Path

import pytest
from support import CLASSES, assert_same_arrays, assert_same_results

import idadv

pytest.importorskip("resource", reason="needs POSIX")
from forked import forked


def saved(out):
    """What the job has saved so far."""
    found = set()
    for path in Path(f"{out}.unfinished").rglob("*"):
        try:
            if path.suffix in (".npz", ".json", ".safetensors") and path.name != "job.json":
                found.add((path.name, path.stat().st_mtime_ns))
        except FileNotFoundError:
            continue
    return found


def kill_repeatedly(arguments, out, kills, seed, longest_wait):
    rng = random.Random(seed)
    for number in range(kills):
        chosen, before = (signal.SIGKILL, signal.SIGINT, signal.SIGTERM)[number % 3], saved(out)
        with forked(*arguments, "--out", out) as (job, stderr):
            deadline = time.monotonic() + 300
            while not saved(out) - before and job.is_alive() and time.monotonic() < deadline:
                time.sleep(0.01)
            assert saved(out) - before, "the job made no progress"
            time.sleep(rng.uniform(0, longest_wait))
            os.kill(job.pid, chosen)
            errors = stderr()
            assert job.exitcode == (130 if chosen == signal.SIGINT else -chosen), errors
        assert "Traceback" not in errors
        assert ("Resuming" in errors) == (number > 0)
        assert not out.exists()


def test_rendering_survives_eight_kills(cli, tiny, tmp_path):
    arguments, out = ["render", "--n", 9000, "--config", tiny, "--classes", ",".join(CLASSES)], tmp_path / "killed.h5"
    kill_repeatedly(arguments, out, 8, seed=1, longest_wait=0.2)
    assert "unfinished" in cli("train", "--arch", "vit", "--data", out).refusal
    assert "unfinished work with another seed" in cli(*arguments, "--seed", 1, "--out", out).refusal
    assert "Resuming" in cli(*arguments, "--out", out).err
    cli(*arguments, "--out", tmp_path / "unbroken.h5")
    assert_same_arrays(out, tmp_path / "unbroken.h5")
    assert not Path(f"{out}.unfinished").exists()


def test_training_survives_six_kills(cli, tiny_set, tmp_path):
    arguments, out = ["train", "--arch", "resnet18", "--data", tiny_set.path, "--epochs", 16], tmp_path / "killed"
    kill_repeatedly(arguments, out, 6, seed=2, longest_wait=0.25)
    assert "unfinished" in cli("eval", "--model", out).refusal
    resumed, unbroken = (cli(*arguments, "--out", path, "--json").json for path in (out, tmp_path / "unbroken"))
    assert (resumed["sha256"], resumed["history"]) == (unbroken["sha256"], unbroken["history"])


def test_searching_survives_six_kills(cli, tiny_model, tmp_path):
    arguments, out = ["search", "--space", "both", "--model", tiny_model.folder, "--starts", 44], tmp_path / "killed"
    kill_repeatedly(arguments, out, 6, seed=3, longest_wait=0.15)
    assert "unfinished" in cli("replay", out).refusal
    assert "Resuming" in cli(*arguments, "--out", out).err
    cli(*arguments, "--out", tmp_path / "unbroken")
    assert_same_results(out, tmp_path / "unbroken")


def with_files_limited_to(size, *arguments):
    with forked(*arguments, largest_file=size) as (job, stderr):
        errors = stderr()
        assert (job.exitcode, "Traceback" in errors) == (1, False), errors
    assert errors.splitlines()[-1].startswith("idadv: The disk is full")


@pytest.mark.parametrize("share", [0.1, 0.97], ids=["in a part", "while assembling"])
def test_rendering_survives_a_full_disk(cli, tiny, tiny_set, tmp_path, share):
    arguments = ["render", "--n", 900, "--config", tiny, "--classes", ",".join(CLASSES), "--out", tmp_path / "set.h5"]
    with_files_limited_to(int(share * tiny_set.path.stat().st_size), *arguments)
    assert "Resuming" in cli(*arguments).err
    assert_same_arrays(tmp_path / "set.h5", tiny_set.path)


def test_training_and_searching_survive_a_full_disk(cli, tiny_set, tiny_model, tiny_run, tmp_path):
    train = ["train", "--arch", "resnet18", "--data", tiny_set.path, "--out", tmp_path / "model"]
    with_files_limited_to(1 << 20, *train)
    cli(*train)
    assert idadv.read_checkpoint(tmp_path / "model").digest == tiny_model.digest
    search = ["search", "--space", "both", "--model", tiny_model.folder, "--starts", 14, "--out", tmp_path / "run"]
    with_files_limited_to(tiny_run.report.stat().st_size - 1000, *search)
    assert "Resuming with 14 of 14" in cli(*search).err
    assert_same_results(tmp_path / "run", tiny_run.path)
