"""What must hold for every attack in the registry, and each one's picture against a known answer."""

import colorsys
import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy import fft, signal
from torch import nn

from idadv.models.classifier import Classifier
from idadv.models.gradients import WhiteBox
from idadv.unforeseen.attack import Ball, Batch
from idadv.unforeseen.attacks import ATTACKS
from idadv.unforeseen.attacks.snow import streak
from idadv.unforeseen.edges import edge_mask
from idadv.unforeseen.examples import Examples
from idadv.unforeseen.imaging import clipped, enlarger
from idadv.unforeseen.loop import optimise
from idadv.unforeseen.pictures import FLOOR, log_spectra
from idadv.unforeseen.plans import make_plan

CPU = torch.device("cpu")


def examples(size=(32, 32)):
    coarse = torch.rand(3, 3, 6, 6, generator=torch.Generator().manual_seed(1))
    images = (1.4 * nn.functional.interpolate(coarse, size, mode="bilinear") - 0.2).clamp(0, 1)
    return Examples(3, lambda rows: (images[rows], torch.tensor(rows)), int)


@pytest.fixture(scope="module")
def network():
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        layers = nn.Conv2d(3, 6, 4, 2), nn.Tanh(), nn.AdaptiveAvgPool2d(7), nn.Flatten(), nn.Linear(294, 3)
        return Classifier(nn.Sequential(*layers), "abc").requires_grad_(False)


def attacked(name, network, rows=(0, 1, 2), size=(32, 32), steps=5, device=CPU, **flags):
    plan = make_plan(name, ATTACKS[name], size, flags)
    batch, ball = examples(size).batch(np.array(rows), name, 0, device), Ball(plan.distance_metric, plan.epsilon)
    attack, steps = ATTACKS[name](**plan.parameters), min(steps, plan.num_steps)
    return optimise(attack, batch, ball, plan.step_size, steps, WhiteBox(network, size).gradient), batch, ball


def loss(network, images, batch):
    return nn.functional.cross_entropy(network(images), batch.labels, reduction="none")


@pytest.mark.parametrize("name", ATTACKS)
@pytest.mark.parametrize(
    ("size", "flags"),
    [((32, 32), {}), ((19, 45), {"epsilon": "high", "step_size": 7}), ((85, 90), {"distance_metric": "l2"})],
)
def test_the_latent_stays_in_its_ball_and_pixels_in_range_with_sound_gradients(name, network, size, flags):
    for steps in (0, 2):
        found, batch, ball = attacked(name, network, (0, 1), size, steps, **flags)
        assert np.linalg.norm(found.latent.flatten(1), np.inf if ball.metric == "linf" else 2, 1).max() <= (
            ball.radius * 1.00001
        )
        assert found.images.shape == batch.images.shape
        assert 0 <= found.images.min() <= found.images.max() <= 1
    assert not found.stalled.any()  # and the loop refuses a gradient that is not finite


@pytest.mark.parametrize("name", ATTACKS)
def test_an_images_result_does_not_depend_on_its_batch(name, network):
    together = attacked(name, network, (2, 0, 1))[0]
    alone = attacked(name, network, (1,))[0]
    torch.testing.assert_close(alone.unoptimised[0], together.unoptimised[2], atol=1e-5, rtol=0)
    # Rounding may turn the sign of a gradient that is all but zero.
    assert ((alone.images[0] - together.images[2]).abs() > 1e-4).float().mean() < 0.01


@pytest.mark.parametrize("name", ATTACKS)
def test_optimisation_raises_the_loss_above_a_random_latents(name, network):
    found, batch, ball = attacked(name, network, steps=20)
    plan = make_plan(name, ATTACKS[name], batch.size, {})
    again = examples().batch(np.arange(3), name, 0, CPU)
    corruption = ATTACKS[name](**plan.parameters).prepare(again, ball)
    corruption.redraw()
    random_latent = corruption.confine(ball.project(again.start(ball, *found.latent.shape[1:])))
    optimised = loss(network, found.images, batch).mean()
    assert optimised > loss(network, found.unoptimised, batch).mean()
    assert optimised > loss(network, clipped(corruption.corrupt(random_latent, batch.images)), batch).mean()


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no card")
@pytest.mark.parametrize("name", ATTACKS)
def test_a_card_draws_the_same_corruption_and_optimises_it(name, network):
    import copy

    on_card = attacked(name, copy.deepcopy(network).cuda(), device=torch.device("cuda"))[0]
    assert (on_card.unoptimised.cpu() - attacked(name, network)[0].unoptimised).abs().mean() < 1e-3
    assert not on_card.stalled.any()


