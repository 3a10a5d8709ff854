import numpy as np
import pytest
import tifffile
from PIL import Image

from smearscope.analysis.images import find_images, read_rgb, stored_um_per_px, upright_size_px
from smearscope.errors import InputError

PIXELS = np.kron([[(255, 0, 0), (0, 255, 0), (0, 0, 255)]], np.ones((32, 32, 1))).astype(np.uint8)


def save_turned(path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(PIXELS)).save(path, exif=exif, quality=100, subsampling=0)


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("мазок 涂片.BMP", Image.fromarray(PIXELS).save),
        ("alpha.png", Image.fromarray(PIXELS).convert("RGBA").save),
        ("palette.png", Image.fromarray(PIXELS).convert("P").save),
        ("turned.JPG", save_turned),
        (
            "turned.tif",
            lambda path: tifffile.imwrite(path, np.rot90(PIXELS), extratags=[(274, "H", 1, 6)]),
        ),
        (
            "imagej.tif",
            lambda path: tifffile.imwrite(
                path, PIXELS.transpose(2, 0, 1) * np.uint16(257), imagej=True
            ),
        ),
        ("palette.tif", Image.fromarray(PIXELS).convert("P").save),
        ("16.tif", lambda path: tifffile.imwrite(path, PIXELS * np.uint16(257))),
        ("12.tiff", lambda path: tifffile.imwrite(path, PIXELS * np.uint16(16))),
        ("lzw.tif", lambda path: tifffile.imwrite(path, PIXELS, compression="lzw")),
        (
            "planar16.tif",
            lambda path: tifffile.imwrite(
                path, PIXELS.transpose(2, 0, 1) * np.uint16(257), photometric="rgb", planarconfig=2
            ),
        ),
    ],
)
def test_every_format_gives_upright_rgb(tmp_path, name, save):
    save(tmp_path / name)
    assert find_images(tmp_path) == [tmp_path / name]
    np.testing.assert_allclose(read_rgb(tmp_path / name), PIXELS, atol=3)
    assert upright_size_px(tmp_path / name) == (96, 32)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".bmp"])
@pytest.mark.parametrize("share", [0, 0.6])
def test_a_file_cut_short_is_named(tmp_path, suffix, share):
    file = tmp_path / f"cut{suffix}"
    Image.fromarray(np.random.default_rng(0).integers(0, 255, (200, 200, 3), np.uint8)).save(file)
    file.write_bytes(file.read_bytes()[: int(share * file.stat().st_size)])
    with pytest.raises(InputError, match=f"cut{suffix}: damaged"):
        read_rgb(file)


@pytest.mark.parametrize(
    ("options", "um_per_px"),
    [
        ({}, None),
        ({"resolution": (300, 300), "resolutionunit": "INCH"}, None),
        ({"resolution": (80_000, 80_000), "resolutionunit": "CENTIMETER"}, 0.125),
        ({"imagej": True, "resolution": (8, 8), "metadata": {"unit": "um"}}, 0.125),
        ({"ome": True, "metadata": {"PhysicalSizeX": 125, "PhysicalSizeXUnit": "nm"}}, 0.125),
        ({"ome": True}, None),
    ],
)
def test_only_a_true_pixel_size_is_taken(tmp_path, options, um_per_px):
    tifffile.imwrite(tmp_path / "a.tif", PIXELS, **options)
    assert stored_um_per_px(tmp_path / "a.tif") == um_per_px
