import os
import shutil
import subprocess
import sys

import pytest

from idadv.errors import IdadvError
from idadv.runs.files import read_json, write_json
from idadv.runs.jobs import claim
from idadv.runs.progress import printable
from idadv.runs.shards import Shard
from idadv.runs.workspace import Workspace

HOLDER = """
import sys, time, pathlib
from idadv.runs.jobs import claim
with claim(pathlib.Path(sys.argv[1]), {"n": 1}, None, force=False) as job:
    (job.scratch / "part").write_text("kept")
    print("holding", flush=True)
    time.sleep(60)
"""


def finish(out, identity, force=False):
    with claim(out, identity, read_json, force=force) as job:
        if not job.finished:
            write_json(job.result, identity)
            job.publish()
        return job.finished


def test_a_second_writer_is_refused_and_a_dead_one_does_not_block(tmp_path):
    with subprocess.Popen([sys.executable, "-c", HOLDER, tmp_path / "out"], stdout=subprocess.PIPE) as holder:
        try:
            assert holder.stdout.readline().strip() == b"holding"
            for force in (False, True):
                with pytest.raises(IdadvError, match="Another job is writing"):
                    finish(tmp_path / "out", {"n": 1}, force)
        finally:
            holder.kill()
    with pytest.raises(IdadvError, match="unfinished work with another n"):
        finish(tmp_path / "out", {"n": 2})
    with claim(tmp_path / "out", {"n": 1}, read_json, force=True) as job:
        assert (job.scratch / "part").read_text() == "kept"
    with claim(tmp_path / "out", {"n": 2}, read_json, force=True) as job:
        assert not (job.scratch / "part").exists()


def test_old_work_stays_until_the_new_is_whole(tmp_path):
    assert [finish(tmp_path / "out", {"n": 1}) for _ in range(2)] == [False, True]
    with pytest.raises(KeyboardInterrupt), claim(tmp_path / "out", {"n": 2}, read_json, force=True):
        raise KeyboardInterrupt
    assert read_json(tmp_path / "out") == {"n": 1}
    finish(tmp_path / "out", {"n": 2}, force=True)
    assert read_json(tmp_path / "out") == {"n": 2}
    assert not (tmp_path / "out.unfinished").exists()


def test_force_never_deletes_a_folder_of_the_users(tmp_path, cli, tiny_model):
    (tmp_path / "thesis.tex").write_text("years")
    assert "did not make" in cli("search", "--model", tiny_model.folder, "--out", tmp_path, "--force").refusal
    assert (tmp_path / "thesis.tex").read_text() == "years"


def test_a_stopped_command_keeps_the_input_that_it_began_with(tmp_path):
    workspace, old, new = Workspace(tmp_path), tmp_path / "old.h5", tmp_path / "new.h5"
    old.touch()
    os.utime(old, (1, 1))

    def latest():
        return workspace.latest("*.h5", lambda path: True)

    with pytest.raises(KeyboardInterrupt), workspace.pinned("train", latest):
        raise KeyboardInterrupt
    new.touch()
    for expected in (old, new):
        with workspace.pinned("train", latest) as chosen:
            assert chosen == expected


@pytest.mark.parametrize(("count", "shards"), [(10, 3), (2, 5), (1000, 7)])
def test_shards_cover_each_item_once(count, shards):
    assert [item for number in range(shards) for item in Shard(number, shards).share(count)] == list(range(count))


def test_control_characters_are_spelt_out():
    assert printable("a\x1b[2J\nb\u202eé") == "a\\x1b[2J\\nb\\u202eé"


def test_force_never_replaces_an_output_of_another_kind_or_a_users_notes(tmp_path, cli, tiny_model, tiny_run):
    model, run = (shutil.copytree(each, tmp_path / each.name) for each in (tiny_model.folder, tiny_run.path))
    (run / "notes.txt").write_text("mine")
    for out, named in ((model, "model.json"), (run, "notes.txt")):
        assert named in cli("search", "--model", model, "--starts", 1, "--out", out, "--force").refusal
    (run / "notes.txt").unlink()
    assert cli("search", "--model", model, "--starts", 1, "--out", run, "--force", "--json").json["starts"] == 1


def test_files_put_into_the_output_meanwhile_are_kept(tmp_path):
    with claim(tmp_path / "out", {}, read_json, force=False, contents=("run.json",)) as job:
        write_json(job.result / "run.json", {})
        write_json(tmp_path / "out" / "notes.json", {})
        with pytest.raises(IdadvError, match=r"notes\.json"):
            job.publish()
    assert (tmp_path / "out" / "notes.json").exists()
    assert (job.result / "run.json").exists()


@pytest.mark.parametrize("text", ["{", "[]", "[" * 50_000], ids=["cut", "list", "deep"])
def test_a_record_that_is_no_json_object_is_refused_in_one_line(tmp_path, text):
    (tmp_path / "record.json").write_text(text)
    with pytest.raises(IdadvError, match="restore it"):
        read_json(tmp_path / "record.json")
