"""What tests of several layers share."""

import json
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np
import pytest

ROOT = Path(__file__).parents[1]
DATA = ROOT.parent / "shared" / "data"
IDADV = [sys.executable, "-m", "idadv"]
CLASSES = ("car", "chair", "knife")

TINY = """
preset = "quick"
meshes.per_class = 5
render.size = 32
train.epochs = 3
search.block = 4
search.generations = 6
search.step = 0.15
"""

needs_real_data = pytest.mark.skipif(not DATA.is_dir(), reason="the real files are not beside the checkout")


def idadv_process(*arguments, **options):
    return subprocess.run([*IDADV, *map(str, arguments)], capture_output=True, text=True, timeout=600, **options)


def python_process(code, **options):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@contextmanager
def launches():
    """Afterwards, the list holds the kernels that Dr.Jit launched."""
    import drjit as dr

    made = []
    with dr.scoped_set_flag(dr.JitFlag.KernelHistory, True):
        yield made
        made += [launch for launch in dr.kernel_history() if "hash" in launch]


def assert_same_arrays(one, other):
    with h5py.File(one, locking=False) as first, h5py.File(other, locking=False) as second:
        assert set(first) == set(second) >= {"images", "camera", "mesh_hashes"}
        for name in first:
            np.testing.assert_array_equal(first[name][:], second[name][:], name)


def assert_same_results(one, other):
    for name in ("results.jsonl", "summary.json"):
        assert (Path(one) / name).read_text() == (Path(other) / name).read_text()
    first, second = (json.loads((Path(run) / "run.json").read_text()) for run in (one, other))
    assert first["identity"] == second["identity"]
    assert first["facts"]["hashes"] == second["facts"]["hashes"]


def write_box(path, sides=(1, 1, 1)):
    corners = [(x * sides[0], y * sides[1], z * sides[2]) for x in (0, 1) for y in (0, 1) for z in (0, 1)]
    faces = ["1 2 4 3", "5 6 8 7", "1 2 6 5", "3 4 8 7", "1 3 7 5", "2 4 8 6"]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"v {x} {y} {z}\n" for x, y, z in corners) + "".join(f"f {face}\n" for face in faces))


def write_boxes(root, classes=("slab", "stick")):
    """Five meshes a class."""
    for number in range(5):
        write_box(root / classes[0] / f"{number}.obj", (5 + number, 1, 5))
        write_box(root / classes[1] / f"{number}.obj", (1, 5 + number, 1))
    return root