@settings(max_examples=15)
@given(st.sampled_from(["linf", "l2"]), st.floats(0, 9), st.integers(0, 99))
def test_projection_gives_the_nearest_point_of_the_ball(metric, radius, seed):
    ball = Ball(metric, radius)
    points, others = 3 * torch.randn(2, 4, 2, 3, generator=torch.Generator().manual_seed(seed))
    nearest, inside = ball.project(points), ball.project(others)
    assert (ball.norm(nearest) <= radius + 1e-5).all()
    assert (((points - nearest) * (inside - nearest)).sum((1, 2)) <= 1e-4).all()


def test_a_gradient_that_is_not_finite_is_refused_and_one_of_zero_is_noted():
    batch, attack = examples().batch(np.arange(2), "pgd", 0, CPU), ATTACKS["pgd"]()
    with pytest.raises(FloatingPointError):
        optimise(attack, batch, Ball("linf", 0.1), 0.1, 2, lambda images, labels: images * math.nan)
    found = optimise(attack, batch, Ball("linf", 0.1), 0.1, 2, lambda images, labels: images * labels.view(2, 1, 1, 1))
    assert found.stalled.tolist() == [True, False]


@pytest.mark.parametrize(("name", "steps"), [("pgd", 4), ("fgsm", 1)])
def test_against_a_linear_loss_pixels_go_to_the_corner_even_from_black(name, steps):
    images = torch.tensor([0.0, 0.5, 0.97]).view(1, 3, 1, 1).expand(1, 3, 4, 4)
    signs = torch.tensor([1.0, -1.0]).repeat(2).expand_as(images)
    batch = Batch(images, torch.zeros(1), [np.random.default_rng(0)], None)
    found = optimise(ATTACKS[name](), batch, Ball("linf", 0.1), 0.1, steps, lambda *_: signs)
    torch.testing.assert_close(found.images, (images + 0.1 * signs).clamp(0, 1))


def prepared(name, images, radius=1.0, **parameters):
    batch = Batch(images, torch.zeros(1), [np.random.default_rng(0)], lambda: 1 - images)
    corruption = ATTACKS[name](**parameters).prepare(batch, Ball(ATTACKS[name].metric, radius))
    corruption.redraw()
    return corruption.start, lambda latent: corruption.corrupt(latent, images)[0].numpy()


@pytest.fixture
def image():
    return torch.rand(1, 3, 32, 32, generator=torch.Generator().manual_seed(0))


def test_jpeg_moves_the_dct_of_ycbcr_by_its_latent(image):
    start, corrupt = prepared("jpeg", image)
    primaries = Image.fromarray((255 * np.eye(3)).astype(np.uint8)[None]).convert("YCbCr")
    to_ycbcr = (np.asarray(primaries)[0].T - np.array([[0], [128], [128]])) / 255
    change = np.einsum("kc,chw->khw", to_ycbcr, corrupt(start) - image[0].numpy())
    coefficients = fft.dctn(change.reshape(3, 4, 8, 4, 8).swapaxes(2, 3), axes=(3, 4), norm="ortho")
    np.testing.assert_allclose(coefficients, start[0], atol=0.02)  # Pillow's matrix has 8 bits


@pytest.mark.parametrize(("name", "x"), [("glitch", np.s_[:]), ("klotski", np.s_[..., 0]), ("elastic", np.s_[:, 0])])
def test_a_warp_of_two_grid_units_over_the_width_moves_one_pixel(name, x):
    ramp = (torch.arange(32.0) / 32).expand(1, 3, 32, 32)
    start, corrupt = prepared(name, ramp)
    still, moved = torch.zeros_like(start), torch.zeros_like(start)
    moved[x] = 2 / 32
    np.testing.assert_allclose((corrupt(moved) - corrupt(still))[:, 4:-4, 4:-4], 1 / 32, atol=1e-5)
    published = 16 * 32 / 31 - 0.5 if name == "elastic" else 15.5  # no warp is the identity
    assert corrupt(still)[0, 9, 16] == pytest.approx(published / 32, abs=1e-5)


