import csv

import numpy as np
import pytest

import smearscope
from smearscope.analysis.images import encode
from smearscope.simulators.practice import practice_fields


@pytest.fixture(scope="module")
def field():
    return next(each for each in practice_fields(2, 1) if each.group_sizes.sum() > 5)


def places(found):
    return sorted((round(each.x_px), round(each.y_px)) for each in found)


def test_an_array_a_file_and_the_command_give_the_same_objects(field, command, tmp_path):
    found = smearscope.detect(field.pixels, um_per_px=field.um_per_px)
    assert found and all(each.accepted for each in found)
    (file := tmp_path / "field.png").write_bytes(encode(field.pixels, ".png"))
    assert smearscope.detect(str(file), field.um_per_px) == found
    command("detect", file, "--um-per-px", field.um_per_px, "--out", tmp_path / "found.csv")
    rows = csv.DictReader((tmp_path / "found.csv").read_text().splitlines())
    assert [row["x_px"] for row in rows] == [f"{each.x_px:.1f}" for each in found]


@pytest.mark.parametrize(
    "change",
    [
        lambda pixels: pixels / 255,
        lambda pixels: pixels.astype(np.uint16) * 257,
        lambda pixels: pixels.astype(np.int64),
        lambda pixels: np.dstack([pixels, np.full(pixels.shape[:2], 255, np.uint8)]),
        np.asfortranarray,
    ],
)
def test_any_usual_kind_of_array_is_read(field, change):
    expected = places(smearscope.detect(field.pixels, field.um_per_px))
    assert places(smearscope.detect(change(field.pixels), field.um_per_px)) == expected


def test_what_cannot_be_read_is_refused_by_its_cause(field):
    pixels, size_um = field.pixels, field.um_per_px
    for cause, *arguments in [
        ("shape", pixels[..., 0], size_um),
        ("shape", pixels.transpose(2, 0, 1), size_um),
        ("shape", None, size_um),
        ("monochrome", pixels[..., [1, 1, 1]], size_um),
        ("um_per_px", pixels),
        ("is under", pixels, -1),
        ("cannot be seen", pixels, 5),
    ]:
        with pytest.raises(smearscope.InputError, match=cause):
            smearscope.detect(*arguments)


def test_opencvs_order_of_channels_is_noticed(field):
    with pytest.warns(UserWarning, match="blue or green background"):
        smearscope.detect(field.pixels[..., ::-1], field.um_per_px)
