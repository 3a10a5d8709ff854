import csv

import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st

from smearscope.analysis.images import encode, read_rgb
from smearscope.analysis.stitching.folder import place, read_tiles
from smearscope.analysis.stitching.matching import match
from smearscope.analysis.stitching.registration import Registration
from smearscope.analysis.tables import write_table
from smearscope.errors import InputError
from testkit.fields import DRY, Scene

GRAIN = np.random.default_rng(0).integers(0, 255, (300, 300), np.uint8)
TRUE_PX = np.array([(80 * x, 80 * y) for y in range(3) for x in range(3)])


@settings(max_examples=30)
@given(st.integers(-70, 70), st.integers(-70, 70), st.integers(-12, 12))
def test_any_shift_within_reach_is_found(dx, dy, error_px):
    first, second = GRAIN[90:210, 90:210], GRAIN[90 + dy : 210 + dy, 90 + dx : 210 + dx]
    found = match(first, second, np.array([dx + error_px, dy - error_px]), 12)
    np.testing.assert_allclose(found.shift_px, (dx, dy), atol=0.2)


def test_unlike_views_do_not_match():
    assert match(GRAIN[:120, :120], GRAIN[150:270, 150:270], np.array([40, 0]), 20) is None


def test_stitch_places_smear_by_its_image_and_glass_by_the_stage(tmp_path, cli):
    scene, rng = Scene((640, 400), dust_specks=4, size_um=(2200, 2000)), np.random.default_rng(1)
    told_px = np.array([(560 * x, 340 * y) for x in range(6) for y in range(4)], float)
    true_px = told_px + rng.uniform(-9, 9, told_px.shape)
    for index, corner_px in enumerate(true_px):
        pixels = scene.frame(tuple((19400, 9500) + corner_px * DRY.um_per_px), lens=DRY)
        (tmp_path / f"{index}.jpg").write_bytes(encode(pixels, ".jpg"))
    rows = [(f"{index}.jpg", *corner) for index, corner in enumerate(told_px)]
    write_table(tmp_path / "p.csv", ("image", "x_px", "y_px"), rows)

    outputs = "--placed", "out/q.csv", "--out", "out/m.ome.tif"
    assert cli("stitch", ".", "--positions", "p.csv", "--um-per-px", 0.93, *outputs).returncode == 0

    rows = list(csv.DictReader((tmp_path / "out/q.csv").read_text().splitlines()))
    placed_px = np.array([(row["x_px"], row["y_px"]) for row in rows], float)
    matched = np.array([row["matched"] == "true" for row in rows])
    assert matched[:12].all() and not matched[-4:].any()
    error_px = (placed_px - true_px)[matched]
    assert np.abs(error_px - error_px.mean(axis=0)).max() < 0.5
    np.testing.assert_allclose(placed_px[~matched], told_px[~matched], atol=0.01)
    with tifffile.TiffFile(tmp_path / "out/m.ome.tif") as tiff:
        levels = [level.asarray() for level in tiff.series[0].levels]
        assert 'PhysicalSizeX="0.93"' in tiff.ome_metadata
    assert [len(level) for level in levels] == [-(-len(levels[0]) // 2**n) for n in range(4)]
    glass = levels[3][5:-5, -60:-5]
    assert np.percentile(np.abs(glass - 240.0), 95) < 4  # even, and neutral


def test_real_tiles_agree_with_their_measured_offsets(real_data):
    folder = real_data / "zn-znsm-tiles"
    pairs = list(csv.DictReader((folder / "offsets.csv").read_text().splitlines()))
    errors_px = []
    for pair in [pair for pair in pairs if int(pair["sift_inliers"]) >= 15][::3]:
        step_px = np.array([pair["dx"], pair["dy"]], float)
        tiles = [read_rgb(folder / "images" / pair[key]) for key in "ab"]
        told_px = np.array([(0, 0), step_px + np.array([17, -23])])
        registration = Registration(told_px, np.array(tiles[0].shape[1::-1]), 40)
        for index, pixels in enumerate(tiles):
            registration.add(index, pixels)
        errors_px.append(np.linalg.norm(np.diff(registration.solve()[0], axis=0) - step_px))
    assert np.median(errors_px) < 1
    assert np.mean(np.array(errors_px) < 3) > 0.9


@pytest.mark.parametrize(
    ("rows", "cause"),
    [("b.png,0,0", "line 2: there is no b.png"), ("a.png,0,0\na.png,9,0", "listed twice")],
)
def test_stitch_names_a_bad_row(tmp_path, cli, rows, cause):
    (tmp_path / "a.png").write_bytes(encode(np.zeros((64, 64, 3), np.uint8), ".png"))
    (tmp_path / "p.csv").write_text(f"image,x_px,y_px\n{rows}")
    done = cli("stitch", ".", "--positions", "p.csv")
    assert (done.returncode, cause in done.stderr) == (2, True)


def placed(tmp_path, told_px):
    """Stitches nine tiles that truly lie 80 px apart. Gives their corners, and any note."""
    smear = np.dstack([cv2.GaussianBlur(GRAIN, (0, 0), 1)] * 3)
    for index, (x, y) in enumerate(TRUE_PX):
        (tmp_path / f"{index}.png").write_bytes(encode(smear[y : y + 120, x : x + 120], ".png"))
    rows = [(f"{index}.png", *corner) for index, corner in enumerate(told_px)]
    write_table(tmp_path / "p.csv", ("image", "x_px", "y_px"), rows)
    notes = []
    corners_px = place(read_tiles(tmp_path, tmp_path / "p.csv"), 12, int, notes.append).corners_px
    return corners_px - corners_px[0], " ".join(notes)


@pytest.mark.parametrize(
    ("axes", "words"),
    [
        ([[1, 0], [0, -1]], "if y runs against"),
        ([[-1, 0], [0, 1]], "if x runs against"),
        ([[-1, 0], [0, -1]], "x and y run against"),
        ([[0, 1], [1, 0]], "x runs down"),
    ],
)
def test_a_stage_whose_axes_differ_from_the_images_is_recognised(tmp_path, axes, words):
    corners_px, note = placed(tmp_path, TRUE_PX @ axes)
    assert np.allclose(corners_px, TRUE_PX, atol=0.3) and words in note


def test_rows_that_never_match_are_refused(tmp_path):
    with pytest.raises(InputError, match="hardly ever along y"):
        placed(tmp_path, TRUE_PX * (1, 0.6))
