import io
import tracemalloc

import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms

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
        ("cmyk.tif", Image.fromarray(PIXELS).convert("CMYK").save),
        ("ycbcr.tif", Image.fromarray(PIXELS).convert("YCbCr").save),
        ("a.webp", lambda path: Image.fromarray(PIXELS).save(path, lossless=True)),
        ("jpeg named.tif", lambda path: Image.fromarray(PIXELS).save(path, "JPEG", subsampling=0)),
        ("tiff named.jfif", lambda path: tifffile.imwrite(path, PIXELS[None])),
        ("12.png", lambda path: path.write_bytes(imagecodecs.png_encode(PIXELS * np.uint16(16)))),
        (
            "blue first.ome.tif",
            lambda path: tifffile.imwrite(
                path,
                PIXELS.transpose(2, 0, 1)[::-1],
                photometric="minisblack",
                metadata={"axes": "CYX", "Channel": {"Name": ["Blue", "Green", "Red"]}},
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
        *(
            ({"imagej": True, "resolution": (8, 8), "metadata": {"unit": unit}}, 0.125)
            for unit in ("microns", "Micron", "micrometer", "micrometres", "\\u00B5m", "UM")
        ),
        ({"imagej": True, "resolution": (8, 8), "metadata": {"unit": "pixel"}}, None),
        ({"ome": True, "metadata": {"PhysicalSizeX": 1250, "PhysicalSizeXUnit": "Å"}}, 0.125),
    ],
)
def test_only_a_true_pixel_size_is_taken(tmp_path, options, um_per_px):
    tifffile.imwrite(tmp_path / "a.tif", PIXELS, **options)
    assert stored_um_per_px(tmp_path / "a.tif") == um_per_px


STAINED = np.kron([[(200, 150, 130), (170, 60, 90), (60, 80, 150)]], np.ones((32, 32, 1)))
STAINED = STAINED.astype(np.uint8)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".avif"])
def test_a_colour_profile_is_honoured(tmp_path, suffix):
    wide = imagecodecs.cms_profile("adobergb")
    stored = ImageCms.profileToProfile(
        Image.fromarray(STAINED), ImageCms.createProfile("sRGB"), io.BytesIO(wide)
    )
    stored.save(
        tmp_path / f"a{suffix}", icc_profile=wide, **{"quality": 100} if suffix != ".tif" else {}
    )
    np.testing.assert_allclose(
        read_rgb(tmp_path / f"a{suffix}")[16, 16::32], STAINED[0, ::32], atol=3
    )


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
def test_any_depth_gives_the_same_picture_despite_a_hot_pixel(tmp_path, bits):
    deep = np.rint(STAINED * ((2**bits - 1) / 255)).astype(np.uint16)
    deep[0, 0] = 65535
    tifffile.imwrite(tmp_path / "a.tif", deep)
    np.testing.assert_array_equal(read_rgb(tmp_path / "a.tif")[1:], STAINED[1:])


def test_what_is_transparent_is_white_unless_all_is(tmp_path):
    rgba = np.dstack([STAINED, np.zeros((32, 96), np.uint8)])
    Image.fromarray(rgba).save(tmp_path / "a.png")
    np.testing.assert_array_equal(read_rgb(tmp_path / "a.png"), STAINED)
    rgba[:, 32:, 3] = 255
    Image.fromarray(rgba).save(tmp_path / "a.png")
    assert read_rgb(tmp_path / "a.png")[0, ::32].tolist() == [
        [255] * 3,
        *STAINED[0, 32::32].tolist(),
    ]


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp"])
def test_grey_in_three_channels_is_monochrome(tmp_path, suffix):
    Image.fromarray(STAINED).convert("L").convert("RGB").save(tmp_path / f"a{suffix}")
    with pytest.raises(InputError, match="monochrome"):
        read_rgb(tmp_path / f"a{suffix}", colour_needed=True)


def test_one_rod_on_neutral_glass_is_colour_and_so_is_bare_glass(tmp_path):
    glass = np.full((600, 800, 3), 230, np.uint8)
    for pixels in (glass.copy(), cv2.line(glass, (400, 300), (415, 310), (190, 70, 130), 3)):
        Image.fromarray(pixels).save(tmp_path / "a.png")
        np.testing.assert_array_equal(read_rgb(tmp_path / "a.png", colour_needed=True), pixels)


def test_each_file_of_an_ome_set_gives_its_own_position(tmp_path):
    images = "".join(
        f'<Image ID="Image:{n}"><Pixels ID="Pixels:{n}" DimensionOrder="XYCZT" Type="uint8" '
        f'SizeX="96" SizeY="32" SizeC="3" SizeZ="1" SizeT="1" PhysicalSizeX="0.{n + 1}">'
        f'<Channel ID="Channel:{n}:0" SamplesPerPixel="3"/><TiffData IFD="0" PlaneCount="1">'
        f'<UUID FileName="{n}.ome.tif">urn:uuid:{n}</UUID></TiffData></Pixels></Image>'
        for n in (0, 1)
    )
    for n, pixels in enumerate((PIXELS, STAINED)):
        xml = f'<?xml version="1.0"?><OME UUID="urn:uuid:{n}">{images}</OME>'
        tifffile.imwrite(tmp_path / f"{n}.ome.tif", pixels, description=xml, metadata=None)
    np.testing.assert_array_equal(read_rgb(tmp_path / "1.ome.tif"), STAINED)
    assert [stored_um_per_px(tmp_path / f"{n}.ome.tif") for n in (0, 1)] == [0.1, 0.2]


def test_several_positions_in_one_file_are_not_read_as_one(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as tiff:
        tiff.write(PIXELS)
        tiff.write(STAINED)
    with pytest.raises(InputError, match="2 pictures or positions"):
        read_rgb(tmp_path / "a.ome.tif")


def test_many_channels_are_refused_before_they_are_decoded(tmp_path):
    planes = np.zeros((200, 500, 500), np.uint8)
    tifffile.imwrite(tmp_path / "a.ome.tif", planes, compression="zlib", metadata={"axes": "CYX"})
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="200 channels"):
            read_rgb(tmp_path / "a.ome.tif")
        assert tracemalloc.get_traced_memory()[1] < planes.nbytes / 10
    finally:
        tracemalloc.stop()


def test_every_file_in_a_folder_is_listed_or_named(tmp_path):
    names = "a.JPG", "a.DNG", "a.MOV", "b.HEIC", "c.czi", "Thumbs.db", "._a.JPG", ".thumbs/a.jpg"
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)
    notes = []
    found = find_images(tmp_path, note=notes.append)
    assert [file.name for file in found] == ["a.JPG", "b.HEIC", "c.czi"]
    assert [each.rpartition(": ")[2] for each in notes] == ["a.DNG, a.MOV.", ".thumbs."]
    with pytest.raises(InputError, match="export it as TIFF"):
        read_rgb(found[2])


def test_a_phones_heic_photos_are_read(real_data):
    photos = find_images(real_data.parent / "cases" / "heic" / "photos")
    assert [read_rgb(each, colour_needed=True).shape for each in photos] == [(612, 816, 3)] * 3
