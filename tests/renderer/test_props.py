"""A second object, against closed forms, against the same faces in one mesh, and against stock Mitsuba."""

import os
from pathlib import Path

import drjit as dr
import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support import python_process

from idadv.config import load_config
from idadv.config.schema import RenderSettings
from idadv.renderer.backends import check_backend, create_renderer
from idadv.renderer.frames import tone_map
from idadv.renderer.kernel import renderer as kernel
from idadv.renderer.kernel.atlas import Atlas, ShadowRay
from idadv.renderer.sampling import QUALITIES, Sampling
from idadv.renderer.studio import Studio
from idadv.scenes.collection import MeshSource, open_collection
from idadv.scenes.distribution import Distribution
from idadv.scenes.mesh import Mesh, prepare
from idadv.scenes.parameters import SIZE, Scenes
from idadv.scenes.pool import MeshPool
from idadv.scenes.props import PROPS, Prop, build_prop
from idadv.scenes.props.placement import Placements, sample_placements
from idadv.scenes.shapes import build_shape
from idadv.scenes.shapes.solids import join

pytestmark = pytest.mark.usefixtures("llvm_unless_on_a_card")

PAPER, QUICK = (Distribution(config.camera, config.lights) for config in map(load_config, ("paper", "quick")))
CONVERGED, LOW = Sampling(tolerance=-1, most=2048, stock_samples=961), QUALITIES["low"]
KERNELS = ["llvm", pytest.param("cuda", marks=pytest.mark.gpu)]
EVERY_BACKEND = pytest.mark.parametrize("backend", [*KERNELS, "reference"])
PUBLISHED = list(PROPS)[:4]
CHAIR = prepare(build_shape("chair", 0))
QUARTER_TURN = [[0, -1, 0], [1, 0, 0], [0, 0, 1]]


def renderer_for(backend, size):
    if not check_backend(backend).ok:
        pytest.skip(f"no {backend} backend")
    return create_renderer(backend, size)


def plate(x0, x1, y0, y1, z=0):
    corners = np.array([(x0, y0, z), (x1, y0, z), (x1, y1, z), (x0, y1, z)], np.float32)
    return Mesh(corners, np.array([[0, 1, 2], [0, 2, 3]], np.uint32))


def plain(mesh):
    return Prop("plain", mesh, np.zeros(len(mesh.faces), int), np.ones((1, 3)))


def placed(position, rotation=None, scale=1, colour=(1, 1, 1)):
    return Placements([position], [np.eye(3) if rotation is None else rotation], [scale], [colour])


def lit_from_above(eye, up, fov):
    return Scenes.from_records([{"camera": [*eye, 0, 0, 0, *up, fov], "lights": [[0, 0, 2, 0, 0, 0, 2, 2, 1, 1, 1]]}])


def under_corner(a, b, height):
    """The form factor from a point to a parallel a x b rectangle, above one of its corners."""
    x, y = a / height, b / height
    return sum(p / np.hypot(1, p) * np.arctan(q / np.hypot(1, p)) for p, q in ((x, y), (y, x))) / (2 * np.pi)


def radiance_at_origin(backend, mesh, prop, placement):
    view = lit_from_above((0, -0.3, 0.1), (0, 0, 1), fov=1)
    frames, _ = renderer_for(backend, 8).render_with(mesh, view, prop, placement, CONVERGED, linear=True)
    return frames.numpy().mean(axis=(0, 1, 2))


FLOOR = plate(-0.4, 0.4, -0.4, 0.4)
SHADOWED = 4 * under_corner(1, 1, 2) - under_corner(0.1, 0.05, 0.4)


@EVERY_BACKEND
def test_a_posed_prop_casts_the_closed_form_shadow_on_the_mesh(backend):
    shade = placed((0, 0, 0.4), QUARTER_TURN, scale=0.1, colour=(1, 0, 0))
    np.testing.assert_allclose(radiance_at_origin(backend, FLOOR, plain(plate(0, 0.5, 0, 1)), shade), SHADOWED, 3e-3)


@EVERY_BACKEND
def test_a_coloured_prop_takes_the_closed_form_shadow_of_the_mesh(backend):
    floor = placed((0, 0, -0.5), QUARTER_TURN, scale=0.5, colour=(0.9, 0.5, 0.1))
    found = radiance_at_origin(backend, plate(0, 0.1, 0, 0.05, 0.4), plain(plate(-1, 1, -1, 1, z=1)), floor)
    np.testing.assert_allclose(found, SHADOWED * np.array([0.9, 0.5, 0.1]), 3e-3)