def test_wood_is_the_published_formula(image):
    start, corrupt = prepared("wood", image)
    y, x = np.mgrid[:32, :32] / 16 - 1
    rings = np.abs(np.sin(4 * np.pi * (np.hypot(x, y) + 0.01))) ** (1 / 8)
    np.testing.assert_allclose(corrupt(start + 0.01), image[0] * torch.tensor(rings), atol=2e-3)
    assert not start.any() and not corrupt(start)[:, 16, 16].any()


@pytest.mark.parametrize(
    ("size", "flags", "still"),
    [
        ((224, 224), {}, [[15, 15], [15, 16], [16, 15], [16, 16]]),
        ((32, 32), {}, [[7, 7], [7, 8], [8, 7], [8, 8]]),
        ((33, 32), {}, []),  # no pixel lies at the very centre
        ((32, 32), {"wood_random_init": True}, []),
    ],
)
def test_the_cells_around_woods_centre_pixel_never_move(size, flags, still):
    plan = make_plan("wood", ATTACKS["wood"], size, flags)
    wood = ATTACKS["wood"](**plan.parameters)
    slopes = torch.randn(1, 3, *size, generator=torch.Generator().manual_seed(0))

    def latent(steps):
        batch = Batch(torch.full((1, 3, *size), 0.5), torch.zeros(1), [np.random.default_rng(0)], None)
        return optimise(wood, batch, Ball("linf", 0.05), 0.005, steps, lambda *_: slopes).latent[0, 0]

    assert (latent(0) == latent(3)).nonzero().tolist() == still


def test_wood_rounds_as_the_original_where_a_ring_is_only_rounding_error():
    start, corrupt = prepared("wood", torch.ones(1, 3, 224, 224))
    y, x = (np.mgrid[:224, :224] - 112).astype(np.float32) / np.float32(112)
    for latent in (start, 0.005 * torch.randn(start.shape, generator=torch.Generator().manual_seed(0)).sign()):
        radius = torch.from_numpy(x * x + y * y).sqrt() + nn.functional.interpolate(latent, 224, mode="bilinear")[0, 0]
        np.testing.assert_allclose(corrupt(latent)[0], (4 * math.pi * radius).sin().abs() ** (1 / 8), atol=1e-6)


def test_pixel_at_full_strength_repeats_each_blocks_corner(image):
    start, corrupt = prepared("pixel", image, size=5)
    corners = image[0, :, ::5, ::5].numpy().repeat(5, 1).repeat(5, 2)[:, :32, :32]
    np.testing.assert_allclose(corrupt(torch.ones_like(start)), corners, atol=1e-6)


def test_snow_is_a_convolution_of_its_flakes():
    start, corrupt = prepared("snow", torch.zeros(1, 3, 30, 40), 15, grid_size=6)
    generator = np.random.default_rng(0)
    generator.random((5, 30, 40), np.float32)
    kernels, flakes = ATTACKS["snow"]().streaks(generator), (start[0] > 0).numpy()
    snow = sum(signal.correlate2d(0.5**4 * each, kernel, "same") for each, kernel in zip(flakes, kernels, strict=True))
    np.testing.assert_allclose(corrupt(torch.full_like(start, 0.5))[1], 0.15 * 0.5 + snow, atol=1e-5)
    assert flakes.mean() == pytest.approx(1 / 36, rel=0.25)
    side = math.sqrt(2) / 4
    np.testing.assert_allclose(streak(3, 1, 1, 1), [[1, side, 0], [side, 1, side], [0, side, 1]], atol=1e-6)
    np.testing.assert_array_equal(streak(15, 2, 7, 3), streak(15, 7, 2, 3).T)


def test_gabor_is_a_convolution_by_its_kernel(image):
    start, corrupt = prepared("gabor", image, sides=1)
    generator = np.random.default_rng(0)
    generator.random(3 * 32 * 32 + 1, np.float32)
    angle, cycles = generator.uniform(0, np.pi), generator.uniform(3, 23 / 4)
    q, p = np.mgrid[-11:12, -11:12] / 22
    kernel = np.exp(-(p**2 + q**2) / 18) * np.cos(2 * np.pi * cycles * (p * np.cos(angle) + q * np.sin(angle)))
    noise = [signal.correlate2d(channel, kernel, "same") for channel in start[0]]
    np.testing.assert_allclose(corrupt(start) - image[0].numpy(), noise, atol=1e-4)
    assert len(start.unique()) == 2 and (start > 0).float().mean() == pytest.approx(0.1, abs=0.02)


