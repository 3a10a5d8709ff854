from itertools import product

import cv2
import numpy as np
import pytest

from smearscope.analysis.bacilli.quality import assess
from smearscope.analysis.cells.red_cells import shows_red_cells
from smearscope.analysis.images import encode, find_images, read_rgb
from testkit.fields import UM_PER_PX, Scene
from testkit.rigs import SMALL, read, simulated, slide


def some(real_data, name, count):
    files = find_images(real_data / name, expected=[".csv"])
    return [read_rgb(files[index]) for index in np.linspace(0, len(files) - 1, count).astype(int)]


def dark_field(pixels):
    """What absorbed light now glows."""
    return cv2.subtract(cv2.GaussianBlur(pixels, (0, 0), 15), pixels) // 2 * 2 + 10


def test_good_real_fields_have_the_right_colour(detector, real_data):
    fields = some(real_data, "zn-kampala-val", 30)
    assert sum(bool(detector.examine(each, 0.11)[1].fault) for each in fields) <= 1


@pytest.mark.parametrize(("name", "um_per_px"), [("lymphoma-tissue", 0.3), ("blood-fields", 0.075)])
def test_other_stains_do_not_pass_as_zn(detector, real_data, name, um_per_px):
    faults = [detector.examine(each, um_per_px)[1].fault for each in some(real_data, name, 12)]
    assert faults.count("wrong colour") >= 10


@pytest.mark.parametrize("name", ["smear", "empty", "stacks"])
def test_real_fluorescence_gives_no_objects(detector, real_data, name):
    for pixels in some(real_data, f"auramine-fields/{name}", 2):
        found, quality = detector.examine(pixels, 0.2)
        assert (found, quality.fault, quality.readable_share) == ([], "dark field", 0)


def test_detect_refuses_what_is_no_bright_field_colour_picture(tmp_path, cli):
    field = Scene((480, 300), afb_per_field=40).frame()
    grey = cv2.cvtColor(field, cv2.COLOR_RGB2GRAY)[..., None]
    pictures = {
        "dim": field // 3,
        "dark": dark_field(field),
        "sepia": (grey * (1, 0.85, 0.7)).astype(np.uint8),
        "purple": Scene((480, 300), counterstain="purple").frame(),
    }
    for name, pixels in pictures.items():
        (tmp_path / f"{name}.png").write_bytes(encode(pixels, ".png"))
    done = cli("detect", ".", "--um-per-px", UM_PER_PX, "--out", "found.csv")
    assert done.returncode == 2 and "in 2 of 4 images" in done.stdout
    for words in ("dark.png: a dark-field", "sepia.png: a monochrome", "mean little: purple.png"):
        assert words in done.stderr


def test_red_cells_are_seen_in_real_blood_and_not_in_real_sputum(real_data):
    assert sum(shows_red_cells(each, 0.075) for each in some(real_data, "blood-fields", 20)) >= 18
    assert sum(shows_red_cells(each, 0.11) for each in some(real_data, "zn-kampala-val", 20)) <= 2


def test_a_purple_sputum_shows_no_red_cells():
    assert not shows_red_cells(Scene(counterstain="purple").frame(), UM_PER_PX)


def test_sputum_gives_no_differential(tmp_path):
    with simulated(SMALL, slide(seed=8)) as (microscope, _):
        protocol = {"assay": "leukocytes", "leukocytes": {"cells": 10}}
        manifest = read(microscope, tmp_path, protocol=protocol).manifest
    assert (manifest.status, manifest.findings.headline) == ("inadequate", None)
    assert "not look like a blood smear" in manifest.findings.reason


def test_no_crop_of_a_real_field_is_taken_for_another_kind_of_picture(real_data):
    for field in some(real_data, "zn-kampala-val", 12):
        for top, left in product(range(0, 500, 100), range(0, 700, 130)):
            crop = field[top : top + 88, left : left + 116].copy()
            assert assess(crop, np.zeros((22, 29))).foreign is None


def test_a_white_arrow_does_not_make_a_dim_field_a_dark_one():
    field = cv2.arrowedLine(Scene().frame() // 2, (300, 300), (420, 260), (255, 255, 255), 4)
    assert assess(field, np.zeros((150, 240))).foreign is None
