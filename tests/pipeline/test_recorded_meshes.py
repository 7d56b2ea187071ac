"""A model finds its meshes again, as they were split and as they were read."""

import shutil

import numpy as np
import pytest
from PIL import Image
from scenes.mesh_samples import Gltf, write
from support import write_box, write_boxes

import idadv
from idadv.config import load_config
from idadv.errors import IdadvError
from idadv.pipeline import model_choice
from idadv.pipeline.meshes import write_contact_sheet
from idadv.pipeline.model_on_scenes import SceneOptions, _trained_scenes
from idadv.pipeline.recorded_meshes import reopen
from idadv.runs.workspace import Workspace
from idadv.scenes.collection import MeshSource, list_collection, open_collection
from idadv.scenes.pool import MeshPool

CONFIG = load_config("quick")


def record_of(root, how, scenes):
    pool = MeshPool(how(MeshSource(path=str(root)), CONFIG.meshes))
    pool.draw(0, "train", 0, scenes)
    return pool.record()


@pytest.fixture
def doubled(tmp_path):
    for number in range(20):
        write_box(tmp_path / f"crate/{'ab'[number // 10]}{number % 10}.obj", (1, 2, 3 + number % 10))
    return tmp_path


def test_a_recorded_split_that_leaks_is_kept_with_a_warning(doubled, capsys):
    record = record_of(doubled, list_collection, 16)
    pool, caveat = _trained_scenes(record, CONFIG, CONFIG, SceneOptions())
    assert (pool.collection.seen.tolist(), caveat) == (record.seen, None)
    leaked = (pool.collection.seen[:10] != pool.collection.seen[10:]).sum()
    assert f"{leaked} of the model's 4 unseen meshes" in capsys.readouterr().err


def test_the_twin_of_what_a_small_set_showed_is_not_unseen(doubled, capsys):
    record = record_of(doubled, open_collection, 3)
    seen = _trained_scenes(record, CONFIG, CONFIG, SceneOptions())[0].collection.seen
    assert seen[:10].tolist() == seen[10:].tolist()
    assert 4 <= seen.sum() <= 6
    assert "Warning" not in capsys.readouterr().err


def test_a_record_keeps_the_transparent_parts_that_it_was_made_with(tmp_path, capsys):
    gltf = Gltf()
    gltf.add_sheet({"alphaMode": "BLEND", "pbrMetallicRoughness": {"baseColorFactor": [1, 1, 1, 0]}})
    write(tmp_path / "a/b.glb", gltf.glb())
    new = MeshPool(open_collection(MeshSource(path=str(tmp_path)), CONFIG.meshes))
    hashes = {"a/b": new.collection.load(0, transparent=True).digest}
    old = reopen(new.record().model_copy(update={"hashes": hashes}), CONFIG)
    assert (len(old.load(0).faces), len(new.load(0).faces)) == (2, 1)
    assert "transparent parts of a/b are drawn" in capsys.readouterr().err
    with pytest.raises(IdadvError, match=r"transparent parts.*--force"):
        new.verify(hashes)


def test_a_renamed_folder_is_known_by_its_meshes(tiny, workspace):
    root, place = write_boxes(workspace.parent / "m"), Workspace(workspace)
    images = idadv.render_set(16, config=tiny, meshes=root)
    model = idadv.train_model("resnet18", data=images, epochs=1)

    def chosen(meshes):
        return model_choice.latest_model(place, None, SceneOptions(meshes=meshes))

    write_box(shutil.copytree(root, root.with_name("edited")) / f"{next(iter(images.meshes.hashes))}.obj", (2, 3, 4))
    write_boxes(shutil.copytree(root, root.with_name("larger")), ("tile", "rod"))
    assert (chosen("edited"), chosen("larger"), chosen("nowhere")) == (None, None, None)
    root.rename("m2")
    assert (chosen("m2"), chosen("larger")) == (model.folder, None)
    assert model_choice._set_for("resnet18", place, SceneOptions(meshes="m2"), None) == images.path


def test_the_contact_sheet_tells_accented_letters_apart(tmp_path):
    def caption(name):
        write_contact_sheet([(f"{name}/a.obj", None)], tmp_path / "sheet.png")
        return np.asarray(Image.open(tmp_path / "sheet.png")).tobytes()

    assert len({caption(name) for name in ("Stühle", "Stèhle", "Stжhle", "Stuhle")}) == 4
    assert caption("Stu\u0308hle") == caption("Stühle")