def test_kaleidoscopes_shapes_have_the_published_areas_and_outlines_of_their_latents_grey():
    batch = Batch(torch.zeros(1, 3, 120, 120), torch.zeros(1), [np.random.default_rng(0)], None)
    shapes = ATTACKS["kaleidoscope"]()._shapes(batch)[0]
    whole = shapes[~(shapes[:, [0, -1]].any((1, 2)) | shapes[:, :, [0, -1]].any((1, 2)))]
    ratios = whole.sum((1, 2)).numpy()[:, None] / [177, 15**2, np.sqrt(3) / 4 * 25**2]
    assert abs(ratios - 1).min(1).max() < 0.07 and len(set(abs(ratios - 1).argmin(1))) == 3
    start, corrupt = prepared("kaleidoscope", batch.images, num_shapes=1)
    painted, grown = corrupt(torch.full_like(start, -0.07)), signal.convolve2d(shapes[0], np.ones((5, 5)), "same") > 0
    np.testing.assert_array_equal(np.isclose(painted, 0.07).all(0), grown & ~shapes[0].numpy())


@pytest.mark.parametrize("size", [(32, 32), (20, 48)])
def test_kaleidoscopes_polygons_keep_a_corner_off_the_border_and_its_discs_do_not(size):
    batch = Batch(torch.zeros(1, 3, *size), torch.zeros(1), [np.random.default_rng(0)], None)
    shapes = ATTACKS["kaleidoscope"](num_shapes=512, shape_size=4)._shapes(batch)[0]
    kinds = 3 * np.random.default_rng(0).random((512, 4), np.float32)[:, 0] // 1
    discs, squares, triangles = (shapes[kinds == kind] for kind in range(3))
    areas = [each.sum((1, 2)).float() for each in (discs, squares, triangles)]
    assert (areas[0].median(), areas[0].min() < 9) == (9, True)  # the pixels nearer than 2 to one pixel
    assert [areas[1].mean(), areas[2].mean()] == pytest.approx([16, np.sqrt(3) / 4 * 36], rel=0.05)
    assert not triangles[:, [0, -1]].any() and not triangles[:, :, [0, -1]].any()
    assert triangles[:, 3].any() and triangles[:, :, -4].any()


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
@pytest.mark.parametrize("coarse", [(1, 1), (3, 7), (32, 32)])
def test_enlarging_by_products_is_interpolation(mode, coarse):
    maps = torch.randn(2, 2, *coarse, generator=torch.Generator().manual_seed(0))
    expected = nn.functional.interpolate(maps, (19, 45), mode=mode)
    torch.testing.assert_close(enlarger(coarse, (19, 45), mode, CPU)(maps), expected)


def test_edges_are_thin_lines_along_a_step():
    image = torch.zeros(1, 3, 32, 32)
    image[..., 8:24, 10:22], image[..., 8:24, 9] = 1, 0.5
    assert edge_mask(image, 0.1)[0, 0, 12:20, :16].nonzero()[:, 1].tolist() == [9] * 8
    assert not edge_mask(0 * image, 0.1).any()
    for name, on_edge, elsewhere in (("edge", 0.6, 0), ("texture", 0, 0.1)):
        start, corrupt = prepared(name, image)
        assert corrupt(torch.full_like(start, 0.1))[0, 15, [9, 2]] == pytest.approx([on_edge, elsewhere])


def test_edges_are_thinned_against_six_neighbours_of_eight():
    """As in the original, no pixel is compared with the one below it, or below and to its right."""
    image = torch.rand(1, 3, 24, 24, generator=torch.Generator().manual_seed(0))
    bell, sobel = np.exp([-0.5, 0, -0.5]), np.outer([1, 2, 1], [-1, 0, 1])
    smooth = signal.correlate2d(image[0].mean(0).double(), np.outer(bell, bell), "same")
    dx, dy = (signal.correlate2d(smooth, kernel, "same") for kernel in (sobel, sobel.T))
    strength, expected = np.pad(np.hypot(dx, dy), 1), np.ones((24, 24), bool)
    for row, column in np.ndindex(24, 24):
        doubled = 45 * round(2 * math.degrees(math.atan(dy[row, column] / dx[row, column])) / 45) % 180
        for angle in {doubled, doubled + 180} - {270, 315}:
            down, right = -round(math.sin(math.radians(angle))), round(math.cos(math.radians(angle)))
            expected[row, column] &= strength[row + 1, column + 1] > strength[row + 1 + down, column + 1 + right]
    np.testing.assert_array_equal(edge_mask(image, 0)[0, 0], expected)