@EVERY_BACKEND
@pytest.mark.parametrize("height", [1, -2])
def test_masks_are_the_areas_seen_and_only_the_body_is_repainted(backend, height):
    """The mesh covers pixels 4 to 12 each way. The prop covers columns 10.25 to 14.5, and rows 2 to 6."""
    halves = join(plate(0, 4.25 / 4, 0, 0.5), plate(0, 4.25 / 4, 0.5, 1))
    prop = Prop("flag", halves, np.array([0, 0, 1, 1]), np.array([[1, 1, 1], [0, 0, 1.0]]))
    pixel = (2 - height) / 8
    placement = placed((2.25 * pixel, 2 * pixel, height), scale=4 * pixel, colour=(1, 0, 0))
    view = lit_from_above((0, 0, 2), (0, 1, 0), fov=90)
    frames, masks = renderer_for(backend, 16).render_with(
        plate(-1, 1, -1, 1), view, prop, placement, QUALITIES["standard"]
    )
    mesh, flag = np.zeros((2, 16, 16))
    mesh[4:12, 4:12], flag[2:6, 10:15] = 1, [0.75, 1, 1, 1, 0.5]
    mesh, flag = (mesh * (1 - flag), flag) if height > 0 else (mesh, flag * (1 - mesh))
    for found, expected in ((masks.mesh[0], mesh), (masks.prop[0], flag)):
        np.testing.assert_allclose(found, expected, atol=0.02)
        assert not found[expected == 0].any()
    assert frames.coverage[0] == pytest.approx(mesh.mean(), abs=1e-3)
    assert (frames.numpy()[0, [2, 5], 13] > 0).tolist() == [[False, False, True], [True, False, False]]


@pytest.mark.parametrize("backend", KERNELS)
def test_a_white_prop_looks_as_it_does_joined_to_the_mesh(backend):
    """Any pose at all: through the mesh, half out of the frame, and behind or around the camera."""
    rng, renderer, prop = np.random.default_rng(0), renderer_for(backend, 24), plain(build_prop("donut").mesh)
    scenes, sampling = QUICK.sample(0, "train", 0, 8), Sampling(tolerance=-1, most=1024, stock_samples=49, split=8)
    position = scenes.camera[:, :3] * np.linspace(-0.3, 1.2, 8)[:, None] + rng.normal(0, 0.15, (8, 3))
    placements = Placements(position, Rotation.random(8, rng).as_matrix(), rng.uniform(0.3, 1.5, 8), np.ones((8, 3)))
    frames, masks = renderer.render_with(CHAIR, scenes, prop, placements, sampling, linear=True)
    assert (masks.prop.mean(axis=(1, 2)) > 0.02).sum() >= 6
    for row, points in enumerate(placements.carry(prop.mesh.vertices)):
        joined = renderer.render(join(CHAIR, Mesh(points, prop.mesh.faces)), scenes[[row]], sampling, linear=True)
        assert np.abs(joined.numpy()[0] - frames.numpy()[row]).sum() <= 2e-3 * joined.numpy().sum()


@pytest.mark.parametrize("backend", KERNELS)
@pytest.mark.parametrize("name", PUBLISHED)
def test_the_kernel_agrees_with_stock_mitsuba(backend, name):
    first = PUBLISHED.index(name)
    scenes = Scenes.join([distribution.sample(1, "train", first, first + 1) for distribution in (QUICK, PAPER)])
    # A key light beside the camera, as stock Mitsuba is noisy on objects that are lit from behind.
    scenes.lights[:, 0] = [[*(2 * eye + [0.5, 1, 0]), 0, 0, 0, 1, 1, 1, 0.9, 0.8] for eye in scenes.camera[:, :3]]
    scenes.lights[:, 1:, SIZE] *= 0.2
    prop = build_prop(name)
    (ours, our_masks), (stock, stock_masks) = (
        renderer_for(each, 20).render_with(
            CHAIR, scenes, prop, sample_placements(scenes, prop, 0), QUALITIES["high"], linear=True
        )
        for each in (backend, "reference")
    )
    on_prop = stock_masks.prop > 0.5
    assert tone_map(stock.numpy())[on_prop].mean() > 20
    assert np.abs(tone_map(ours.numpy()) - tone_map(stock.numpy()))[on_prop].mean() < 3  # levels; stock's noise
    our_light, stock_light = (frames.numpy().sum(axis=(1, 2)) for frames in (ours, stock))
    assert (np.abs(our_light - stock_light) < 0.02 * stock_light.max(axis=1, keepdims=True)).all()
    np.testing.assert_allclose(our_masks.prop, stock_masks.prop, atol=0.06)
    np.testing.assert_allclose(our_masks.mesh, stock_masks.mesh, atol=0.08)


