"""That each benchmark measures what it says. No test here depends on how fast anything is."""

import numpy as np
import pytest
from PIL import Image

from idadv.config import load_config
from idadv.renderer.backends import check_backend
from idadv.scenes.distribution import Distribution
from idadv.scenes.mesh import prepare
from idadv.scenes.shapes import build_shape
from idadv.workflows.bench import baseline
from idadv.workflows.bench.accuracy import Error

pytestmark = pytest.mark.skipif(not check_backend("llvm").ok, reason="no llvm backend")


@pytest.fixture
def scalar_stock(monkeypatch):
    """Stock's JIT would compile for each count of samples."""
    monkeypatch.setattr(baseline, "_LLVM_FOR_STOCK", 1000)


def test_the_baseline_is_the_cheapest_sampler_at_just_the_samples_it_needs(monkeypatch):
    class KnownErrors:
        shots, size = [], 8

        def of_stock(self, sampler, samples):
            return Error({"ldsampler": 40, "multijitter": 30, "orthogonal": 50}[sampler] / samples**0.5, 0, 1)

    cost = {"slow": 2, "fast": 1}
    monkeypatch.setattr(baseline.Setup, "seconds_an_image", lambda self, *_: self.samples_needed * cost[self.variant])
    setup, _ = baseline.fastest_setup(KnownErrors(), 3, ["slow", "fast"])
    assert (setup.sampler, setup.variant, setup.samples_needed) == ("multijitter", "fast", pytest.approx(100))


def test_bench_render_reports_errors_that_fall_with_quality(cli, scalar_stock):
    found = cli("bench", "render", "--preset", "quick", "--size", 20, "--n", 48, "--error-scenes", 3, "--json").json
    assert (np.diff([each["rmse"] for each in found["qualities"].values()]) < 0).all()
    assert found["rmse"] == found["qualities"]["low"]["rmse"]
    assert found["speedup_equal_error"] == pytest.approx(
        found["images_per_second"] / found["baseline"]["images_per_second"]
    )
    assert {"speedup_equal_samples", "rmse_published"} <= found.keys()
    assert Image.open(found["plot"]).format == "PNG"


def test_bench_search_counts_proposals_only(cli, tiny_model, scalar_stock):
    found = cli("bench", "search", "--model", tiny_model.folder, "--starts", 2, "--error-scenes", 2, "--json").json
    assert found["queries"] in range(20, 121, 10)
    assert found["speedup"] == pytest.approx(found["queries_per_second"] / found["baseline"]["queries_per_second"])
    assert all(0 < share < 1 for share in found["time_shares"].values())


def test_bench_train_compares_the_same_loop(cli, tiny_set):
    found = cli("bench", "train", "--data", tiny_set.path, "--steps", 1, "--json").json
    assert found["share"] == pytest.approx(found["images_per_second"]["hdf5"] / found["images_per_second"]["memory"])


def test_stocks_jit_compiles_nothing_for_a_new_camera_or_light():
    """A baseline that recompiled for each query would flatter us."""
    import drjit as dr

    if "llvm_ad_rgb" not in baseline.stock_variants("llvm"):
        pytest.skip("stock's JIT does not run on this LLVM")
    quick = load_config("quick")
    scenes = Distribution(quick.camera, quick.lights).sample(0, "train", 0, 30)
    scenes, mesh = scenes[scenes.light_count == 3], prepare(build_shape("car", 0))
    renderer, kernels = baseline.Setup("multijitter", "llvm_ad_rgb", 4, 4).renderer(8), []
    with dr.scoped_set_flag(dr.JitFlag.KernelHistory, True):
        for row in range(3):
            renderer.radiance_and_alpha(mesh, scenes[[row]], 4)
            kernels.append({launch["hash"] for launch in dr.kernel_history() if "hash" in launch})
    assert set() < kernels[1] | kernels[2] <= kernels[0]