def test_fbm_is_perlin_noise():
    start, corrupt = prepared("fbm", torch.zeros(1, 3, 32, 32))
    latent = torch.zeros_like(start)
    latent[0, 9 * 9 + 2 * 9 + 3] = 1  # the first octave's gradient at row 8 and column 12 points right
    noise = corrupt(latent)[0]
    assert noise[8, 8:17:2] == pytest.approx(math.sqrt(2) * np.array([0, -0.25, 0, 0.25, 0]), abs=1e-6)
    assert noise[10, 14] == pytest.approx(math.sqrt(2) / 8) and start.shape == (1, 2 * (9**2 + 17**2))


def test_fog_is_diamond_square():
    start, corrupt = prepared("fog", torch.zeros(1, 3, 16, 16), 0.3)
    heights, entries = np.zeros((16, 16)), iter(start[0].tolist())
    for level, half in enumerate((8, 4, 2, 1)):
        square = [(-half, -half), (-half, half), (half, -half), (half, half)]
        diamond = [(-half, 0), (half, 0), (0, -half), (0, half)]
        for top, left, around in ((half, half, square), (0, half, diamond), (half, 0, diamond)):
            for y in range(top, 16, 2 * half):
                for x in range(left, 16, 2 * half):
                    mean = np.mean([heights[(y + dy) % 16, (x + dx) % 16] for dy, dx in around])
                    heights[y, x] = mean + next(entries) / 3**level
    np.testing.assert_allclose(corrupt(start)[0], 0.485 * heights, atol=1e-6)


def test_hsv_adds_its_latent_and_clips_hue():
    image = torch.tensor(colorsys.hsv_to_rgb(0.95, 0.5, 0.6)).view(1, 3, 1, 1).expand(1, 3, 16, 16)
    start, corrupt = prepared("hsv", image)
    for move, hue in ((-0.1, 0.85), (0.1, 1)):
        expected = colorsys.hsv_to_rgb(hue, 0.5 + move, 0.6 + move)
        assert corrupt(torch.full_like(start, move))[:, 3, 3] == pytest.approx(expected, abs=1e-5)


def test_mix_blur_polkadot_prison_and_whirlpool_at_known_latents(image):
    start, corrupt = prepared("mix", image, 5)
    assert start.norm() == pytest.approx(5)
    np.testing.assert_allclose(corrupt(torch.full_like(start, -0.5)), 0.5, atol=1e-5)

    start, corrupt = prepared("blur", image)
    bell = signal.windows.gaussian(17, 25)
    mean = np.average(image[0, 0, 8:25, 8:25], weights=np.outer(bell, bell))
    assert corrupt(torch.ones_like(start))[0, 16, 16] == pytest.approx(mean, abs=1e-5)

    light, dark = (prepared("polkadot", each)[1](torch.zeros(1, 20)) for each in (image, 0 * image))
    np.testing.assert_allclose(light - dark, image[0] * math.exp(2.5) / (math.exp(2.5) + 20), atol=1e-6)

    start, corrupt = prepared("prison", torch.zeros(1, 3, 16, 224))
    columns = [middle + step for middle in range(16, 200, 32) for step in range(-3, 4)]
    assert np.flatnonzero(corrupt(start)[0, 0] == 0.5).tolist() == columns and len(columns) == 6 * 7

    y, x = (np.mgrid[:32, :32] / 16 - 1).astype(np.float32)
    start, corrupt = prepared("whirlpool", torch.tensor(np.stack([x, y, y]))[None], num_whirlpools=1)
    middle = complex(*(2 * np.random.default_rng(0).random(2, np.float32) - 1))
    offset = x + 1j * y - middle
    turned = middle + offset * np.exp(2.5j * np.exp(-5 * abs(offset) / (0.5 * np.log(2))))
    inside = np.maximum(abs(turned.real), abs(turned.imag)) < 0.9
    np.testing.assert_allclose(corrupt(torch.tensor([[-2.0]]))[0][inside], turned.real[inside] - 1 / 32, atol=1e-5)


def test_a_spectrum_peaks_at_a_waves_frequency_and_has_a_floor():
    wave = np.broadcast_to(np.cos(np.pi / 2 * np.arange(16)), (1, 3, 16, 16))
    spectrum = log_spectra(wave)[0]
    assert np.argwhere(spectrum > 0).tolist() == [[8, 4], [8, 12]]
    assert (spectrum.max(), spectrum.min()) == pytest.approx((np.log(128), np.log(FLOOR)))