def test_an_image_is_unchanged_by_batch_order_and_launch_size(monkeypatch):
    scenes, prop = Scenes.join([each.sample(0, "train", 0, 6) for each in (QUICK, PAPER)]), build_prop("apple")
    placements, order = sample_placements(scenes, prop, 0), np.random.default_rng(0).permutation(12)
    standard = QUALITIES["standard"]
    frames, masks = kernel.KernelRenderer("llvm", 24).render_with(
        CHAIR, scenes, prop, placements, standard, linear=True
    )
    held, blocks = [], Atlas.blocks
    monkeypatch.setattr(Atlas, "blocks", lambda self, rays: held.append(ShadowRay.count(rays)) or blocks(self, rays))
    small = kernel.KernelRenderer("llvm", 24, max_lanes=1 << 11)
    again, masks_again = small.render_with(CHAIR, scenes[order], prop, placements[order], standard, linear=True)
    assert max(held) <= 1 << 10 < sum(held) / 20
    np.testing.assert_array_equal(again.pixels, frames.pixels[order])
    np.testing.assert_array_equal(masks_again.prop, masks.prop[order])
    np.testing.assert_array_equal(masks_again.mesh, masks.mesh[order])


def test_new_poses_colours_and_props_compile_nothing_and_poses_build_nothing(monkeypatch):
    renderer, built, build = kernel.KernelRenderer("llvm", 24), [], kernel.Atlas
    monkeypatch.setattr(kernel, "Atlas", lambda things: built.append(things) or build(things))

    def kernels(name, seed):
        scenes, prop = QUICK.sample(seed, "train", 0, 2 + seed), build_prop(name)
        with dr.scoped_set_flag(dr.JitFlag.KernelHistory, True):
            renderer.render_with(CHAIR, scenes, prop, sample_placements(scenes, prop, seed), LOW)
            return {launch["hash"] for launch in dr.kernel_history() if "hash" in launch}

    first = kernels("fork", 0)
    assert len(first) > 10
    assert set().union(*(kernels(name, seed) for name in PUBLISHED for seed in (1, 3))) <= first
    assert len(built) == len(PUBLISHED) + (PUBLISHED[0] != "fork")


@pytest.mark.parametrize("backend", ["llvm", "reference"])
def test_the_studio_keeps_rows_in_order_and_can_leave_the_mesh_out(backend):
    pool = MeshPool(open_collection(MeshSource(), load_config("quick").meshes))
    studio, prop = Studio(pool, RenderSettings(size=16, quality="draft"), backend), build_prop("sandwich")
    meshes, scenes = np.array([300, 7, 300]), QUICK.sample(0, "train", 0, 3)
    placements = sample_placements(scenes, prop, 0)
    frames, masks = studio.render_with(meshes, scenes, prop, placements)
    one, its_masks = studio.render_with(meshes[2:], scenes[2:], prop, placements[2:])
    np.testing.assert_array_equal(one.pixels[0], frames.pixels[2])
    np.testing.assert_array_equal(its_masks.mesh[0], masks.mesh[2])
    alone, its_masks = studio.render_alone(scenes, prop, placements)
    assert alone.pixels.any()
    assert masks.mesh.any()
    assert not its_masks.mesh.any()
    np.testing.assert_allclose(its_masks.prop, masks.prop, atol=0.15)
    with pytest.raises(ValueError, match="one placement"):
        studio.render_with(meshes, scenes, prop, placements[:2])


RENDER = """
from idadv.renderer.kernel.renderer import KernelRenderer
from idadv.renderer.kernel.atlas import Atlas, ShadowRay
from idadv.renderer.sampling import QUALITIES
from idadv.scenes.parameters import Scenes
from idadv.scenes.props import build_prop
from idadv.scenes.props.placement import Placements
view = Scenes.from_records([{"camera": [0, 0, 2, 0, 0, 0, 0, 1, 0, 40], "lights": [[1, 1, 2, 0, 0, 0, 1, 1, 1, 1, 1]]}])
where = Placements([[0.2, 0.2, 0.5]], [[[1, 0, 0], [0, 1, 0], [0, 0, 1]]], [0.5], [[1, 0, 0]])
renderer = KernelRenderer("llvm", 16)
frames, _ = renderer.render_with(build_prop("donut").mesh, view, build_prop("apple"), where, QUALITIES["low"])
"""


def test_llvm_15_gives_the_same_image():
    library = next(Path("/usr/lib").glob("*/libLLVM-15.so.1"), None) or pytest.skip("no LLVM 15")
    env = os.environ | {"DRJIT_LIBLLVM_PATH": str(library)}
    old, here = python_process(RENDER + "print(*frames.pixels.ravel())", env=env), {}
    exec(RENDER, here)
    assert np.abs(np.array(old.split(), int) - here["frames"].pixels.ravel()).max() <= 1
