import numpy as np
import pytest

from smearscope.drivers.pixels import to_rgb8
from smearscope.errors import DeviceError
from testkit.rigs import QUICK, simulated


@pytest.fixture
def rig():
    with simulated(QUICK) as parts:
        yield parts


@pytest.mark.parametrize(
    "target", [(0, 10000, 2000), (20000, 10000, 2101), (20000, 10000, np.nan), (np.nan, 10000, 0)]
)
def test_a_target_outside_the_limits_moves_nothing(rig, target):
    microscope, _ = rig
    before = microscope.xy_um(), microscope.z_um()
    with pytest.raises(DeviceError, match="outside the limits"):
        microscope.move(*target)
    assert (microscope.xy_um(), microscope.z_um()) == before


def test_the_turret_turns_only_when_retracted(rig):
    microscope, bench = rig
    microscope.focus(2000)
    microscope.select(microscope.rig.objectives.detail)
    assert (bench.slot, bench.collisions, microscope.z_um()) == (1, [], 1000)


def test_a_jammed_focus_drive_keeps_the_turret_still(rig):
    microscope, bench = rig
    microscope.focus(2000)
    bench.move_z = lambda z_um: None
    with pytest.raises(DeviceError, match="'Z' did not reach 1000"):
        microscope.select(microscope.rig.objectives.detail)
    assert bench.slot == 0


def test_a_dry_objective_is_never_brought_over_oil(rig):
    microscope, _ = rig
    microscope.slide_is_oiled = True
    with pytest.raises(DeviceError, match="oiled"):
        microscope.select(microscope.rig.objectives.pilot)


def test_frames_are_numbered_and_taken_at_rest(rig):
    microscope, bench = rig
    for number, place in enumerate([(17000, 8000, 1990), (23000, 12000, 1900)], 1):
        microscope.move(*place)
        frame = microscope.snap()
        assert (frame.number, frame.x_um, frame.y_um, frame.z_um) == (number, *place)
        assert not bench.exposure(number).moving


def test_focus_lands_alike_from_above_and_below(rig):
    microscope, bench = rig
    heights_um = []
    for start_um in (1990, 2000.2, 2010):
        microscope.focus(start_um)
        microscope.focus(2000)
        heights_um.append(bench.z.load_um()[0])
    assert np.ptp(heights_um) < 1e-9


def test_pure_colours_packed_in_sixteen_bits():
    packed = np.array([[0xFFFF << 32, 0xFFFF << 16, 0xFFFF]], np.uint64)
    np.testing.assert_array_equal(to_rgb8(packed, 16)[0], 255 * np.eye(3))


def test_a_python_cameras_twelve_bits_fill_the_byte():
    assert to_rgb8(np.array([[[4095, 2048, 0]]], np.uint16), 12).tolist() == [[[255, 128, 0]]]
