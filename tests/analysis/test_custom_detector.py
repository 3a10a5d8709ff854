import pytest

import smearscope
from smearscope.errors import InputError, SmearscopeError
from testkit.fields import UM_PER_PX, Scene
from testkit.rigs import QUICK, read, simulated, slide


def three_objects(pixels, um_per_px):
    pixels[:] = 0
    return [(30, 40, 0.3), (50, 60, 0.7), (320, 240, 0.9, 4)]


def out_of_memory(pixels, um_per_px):
    raise RuntimeError("out of memory")


@pytest.fixture(scope="module")
def frame():
    return Scene((320, 240)).frame()


@pytest.mark.parametrize("detector", [three_objects, f"{__name__}:three_objects"])
def test_a_function_finds_the_objects(frame, detector):
    found = smearscope.detect(frame, UM_PER_PX, detector=detector)
    assert [(each.x_px, each.kind, each.bacilli) for each in found] == [
        (320, "cluster", 4),
        (50, "single", 1),
    ]
    assert frame.any()


@pytest.mark.parametrize(
    "rows", [None, [(1, 2)], [(1, 2, 80)], [(900, 2, 0.5)], [(1, 2, float("nan"))]]
)
def test_an_impossible_answer_is_not_an_empty_field(frame, rows):
    with pytest.raises(SmearscopeError, match="<lambda> failed"):
        smearscope.detect(frame, UM_PER_PX, detector=lambda pixels, um_per_px: rows)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"detector": "absent:find"}, "cannot be imported"),
        ({"detector": "math:pi"}, "not a function"),
        ({"detector": three_objects, "method": "jadhav"}, "not both"),
    ],
)
def test_a_wrong_choice_names_the_cause(frame, options, cause):
    with pytest.raises(InputError, match=cause):
        smearscope.detect(frame, UM_PER_PX, **options)


def test_a_scan_whose_function_fails_has_no_grade(tmp_path):
    protocol = {"afb": {"detector": f"{__name__}:out_of_memory"}}
    with simulated(QUICK, slide()) as (microscope, _):
        manifest = read(microscope, tmp_path, protocol=protocol).manifest
    assert (manifest.status, manifest.findings.grade) == ("failed", None)
    assert "out of memory" in manifest.findings.reason
