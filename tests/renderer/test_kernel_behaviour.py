"""Purity, compilation, memory, and the choice of backend."""

import os
from pathlib import Path

import drjit as dr
import numpy as np
import pytest
import torch
from support import idadv_process, launches, python_process

from idadv.config import load_config
from idadv.config.schema import RenderSettings
from idadv.renderer import backends
from idadv.renderer.backends import check_backend, create_renderer
from idadv.renderer.frames import gather
from idadv.renderer.kernel import shadows
from idadv.renderer.kernel.atlas import MOST_MESHES, Atlas, ShadowRay
from idadv.renderer.kernel.raster import Raster
from idadv.renderer.kernel.renderer import KernelRenderer
from idadv.renderer.sampling import QUALITIES, RAY_COUNTS, ray_points
from idadv.renderer.studio import Studio
from idadv.scenes.collection import MeshSource, open_collection
from idadv.scenes.distribution import Distribution
from idadv.scenes.mesh import Mesh, prepare
from idadv.scenes.parameters import Scenes
from idadv.scenes.pool import MeshPool
from idadv.scenes.shapes import SHAPE_CLASSES, build_shape

pytestmark = pytest.mark.usefixtures("llvm_unless_on_a_card")

PAPER, QUICK = (Distribution(config.camera, config.lights) for config in map(load_config, ("paper", "quick")))
KERNELS = pytest.mark.parametrize("backend", ["llvm", pytest.param("cuda", marks=pytest.mark.gpu)])
STANDARD, PIANO = QUALITIES["standard"], prepare(build_shape("piano", 1))

RENDER = """
from idadv.config import load_config
from idadv.renderer.backends import create_renderer
from idadv.renderer.sampling import QUALITIES
from idadv.scenes.distribution import Distribution
from idadv.scenes.mesh import prepare
from idadv.scenes.shapes import build_shape
quick = load_config("quick")
def render(size, quality, start, stop, shape=1):
    scenes = Distribution(quick.camera, quick.lights).sample(0, "train", start, stop)
    return create_renderer("llvm", size).render(prepare(build_shape("piano", shape)), scenes, QUALITIES[quality]).pixels
"""


def llvm_library(version):
    found = list(Path("/usr/lib").glob(f"*/libLLVM-{version}.so.1"))
    return str(found[0]) if found else pytest.skip(f"no LLVM {version}")


def kernel(backend, size, **options):
    return KernelRenderer(backend, size, **options) if check_backend(backend).ok else pytest.skip(f"no {backend}")


def small_studio(backend="llvm"):
    kernel(backend, 8)
    pool = MeshPool(open_collection(MeshSource(), load_config("quick").meshes))
    return Studio(pool, RenderSettings(size=24, quality="low"), backend)


@KERNELS
def test_an_image_is_unchanged_by_batch_order_and_launch_size(backend):
    scenes, renderer = PAPER.sample(0, "train", 0, 40), kernel(backend, 48)
    together = renderer.render(PIANO, scenes, STANDARD, linear=True)
    assert together.pixels.any(axis=(1, 2, 3)).sum() > 35
    order = np.random.default_rng(0).permutation(40)
    small_launches = kernel(backend, 48, max_lanes=1 << 13).render(PIANO, scenes[order], STANDARD, linear=True)
    np.testing.assert_array_equal(small_launches.pixels, together.pixels[order])
    np.testing.assert_array_equal(small_launches.coverage, together.coverage[order])
    for row in range(0, 40, 5):
        np.testing.assert_array_equal(
            renderer.render(PIANO, scenes[[row]], STANDARD, linear=True).pixels[0], together.pixels[row]
        )


