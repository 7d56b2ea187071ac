import json
import subprocess
import sys

import numpy as np
import pytest
import timm
from models.model_fixtures import CLASSES, LINEAR, NOISY, Colours, small_config, train

from idadv.errors import IdadvError
from idadv.models.checkpoint import read_checkpoint, write_record
from idadv.runs.files import file_digest

PROVENANCE = {"meshes": {"source": "büro", "hashes": ["a", "b"]}, "split": None, "share": 0.2}


@pytest.fixture
def checkpoint(tmp_path):
    return train(tmp_path / "model", seed=7, provenance=PROVENANCE)


def edit_record(folder, **changes):
    path = folder / "model.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def edit_weights(folder, change):
    path = folder / "model.safetensors"
    path.write_bytes(change(path.read_bytes()))


@pytest.mark.parametrize("inside", ["", "model.json", "model.safetensors"])
def test_a_checkpoint_keeps_what_it_was_given(checkpoint, inside):
    found = read_checkpoint(checkpoint.folder / inside)
    assert (found.folder, found.architecture, found.classes) == (checkpoint.folder, NOISY, CLASSES)
    assert (found.config, found.seed, found.provenance, found.pretrained) == (small_config(), 7, PROVENANCE, False)
    assert found.digest == file_digest(found.folder / "model.safetensors")
    assert not found.load("cpu", NOISY).training


def test_reading_does_not_import_torch(checkpoint):
    code = "import sys; from idadv.models.checkpoint import *; read_checkpoint(sys.argv[1]); print(*sys.modules)"
    assert "torch" not in subprocess.check_output([sys.executable, "-c", code, checkpoint.folder], text=True).split()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: folder.rename(folder.with_name("moved")), "no model at"),
        (lambda folder: (folder / "model.json").unlink(), "not an idadv checkpoint"),
        (lambda folder: (folder / "model.json").write_text('{"format": "layers-model"}'), "not written by idadv"),
        (lambda folder: (folder / "model.json").write_text('{"format'), "not valid JSON"),
        (lambda folder: edit_record(folder, format_version=2), "upgrade idadv"),
        (lambda folder: edit_record(folder, classes=CLASSES[::-1]), "model.json was altered"),
        (lambda folder: (folder / "model.safetensors").unlink(), "missing"),
        (lambda folder: edit_weights(folder, lambda content: content[:-1]), "truncated"),
        (lambda folder: edit_weights(folder, lambda content: content[:-4] + b"flip"), "safetensors was altered"),
    ],
)
def test_a_bad_checkpoint_is_one_line(checkpoint, damage, message):
    damage(checkpoint.folder)
    with pytest.raises(IdadvError, match=message) as caught:
        read_checkpoint(checkpoint.folder)
    assert "\n" not in str(caught.value)


def test_loading_checks_the_hash_that_a_scan_skipped(checkpoint):
    edit_weights(checkpoint.folder, lambda content: content[:-4] + b"flip")
    scanned = read_checkpoint(checkpoint.folder, hash_weights=False)
    with pytest.raises(IdadvError, match="altered"):
        scanned.load("cpu", NOISY)


def test_code_that_a_checkpoint_names_runs_only_when_the_user_names_it(checkpoint, tmp_path):
    code, mark = tmp_path / "named.py", tmp_path / "ran"
    code.write_text(f"open({str(mark)!r}, 'w').close()\nfrom models.model_fixtures import noisy")
    write_record(checkpoint.model_copy(update={"architecture": f"{code}:noisy"}))
    renamed, pixels = read_checkpoint(checkpoint.folder), Colours().pixels
    for arch in (None, "resnet18"):
        with pytest.raises(IdadvError, match=r"pass --arch .*named.py:noisy'? again"):
            renamed.load("cpu", arch)
    expected = renamed.load("cpu", NOISY).logits(pixels)
    assert not mark.exists()
    np.testing.assert_array_equal(renamed.load("cpu", f"{code}:noisy").logits(pixels), expected)
    assert mark.exists()


@pytest.mark.parametrize("name", ["hf-hub:timm/resnet18.a1_in1k", "hf_hub:name", "local-dir:.", "resnet18.a:b/c"])
def test_a_checkpoint_cannot_make_timm_fetch(checkpoint, monkeypatch, name):
    monkeypatch.setattr(timm, "create_model", lambda *_, **__: pytest.fail("timm was asked"))
    write_record(checkpoint.model_copy(update={"architecture": name}))
    with pytest.raises(IdadvError, match="unknown architecture"):
        read_checkpoint(checkpoint.folder).load("cpu")


def test_other_code_does_not_fit(checkpoint):
    with pytest.raises(IdadvError, match="do not fit"):
        checkpoint.load("cpu", LINEAR)


def test_only_the_start_of_training_asks_for_pretrained_weights(tmp_path, monkeypatch):
    asked, create = [], timm.create_model
    monkeypatch.setattr(
        timm, "create_model", lambda name, pretrained, **options: asked.append(pretrained) or create(name, **options)
    )
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path, "test_vit", Colours(stop_at=9), pretrained=True)
    checkpoint = train(tmp_path, "test_vit", pretrained=True)
    assert checkpoint.pretrained and checkpoint.load("cpu").preprocess.spec.standardise
    assert asked.count(True) == 1


def test_a_path_may_be_text_from_the_home_folder(checkpoint, monkeypatch):
    monkeypatch.setenv("HOME", str(checkpoint.folder.parent))
    assert read_checkpoint("~/model") == checkpoint


def test_the_folder_that_stopped_training_will_fill_is_called_unfinished(tmp_path):
    (tmp_path / "model.unfinished").mkdir()
    with pytest.raises(IdadvError, match="is unfinished; type the same"):
        read_checkpoint(tmp_path / "model")
