import csv
import json

import numpy as np
import openslide
import pytest
import tifffile

from smearscope.analysis.bacilli.finding import Detection
from smearscope.analysis.images import read_rgb
from smearscope.analysis.sections import exports
from smearscope.analysis.sections.layout import lay_out
from smearscope.analysis.sections.reader import is_whole_slide, open_slide
from smearscope.analysis.sections.section import Section, SectionObject, merge_duplicates
from smearscope.analysis.training.labels import read_labelled
from smearscope.errors import InputError
from testkit.sections import UM_PER_PX, make_section, times_found


def on_the_left(x_px, y_px):
    return x_px < 2304


def test_detect_counts_once_across_borders_and_never_calls_a_blur_negative(tmp_path, cli):
    size_px = 5000, 2000
    layout = lay_out(
        open_slide(make_section(tmp_path / "a.svs", size_px, [], on_the_left)), UM_PER_PX
    )
    border_px = layout.side_px - 2 * layout.margin_px
    assert len(layout.tiles) == 6  # of ten: the rest is glass
    planted = [(border_px + shift, 100 + 60 * n) for n, shift in enumerate(range(-20, 21, 4))]
    planted += [(border_px, border_px), (400, border_px)]
    make_section(tmp_path / "a.svs", size_px, [*planted, (2600, 500)], on_the_left)
    make_section(tmp_path / "blur.ome.tif", (1500, 1000), [], on_the_left, lambda x, y: x > 700)
    (tmp_path / "cut.svs").write_bytes((tmp_path / "a.svs").read_bytes()[:50_000])

    done = cli("detect", ".", "--out", "found.csv")
    assert done.returncode == 2 and "cut.svs: damaged" in done.stderr
    assert "blur.ome.tif: inadequate, and not a negative" in done.stdout
    rows = list(csv.DictReader((tmp_path / "found.csv").read_text().splitlines()))
    for stray, places in (("false", planted), ("true", [(2600, 500)])):
        found = [(float(r["x_px"]), float(r["y_px"])) for r in rows if r["contaminant"] == stray]
        assert len(found) == len(places) and set(times_found(places, found)) == {1}

    made = tmp_path / "found-slides"
    summary = json.loads((made / "a.svs.afb.json").read_text())
    assert (summary["status"], summary["afb_count"], summary["contaminants"]) == ("complete", 13, 1)
    assert summary["tissue_mm2"] == pytest.approx(2304 * 2000 * UM_PER_PX**2 / 1e6, rel=0.05)
    shapes = json.loads((made / "a.svs.afb.geojson").read_text())["features"]
    assert [each["properties"]["classification"]["name"] for each in shapes].count("single") == 13
    assert read_rgb(made / "a.svs.afb.png").shape[1] == 1600

    (made / "a.svs.afb.xml").rename(tmp_path / "a.xml")
    (tmp_path / "cut.svs").unlink()
    windows = read_labelled(tmp_path, None, {})
    assert sum(each.labels.count("single") for each in windows) == 14
    for window in windows:
        x0, y0, x1, y1 = window.boxes_px[window.labels.index("single")].astype(int)
        box = window.pixels()[y0:y1, x0:x1].astype(int)
        assert (box[..., 0] - box[..., 1]).max() > 25


@pytest.mark.parametrize(
    ("axes", "bits", "options"),
    [
        ("YXS", 8, {"photometric": "rgb", "compression": "zlib"}),
        ("YXS", 12, {"photometric": "rgb"}),
        ("SYX", 8, {"photometric": "rgb", "planarconfig": "separate"}),
        ("CYX", 8, {"photometric": "minisblack"}),
    ],
)
def test_any_rectangle_of_any_tiff_layout_is_read(tmp_path, axes, bits, options):
    pixels = np.random.default_rng(0).integers(0, 256, (150, 200, 3), np.uint8)
    stored = pixels if bits == 8 else np.ceil(pixels * (4095 / 255)).astype(np.uint16)
    with tifffile.TiffWriter(file := tmp_path / "a.ome.tif") as tiff:
        for step, more in (
            (1, {"subifds": 1, "metadata": {"axes": axes}}),
            (2, {"subfiletype": 1}),
        ):
            level = stored[::step, ::step]
            tiff.write(
                level if axes == "YXS" else np.moveaxis(level, 2, 0),
                tile=(64, 64),
                **options,
                **more,
            )
    assert is_whole_slide(file)
    expected = np.pad(pixels, ((10, 30), (10, 30), (0, 0)), constant_values=255)
    assert np.abs(open_slide(file).read(-10, -10, 240, 190).astype(int) - expected).max() <= (
        bits > 8
    )
    assert (
        np.abs(
            open_slide(file).read(60, 9, 30, 60, 1).astype(int) - pixels[18:138:2, 120:180:2]
        ).max()
        <= 1
    )


def test_a_grey_slide_is_refused(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.zeros((64, 64), "u1"), tile=(32, 32))
    with pytest.raises(InputError, match="monochrome"):
        open_slide(tmp_path / "a.tif")


def test_touching_rods_on_a_border_stay_two():
    def seen(tile, x_px, score):
        return tile, Detection(x_px, 0, (0, 0, 0, 0), score, "single", 1, True)

    sightings = [seen(0, 10, 0.9), seen(0, 14, 0.6), seen(1, 11, 0.8), seen(1, 14.5, 0.7)]
    assert merge_duplicates(sightings, 0.25) == [sightings[0], sightings[3]]


def test_a_slide_has_its_own_pixel_size_and_not_its_overviews(tmp_path):
    with tifffile.TiffWriter(file := tmp_path / "a.ome.tif") as tiff:
        tiff.write(np.zeros((32, 32, 3), "u1"), tile=(32, 32), metadata={"PhysicalSizeX": 1.5})
        slide = {"tile": (32, 32), "data": np.zeros((256, 256, 3), "u1")}
        tiff.write(**slide, subifds=1, metadata={"PhysicalSizeX": 0.25})
        tiff.write(slide["data"][::2, ::2], tile=(32, 32), subfiletype=1)
    assert is_whole_slide(file) and open_slide(file).um_per_px == 0.25


def test_annotations_for_qupath_start_at_the_scanned_bounds(tmp_path, monkeypatch):
    file = make_section(tmp_path / "a.svs", (600, 600), [], on_the_left)
    bounds = {"openslide.bounds-x": "100", "openslide.bounds-y": "40"}
    monkeypatch.setattr(openslide.OpenSlide, "properties", bounds)
    layout = lay_out(open_slide(file), UM_PER_PX)
    rod = SectionObject(0, Detection(310, 210, (300, 200, 320, 220), 0.9, "single", 1, True), False)
    section = Section(layout, np.zeros(layout.tissue.shape, np.uint8), [rod])
    (shape,) = json.loads(exports.geojson(section))["features"]
    assert shape["geometry"]["coordinates"][0][0] == [200, 160]
    assert b'X="300" Y="200"' in exports.asap(section)