def test_no_list_of_shadow_rays_outgrows_the_launch_size(monkeypatch):
    scenes, sampling, lengths = QUICK.sample(0, "train", 0, 1), QUALITIES["best"], []
    whole, trace = kernel("llvm", 24).render(PIANO, scenes, sampling, linear=True), shadows._trace

    def counted(atlas, aim, tally, wanted, rays, max_lanes):
        lengths.append(len(rays))
        return trace(atlas, aim, tally, wanted, rays, max_lanes)

    monkeypatch.setattr(shadows, "_trace", counted)
    in_parts = kernel("llvm", 24, max_lanes=1 << 11).render(PIANO, scenes, sampling, linear=True)
    assert max(lengths) <= 1 << 14 < sum(lengths) / 2
    np.testing.assert_array_equal(in_parts.pixels, whole.pixels)


def test_an_object_that_fills_the_largest_frame_covers_all_of_it():
    wall = Mesh(np.float32([[-1, -1, 0], [1, -1, 0], [0, 1, 0]]), np.uint32([[0, 1, 2]]))
    scenes = QUICK.sample(0, "train", 0, 1)
    scenes.camera[0] = 0, -0.3, 0.5, 0, -0.3, 0, 0, 1, 0, 30
    assert kernel("llvm", 2048).render(wall, scenes, QUALITIES["draft"]).coverage[0] == 1


@KERNELS
def test_an_image_is_unchanged_by_its_meshs_slot_and_neighbours(backend):
    """The first and last slots lie furthest out, where rounding is coarsest."""
    renderer, scenes, speck = kernel(backend, 40), QUICK.sample(0, "train", 0, 12), prepare(build_shape("knife", 0))
    meshes, slots = [speck] * 300, np.tile([0, 15, 136, 299], 3)
    for slot in slots:
        meshes[slot] = PIANO
    assert len(meshes) < MOST_MESHES
    among = gather(renderer.frames(renderer.load(meshes), slots, scenes, STANDARD, linear=True), 12, renderer, True)
    alone = renderer.render(PIANO, scenes, STANDARD, linear=True)
    assert alone.pixels.any(axis=(1, 2, 3)).all()
    np.testing.assert_array_equal(among.pixels, alone.pixels)


def test_an_image_is_unchanged_by_the_number_of_threads():
    code = RENDER + "import hashlib; print(hashlib.sha256(render(48, 'standard', 0, 24)).hexdigest())"
    one, five = (python_process(code, env=os.environ | {"OMP_NUM_THREADS": count}) for count in "15")
    assert one == five


@KERNELS
def test_meshes_that_do_not_fit_at_once_are_loaded_in_lots_and_give_the_same_images(backend, monkeypatch):
    meshes, scenes = np.random.default_rng(0).integers(0, 400, 30).repeat(2), QUICK.sample(0, "train", 0, 60)
    together, studio, lots = small_studio(backend).render(meshes, scenes), small_studio(backend), []
    studio.renderer.most_faces, load = 5000, studio.renderer.load
    monkeypatch.setattr(studio.renderer, "load", lambda some, prop: lots.append(some) or load(some, prop))
    np.testing.assert_array_equal(studio.render(meshes, scenes).pixels, together.pixels)
    assert len(lots) > 2
    assert all(len(lot) == 1 or sum(len(mesh.faces) for mesh in lot) <= 5000 for lot in lots)


def test_bands_are_the_frames_without_black_rows():
    studio, meshes, scenes = small_studio(), np.arange(0, 400, 20), PAPER.sample(0, "train", 0, 20)
    frames, rebuilt = studio.render(meshes, scenes).pixels, np.zeros((20, 24, 24, 3), np.uint8)
    for rows, bands in studio.bands(meshes, scenes):
        assert bands.heights.mean() < 18
        for row, (top, band) in zip(rows, bands, strict=True):
            rebuilt[row, top : top + len(band)] = band
    np.testing.assert_array_equal(rebuilt, frames)


def test_launches_do_not_grow_with_the_meshes_in_a_batch():
    studio, scenes, counts = small_studio(), QUICK.sample(0, "train", 0, 40), []
    for meshes in (np.arange(40) * 10, np.zeros(40, int)):
        studio.render(meshes, scenes)  # loads them
        with launches() as made:
            studio.render(meshes, scenes)
        counts.append(len(made))
    assert counts[0] == counts[1] < 100


