"""Files as their users save them, against figures computed independently. The data may not be redistributed."""

import csv
from pathlib import Path

import numpy as np
import pytest
from scenes.mesh_samples import area

from idadv.errors import MeshError
from idadv.scenes.collection import list_mesh_files

WILD = Path(__file__).parents[2].parent / "shared" / "data" / "wild"
if not WILD.is_dir():
    pytest.skip("needs ../shared/data/wild beside the checkout", allow_module_level=True)
EXPECTED = {row["file"]: row for row in csv.DictReader((WILD / "EXPECTED.csv").read_text("utf-8").splitlines())}


@pytest.fixture(scope="module")
def files():
    return {file.name: file for file in list_mesh_files(WILD)}


def test_one_listing_finds_every_file(files):
    assert files.keys() == EXPECTED.keys()


@pytest.mark.parametrize("name", EXPECTED)
def test_wild_file(files, name):
    row = EXPECTED[name]
    if row["expected"] != "load":
        with pytest.raises(MeshError) as refusal:
            files[name].read()
        assert refusal.value.path.endswith(name)
        assert row["expected"].removeprefix("refuse: ") in refusal.value.reason
        return
    mesh = files[name].read()
    assert len(mesh.faces) == int(row["triangles"])
    assert area(mesh) == pytest.approx(float(row["area"]), rel=1e-4)
    extents = [float(row[f"extent_{axis}"]) for axis in "xyz"]
    assert np.ptp(mesh.vertices, axis=0) == pytest.approx(extents, rel=1e-4, abs=1e-6)
