"""The kinds of file, and of name, that the original's `--weights` takes."""

import io
import pickle
import struct
import tarfile
import zipfile
from argparse import Namespace
from collections import OrderedDict
from pathlib import Path

import numpy as np
import pytest
import timm
import torch

from idadv.errors import IdadvError
from idadv.models.failures import explained
from idadv.unforeseen.compat.networks import timm_network
from idadv.unforeseen.compat.plug_ins import PlugIn
from idadv.unforeseen.compat.weights import read_state

LOADER = "import torch\ndef get_model(args):\n    return torch.load(args.weights, map_location='cpu')\n"


@pytest.fixture(scope="module")
def state():
    return timm.create_model("test_resnet", num_classes=7).state_dict()


def prefixed(state, prefix):
    return {prefix + key: value for key, value in state.items()}


def save_as_tar(state, path, root=None):
    """PyTorch's first format: each tensor lies one number into its storage, and weights are pickled as parameters."""
    storages, tensors = pickle.dumps(len(state), 2), pickle.dumps(len(state), 2)
    for key, tensor in enumerate(state.values()):
        kind = torch.FloatStorage if tensor.is_floating_point() else torch.LongStorage
        storages += pickle.dumps((key, "cuda:0", kind), 2) + struct.pack("<q", tensor.numel() + 1)
        storages += bytes(tensor.element_size()) + tensor.numpy().tobytes()
        tensors += pickle.dumps((key, key, torch.FloatTensor), 2)
        tensors += struct.pack(f"<{2 * tensor.ndim + 2}q", tensor.ndim, *tensor.shape, *tensor.stride(), 1)
    keys = {id(tensor): str(key) for key, tensor in enumerate(state.values())}

    class Parameter(list):
        def __reduce__(self):
            return torch.nn.Parameter, (), (self[0], None, None, True, False)

    pickler = pickle.Pickler(held := io.BytesIO(), 2)
    pickler.persistent_id = lambda value: keys.get(id(value))
    pickler.dump(root or OrderedDict((k, Parameter([v]) if "weight" in k else v) for k, v in state.items()))
    members = {"storages": storages + pickle.dumps([], 2), "tensors": tensors, "pickle": held.getvalue()}
    with tarfile.open(path, "w") as archive:
        for name, content in members.items():
            (member := tarfile.TarInfo(name)).size = len(content)
            archive.addfile(member, io.BytesIO(content))


def save_with_numpy_1(stored, path):
    torch.save(stored, held := io.BytesIO())
    with zipfile.ZipFile(held) as new, zipfile.ZipFile(path, "w") as old:
        for name in new.namelist():
            old.writestr(name, new.read(name).replace(b"numpy._core", b"numpy.core"))


def training_run(state):
    scores = {"best": np.float64(0.7), "step": np.int64(3), "by_class": np.ones(2, np.float32), "top": torch.ones(())}
    return {"model": "resnet", "model_state_dict": state, "args": Namespace(data=Path("imagenet")), **scores}


SAVERS = {
    "training run": lambda state, path: torch.save(training_run(state), path),
    "numpy 1": lambda state, path: save_with_numpy_1(training_run(state), path),
    "before 1.6": lambda state, path: torch.save(training_run(state), path, _use_new_zipfile_serialization=False),
    "tar": save_as_tar,
    "another key": lambda state, path: torch.save({"net": prefixed(state, "_orig_mod.module."), "epoch": 1}, path),
    "robustness": lambda state, path: torch.save(
        {"model": prefixed(state, "module.attacker.model.") | prefixed(state, "module.model.")}, path
    ),
}


