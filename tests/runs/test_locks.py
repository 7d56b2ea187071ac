"""On a file system with no `flock`."""

import errno
import subprocess
import sys
import threading
import time

import pytest

from idadv.errors import Busy
from idadv.runs import locks
from idadv.runs.files import read_json, write_json
from idadv.runs.jobs import claim

fcntl = pytest.importorskip("fcntl")

LEASE_SECONDS = 1.0
HOLDER_ON_ANOTHER_MACHINE = f"""
import errno, fcntl, pathlib, socket, sys, time

def flock(*arguments):
    raise OSError(errno.ENOSYS, "no flock")

fcntl.flock, socket.gethostname = flock, lambda: "another-node"
from idadv.runs import jobs, locks
locks.LEASE_SECONDS = {LEASE_SECONDS}
with jobs.claim(pathlib.Path(sys.argv[1]), {{}}, None, force=False) as job:
    (job.scratch / "part").write_text("kept")
    print("holding", flush=True)
    time.sleep(60)
"""


@pytest.fixture(autouse=True)
def no_flock(request, monkeypatch):
    def flock(*arguments):
        raise OSError(getattr(request, "param", errno.ENOSYS), "no flock")

    monkeypatch.setattr(fcntl, "flock", flock)
    monkeypatch.setattr(locks, "LEASE_SECONDS", LEASE_SECONDS)


def test_a_living_job_keeps_its_lock_and_a_killed_one_loses_it(tmp_path, capsys):
    out = tmp_path / "out"
    with subprocess.Popen([sys.executable, "-c", HOLDER_ON_ANOTHER_MACHINE, out], stdout=subprocess.PIPE) as holder:
        try:
            assert holder.stdout.readline().strip() == b"holding"
            time.sleep(1.2 * LEASE_SECONDS)
            with pytest.raises(Busy, match="Another job is writing"), claim(out, {}, read_json, force=True):
                pass
        finally:
            holder.kill()
    with claim(out, {}, read_json, force=False) as job:
        assert (job.scratch / "part").read_text() == "kept"
    assert "seems to have died" in capsys.readouterr().err


@pytest.mark.parametrize("no_flock", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP], indirect=True)
def test_those_who_wait_take_turns(tmp_path):
    turns = []

    def take_a_turn():
        with locks.locked(tmp_path / "lock"):
            turns.append("in")
            time.sleep(0.15)
            turns.append("out")

    threads = [threading.Thread(target=take_a_turn) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert turns == ["in", "out"] * 3


def test_a_lock_file_that_names_no_holder_expires_too(tmp_path):
    for name in ("lock", "lock.lease"):
        (tmp_path / name).touch()
    with locks.locked(tmp_path / "lock", busy="busy"):
        assert (tmp_path / "lock.lease").read_text()


def test_a_job_that_lost_its_lock_publishes_nothing(tmp_path):
    with pytest.raises(Busy, match="lost its lock"), claim(tmp_path / "out", {}, read_json, force=False) as job:
        write_json(job.result, {})
        (tmp_path / ".out.lock.lease").unlink()
        time.sleep(LEASE_SECONDS)
        job.publish()
    assert not (tmp_path / "out").exists()