def test_scenes_with_one_camera_share_what_it_sees_and_keep_their_images(monkeypatch):
    drawn, renderer, views = QUICK.sample(0, "train", 0, 10), KernelRenderer("llvm", 32), []
    scenes, fragments = Scenes(drawn.camera[[0] * 10], drawn.lights, drawn.light_count), Raster.fragments
    monkeypatch.setattr(Raster, "fragments", lambda self: views.append(len(self.layout.camera)) or fragments(self))
    together = renderer.render(PIANO, scenes, STANDARD).pixels
    assert views == [1]
    apart = np.concatenate([renderer.render(PIANO, scenes[[row]], STANDARD).pixels for row in range(10)])
    np.testing.assert_array_equal(together, apart)


def test_compilations_do_not_grow_with_meshes_batches_or_generations():
    def kernels(shape, start, count, size):
        mesh, renderer = prepare(build_shape(SHAPE_CLASSES[shape % 11], shape)), KernelRenderer("llvm", size)
        with dr.scoped_set_flag(dr.JitFlag.KernelHistory, True):
            for sampling in (QUALITIES["low"], QUALITIES["low"].finer()):
                renderer.render(mesh, QUICK.sample(0, "train", start, start + count), sampling)
            return {launch["hash"] for launch in dr.kernel_history() if "hash" in launch}

    first = kernels(0, 0, 3, 32)
    later = set().union(*(kernels(shape, 50 * shape, 2 + shape % 9, 24 + shape) for shape in range(1, 23)))
    assert len(first) > 5
    assert later <= first


@pytest.mark.parametrize(("backend", "device"), [("llvm", "cpu"), pytest.param("cuda", "cuda", marks=pytest.mark.gpu)])
def test_images_can_be_handed_to_pytorch_where_they_lie(backend, device):
    if not check_backend(backend).ok:
        pytest.skip(f"no {backend} backend")
    scenes = QUICK.sample(0, "train", 0, 5)
    frames = KernelRenderer(backend, 32, torch_device=device).render(PIANO, scenes, STANDARD)
    plain = create_renderer(backend, 32).render(PIANO, scenes, STANDARD)
    assert isinstance(frames.pixels, torch.Tensor)
    assert frames.pixels.device.type == device
    np.testing.assert_array_equal(frames.numpy(), plain.pixels)
    np.testing.assert_array_equal(frames.lit_pixels(), plain.pixels.any(axis=3).sum(axis=(1, 2)))


@pytest.mark.parametrize("count", RAY_COUNTS)
def test_each_count_of_rays_has_one_in_each_stratum(count):
    strata = ray_points()[:count] * count >> 16
    np.testing.assert_array_equal(np.sort(strata, axis=0), np.tile(np.arange(count), (3, 1)).T)


@pytest.mark.skipif(not Path("/proc/self/statm").exists(), reason="reads Linux's memory figures")
def test_memory_is_flat_over_meshes_and_batches():
    code = """
def resident():
    return int(open("/proc/self/statm").read().split()[1]) * 4096 / 1e6
for round in range(300):
    render(32, "low", 4 * round, 4 * round + 4, shape=round % 50)
    if round in (60, 299):
        print(resident())
"""
    early, late = map(float, python_process(RENDER + code).split())
    assert late - early < 25


def test_llvm_15_gives_the_same_image():
    code = RENDER + "print(*render(32, 'standard', 0, 3).ravel())"
    old = python_process(code, env=os.environ | {"DRJIT_LIBLLVM_PATH": llvm_library(15)})
    expected = KernelRenderer("llvm", 32).render(PIANO, QUICK.sample(0, "train", 0, 3), STANDARD).pixels
    assert np.abs(np.array(old.split(), int) - expected.ravel()).mean() < 0.01


