import numpy as np
import pytest
from PIL import Image

from idadv.data.depth_maps import find_map, read_map
from idadv.data.photos import read_photo
from idadv.errors import IdadvError

# 24 x 16, of which the middle 16 x 16 shows: metres, nearest on the left.
DEPTH = np.tile(np.repeat([2.0, 4.0, 8.0], 8), (16, 1))
EXPECTED = np.tile([1.0] * 4 + [0.5] * 8 + [0.25] * 4, (16, 1))


def save(path, values):
    if path.suffix == ".npy":
        np.save(path, values)
    elif path.suffix == ".npz":
        np.savez_compressed(path, depth=values)
    else:
        Image.fromarray(values).save(path)
    return path


@pytest.fixture
def photo(tmp_path):
    return save(tmp_path / "photo.png", np.zeros((16, 24, 3), np.uint8))


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("metres.npy", DEPTH, "depth"),
        ("batch.npy", DEPTH[None, None].astype(">f2"), "depth"),
        ("archive.npz", np.asfortranarray(DEPTH), "depth"),
        ("millimetres.png", (1000 * DEPTH).astype(np.uint16), "depth"),
        ("floats.tiff", DEPTH.astype(np.float32), "depth"),
        ("larger.npy", np.kron(DEPTH, np.ones((3, 3))), "depth"),
        ("smaller.npy", DEPTH[::2, ::2], "depth"),
        ("midas.pfm", (700 / DEPTH).astype(np.float32), "disparity"),
        ("grey.png", np.dstack([400 / DEPTH] * 3).astype(np.uint8), "disparity"),
    ],
)
def test_a_map_means_the_same_however_it_was_saved(tmp_path, photo, name, values, kind):
    np.testing.assert_allclose(read_map(save(tmp_path / name, values), kind, photo, 16), EXPECTED, rtol=1e-6)


def test_holes_are_filled_and_the_sky_is_at_infinity(tmp_path, photo):
    depth, expected = DEPTH.copy(), EXPECTED.copy()
    depth[5, 11], depth[9, 5], depth[0], expected[0] = 0, np.nan, np.inf, 0
    np.testing.assert_allclose(read_map(save(tmp_path / "map.npy", depth), "depth", photo, 16), expected)


@pytest.mark.parametrize("orientation", [1, 6])
def test_a_map_is_framed_as_its_photo_is(tmp_path, orientation):
    upright = np.full((45, 101), 50, np.uint8)
    upright[8:20, 55:70] = 250
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(np.rot90(upright) if orientation == 6 else upright).save(tmp_path / "photo.png", exif=exif)
    disparity = read_map(save(tmp_path / "map.npy", upright), "disparity", tmp_path / "photo.png", 32)
    np.testing.assert_array_equal(disparity > 0.6, read_photo(tmp_path / "photo.png", 32)[..., 0] > 130)


@pytest.mark.parametrize(
    ("name", "values", "kind", "message"),
    [
        ("stretched.png", ((DEPTH - 2) / 6 * 255).astype(np.uint8), "depth", "stretched for display"),
        ("stretched.npy", (DEPTH - 2) / 6, "depth", "stretched for display"),
        ("inferno.png", np.dstack([DEPTH, DEPTH, 2 * DEPTH]).astype(np.uint8), "disparity", "in colour"),
        ("opengl.npy", -DEPTH, "depth", "negative"),
        ("standardised.npy", DEPTH - 5, "disparity", "negative"),
        ("transposed.npy", DEPTH.T, "depth", "16 x 24 and its photo 24 x 16"),
        ("cropped.npy", EXPECTED, "disparity", "cannot be aligned"),
        ("empty.npy", 0 * DEPTH, "depth", "no depth anywhere"),
        ("stack.npy", np.stack([DEPTH] * 2), "depth", "the shape"),
        ("pickle.npy", np.array([{}]), "depth", "not a NumPy array"),
    ],
)
def test_a_map_that_could_be_misread_is_refused(tmp_path, photo, name, values, kind, message):
    with pytest.raises(IdadvError, match=message):
        read_map(save(tmp_path / name, values), kind, photo, 16)


@pytest.mark.parametrize("name", ["cat/Tom.npy", "cat/tom.jpg.npy", "cat/Tom_depth.PNG", "Tom-disp.pfm"])
def test_a_map_is_found_by_its_photos_name(tmp_path, name):
    (tmp_path / "cat").mkdir()
    for each in (name, "cat/Tom.jpg", "cat/Tom2.npy"):
        (tmp_path / each).touch()
    assert find_map(tmp_path, tmp_path, "cat/Tom.jpg") == tmp_path / name
    with pytest.raises(IdadvError, match=r"no depth map for cat/Jerry\.jpg"):
        find_map(tmp_path, tmp_path, "cat/Jerry.jpg")


def test_two_maps_of_one_photo_are_refused(tmp_path):
    for name in ("Tom_depth.npy", "Tom_disp.npy"):
        (tmp_path / name).touch()
    with pytest.raises(IdadvError, match="could both be"):
        find_map(tmp_path, tmp_path / "photos", "cat/Tom.jpg")
