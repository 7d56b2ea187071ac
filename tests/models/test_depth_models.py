"""transformers' own loading code, on tiny models with random weights."""

import pickle

import numpy as np
import pytest
import torch
from PIL import Image

from idadv.errors import IdadvError
from idadv.models.depth import DepthModel
from idadv.targets.views.depth import open_depth

transformers = pytest.importorskip("transformers")

PHOTO = np.random.default_rng(0).integers(256, size=(32, 32, 3), dtype=np.uint8)
CPU = torch.device("cpu")
NECK = {"neck_hidden_sizes": [4] * 4, "fusion_hidden_size": 4}
BODY = {"hidden_size": 8, "num_hidden_layers": 4, "num_attention_heads": 1, "image_size": 32, "patch_size": 8}


def save(folder, config):
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        network = transformers.AutoModelForDepthEstimation.from_config(config).eval()
    torch.nn.init.ones_([layer for layer in network.head.modules() if isinstance(layer, torch.nn.Conv2d)][-1].bias)
    processor = transformers.DPTImageProcessor(size={"height": 32, "width": 32})
    network.save_pretrained(folder)
    processor.save_pretrained(folder)
    return network(**processor(images=PHOTO, return_tensors="pt")).predicted_depth[0].detach().numpy()


def depth_anything(kind):
    backbone = transformers.Dinov2Config(**BODY, out_indices=[1, 2, 3, 4], reshape_hidden_states=False)
    sizes = {"patch_size": 8, "reassemble_hidden_size": 8, "head_hidden_size": 4, "initializer_range": 0.2}
    return transformers.DepthAnythingConfig(backbone_config=backbone, depth_estimation_type=kind, **sizes, **NECK)


@pytest.mark.parametrize(("declared", "kind", "power"), [("relative", "disparity", 1), ("metric", "depth", -1)])
def test_a_model_is_read_as_what_it_declares(tmp_path, declared, kind, power):
    raw = save(tmp_path, depth_anything(declared))
    model, expected = DepthModel(str(tmp_path), None, CPU), raw**power
    assert model.kind == kind
    assert raw.min() > 0
    assert np.ptp(raw) > 0.005 * raw.max()
    np.testing.assert_allclose(model.disparity(PHOTO, 32), (expected / np.quantile(expected, 0.999)).clip(0, 1), 1e-4)
    with pytest.raises(IdadvError, match=f"gives {kind}, not"):
        DepthModel(str(tmp_path), "depth" if kind == "disparity" else "disparity", CPU)


def test_a_model_that_declares_nothing_is_not_guessed(tmp_path):
    save(tmp_path, transformers.DPTConfig(**BODY, intermediate_size=8, backbone_out_indices=[0, 1, 2, 3], **NECK))
    with pytest.raises(IdadvError, match="give --depth-kind"):
        DepthModel(str(tmp_path), None, CPU)
    assert DepthModel(str(tmp_path), "depth", CPU).digest != DepthModel(str(tmp_path), "disparity", CPU).digest


def test_estimates_are_cached_by_the_photos_content(tmp_path):
    save(tmp_path / "model", depth_anything("relative"))
    Image.fromarray(PHOTO).save(tmp_path / "photo.png")
    source = open_depth(tmp_path / "model", None)
    first = source.disparity(tmp_path, "photo.png", 16)
    worker = pickle.loads(pickle.dumps(source))
    np.testing.assert_array_equal(worker.disparity(tmp_path, "photo.png", 16), first)
    assert "model" not in vars(worker)
    Image.fromarray(PHOTO[::-1]).save(tmp_path / "photo.png")
    assert not np.array_equal(worker.disparity(tmp_path, "photo.png", 16), first)
    with pytest.raises(IdadvError, match="not the depth model that the search began with"):
        open_depth(tmp_path / "model", None, "another digest").record()