@pytest.mark.parametrize("first", [True, False])
def test_native_libraries_load_in_either_order(first):
    others = "import torch, h5py, matplotlib.pyplot as plt; plt.plot([1]); torch.ones(9).sum()\n"
    ours = RENDER + "print(render(16, 'draft', 0, 1).max())\n"
    assert python_process(others + ours if first else ours + others, env=os.environ | {"MPLBACKEND": "agg"}) == "255\n"


def test_a_programs_own_mitsuba_variant_is_left_alone():
    code = "import mitsuba as mi; mi.set_variant('scalar_spectral')\n" + RENDER + "render(8, 'draft', 0, 1)\n"
    assert python_process(code + "print(mi.variant())") == "scalar_spectral\n"


def test_without_llvm_stock_mitsuba_stands_in_and_says_so(tmp_path):
    env = os.environ | {"DRJIT_LIBLLVM_PATH": str(tmp_path / "none.so"), "CUDA_VISIBLE_DEVICES": ""}
    arguments = ["render", "--n", 3, "--preset", "quick", "--size", 8, "--out", tmp_path / "set.h5"]
    refused = idadv_process(*arguments, "--backend", "llvm", env=env)
    assert refused.returncode == 1
    assert len(refused.stderr.splitlines()) == 1
    done = idadv_process(*arguments, "--json", env=env)
    assert '"backend": "reference"' in done.stdout
    for output in (refused.stderr, done.stderr, idadv_process("doctor", env=env).stdout):
        assert "DRJIT_LIBLLVM_PATH" in output


def test_a_card_without_optix_renders_on_the_cpu_and_says_so(monkeypatch, capsys):
    broken = backends.Check("cuda", False, "OptiX does not load", backends.OPTIX_REMEDY)
    monkeypatch.setattr(backends, "check_driver", lambda: backends.Check("driver", True, "a card"))
    monkeypatch.setattr(backends, "check_backend", lambda name: broken if name == "cuda" else check_backend(name))
    assert backends._fastest_backend.__wrapped__() == "llvm"
    assert "NVIDIA_DRIVER_CAPABILITIES" in capsys.readouterr().err


def test_no_launch_traces_more_rays_than_the_cap(monkeypatch):
    held, blocks = [], Atlas.blocks
    monkeypatch.setattr(Atlas, "blocks", lambda self, rays: held.append(ShadowRay.count(rays)) or blocks(self, rays))
    KernelRenderer("llvm", 32, max_lanes=1 << 15).render(PIANO, QUICK.sample(0, "train", 0, 4), QUALITIES["best"])
    assert max(held) <= 1 << 15 < sum(held) / 4


@pytest.fixture
def a_driver(monkeypatch):
    monkeypatch.setattr(backends, "check_driver", lambda: backends.Check("driver", True, "a card"))


@pytest.mark.parametrize(
    ("visible", "cards", "taken"), [(None, 4, "0 1 2 3 0"), ("5, 7", 2, "5 7 5 7 5"), ("3", 1, "3 " * 5)]
)
def test_shards_take_a_machines_cards_in_turn(a_driver, monkeypatch, visible, cards, taken):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: cards)
    for shard, card in enumerate(taken.split()):
        monkeypatch.setattr(os, "environ", {} if visible is None else {"CUDA_VISIBLE_DEVICES": visible})
        backends.take_card(shard)
        assert os.environ["CUDA_VISIBLE_DEVICES"] == card


def test_a_process_that_holds_the_card_starts_no_second_one_to_test_it(a_driver, monkeypatch):
    monkeypatch.setattr(backends.subprocess, "run", lambda *_, **__: pytest.fail("an exclusive card would refuse it"))
    check = check_backend.__wrapped__("cuda")
    assert check.ok == dr.has_backend(dr.JitBackend.CUDA)
    assert check.ok or check.remedy == backends.OPTIX_REMEDY
    assert KernelRenderer("llvm", 16).render(PIANO, QUICK.sample(0, "train", 0, 1), STANDARD).pixels.any()