@pytest.mark.parametrize("kind", SAVERS)
def test_each_kind_of_checkpoint_loads_with_or_without_a_plug_in(kind, state, workspace):
    SAVERS[kind](state, path := Path("w.pth.tar"))
    with torch.serialization.safe_globals([Namespace]):  # the calling program's own choice
        before = set(torch.serialization.get_safe_globals()), torch.load
        torch.testing.assert_close(timm_network("test_resnet", path, Path()).state_dict(), state, rtol=0, atol=0)
        Path("net.py").write_text(LOADER)
        stored = PlugIn(Path("net.py"), "cpu").call("get_model", Namespace(weights=str(path)))
        assert (set(torch.serialization.get_safe_globals()), torch.load) == before
    if "args" in stored:
        assert (stored["best"], stored["by_class"].tolist(), str(stored["args"].data)) == (0.7, [1, 1], "imagenet")


class Touch:
    def __reduce__(self):
        return open, ("touched", "w")


@pytest.mark.parametrize("save", [torch.save, lambda stored, path: save_as_tar({}, path, stored)], ids=["zip", "tar"])
def test_a_checkpoint_that_would_run_code_is_refused_by_that_codes_name(save, workspace):
    save({"model": {}, "hook": Touch()}, "w.pt")
    Path("net.py").write_text(LOADER)
    with pytest.raises(IdadvError, match=r"names _?io\.open, which could run code\); if you trust it"):
        read_state(Path("w.pt"))
    with pytest.raises(IdadvError, match=r"^get_model in net.py failed \([\w.: ]+ _?io\.open, which could run code\)"):
        PlugIn(Path("net.py"), "cpu").call("get_model", Namespace(weights="w.pt"))
    assert not Path("touched").exists()


def test_files_with_no_certain_weights_are_refused(state, workspace):
    torch.save({"student": state, "teacher": state}, "two.pt")
    Path("page.pt").write_text("<!DOCTYPE html>")
    Path("cut.pt").write_bytes(Path("two.pt").read_bytes()[:9000])
    for name, message in (("two", r"\(student, teacher\)"), ("page", "download it again"), ("cut", "not a plain")):
        with pytest.raises(IdadvError, match=message):
            read_state(Path(f"{name}.pt"))


def test_errors_come_without_colour_codes():
    with pytest.raises(IdadvError, match=r"^It failed \(ValueError: bold red\); mend it\.$"):  # noqa: SIM117
        with explained("It failed", "mend it"):
            raise ValueError("\x1b[1mbold\x1b[0m \x1b[38;5;9mred\x1b[m")


@pytest.mark.parametrize(
    ("architecture", "name"),
    [
        ("vit", "vit_base_patch16_224.augreg_in21k_ft_in1k"),
        ("vit", "swin_tiny_patch4_window7_224"),
        ("convnextv1", "convnext_tiny.fb_in1k"),
        ("convnextv2", "convnextv2_atto.fcmae_ft_in1k"),
        ("resnet50", "resnet50.tv_in1k"),
    ],
)
def test_a_timm_name_behind_folders_means_its_pretrained_weights(architecture, name, workspace, monkeypatch):
    monkeypatch.setattr(timm, "create_model", lambda name, pretrained: (name, pretrained))
    assert timm_network(architecture, Path("weights/imagenet", name), Path()) == (name, True)
    Path("net.py").write_text("import timm\ndef get_model(args):\n    return timm.create_model(args.weights, True)\n")
    for given, meant in ((f"weights/imagenet/{name}", name), (rf"C:\w\{name}", name), (f"hf-hub:me/{name}",) * 2):
        assert PlugIn(Path("net.py"), "cpu").call("get_model", Namespace(weights=given)) == (meant, True)


def test_a_missing_file_is_not_taken_for_a_timm_name(workspace):
    for weights in ("weights/resnet50", "weights/resnet18.a1_in1k", "weights/resnet50.pth"):
        with pytest.raises(IdadvError, match="There is no file weights"):
            timm_network("resnet50", Path(weights), Path())
    with pytest.raises(IdadvError, match=r"such as .*convnext_tiny\.fb_in1k"):
        timm_network("convnextv1", Path("weights/convnext_tiny.fb_1k"), Path())
