"""A controller that counts from wherever it stood when it was switched on."""

import pytest

from smearscope.errors import DeviceError
from testkit.rigs import (
    HOLDER,
    SMALL,
    TINY,
    AutomaticOperator,
    faults,
    instrument_of,
    read,
    rig_table,
    slide,
)
from tests.drivers.test_contract import connect


@pytest.fixture
def instrument(tmp_path, request):
    with instrument_of(rig_table(TINY, *getattr(request, "param", ())), tmp_path) as opened:
        yield opened
        assert opened.simulation.bench.collisions == []


def test_a_lost_zero_stays_lost_through_a_nudge_until_a_person_accepts_it(instrument):
    bench = instrument.simulation.bench
    connect(instrument).park()
    bench.cut_power()
    connect(instrument)
    bench.move_z(300)
    with pytest.raises(DeviceError, match=r"left it at x 20000.0, y 10000.0, z 1000.0 um"):
        connect(instrument).retract()
    bench.zero_um[:] = 0
    connect(instrument).accept_zero()
    microscope = connect(instrument)
    microscope.focus(1500)
    assert "focus" in microscope.zero.doubted


def test_a_zero_that_is_accepted_while_the_drives_still_read_0_is_marked(instrument):
    connect(instrument).park()
    instrument.simulation.bench.cut_power()
    microscope = connect(instrument)
    microscope.accept_zero()
    assert microscope.zero.restarted == {"stage", "focus"}


def test_a_power_cut_that_takes_the_computer_too_is_noticed(instrument):
    microscope = connect(instrument)
    microscope.focus(1990)
    instrument._microscope = None  # it has no chance to say where it stopped
    instrument.simulation.bench.cut_power()
    with pytest.raises(DeviceError, match="lost its zero"):
        connect(instrument).focus(1990)


def test_a_power_cut_during_a_move_is_not_answered_with_a_retry(instrument):
    microscope, bench = connect(instrument), instrument.simulation.bench
    move_z = bench.move_z
    bench.move_z = lambda z_um: (move_z(z_um), bench.clock.sleep(0.5), bench.cut_power())
    with pytest.raises(DeviceError, match="lost its zero"):
        microscope.focus(2000)
    assert len(bench.focus_targets_um) == 1


def test_one_false_reading_of_zero_is_not_believed(instrument):
    microscope, bench = connect(instrument), instrument.simulation.bench
    readings, read_z = [0.0], bench.reported_z_um
    bench.reported_z_um = lambda: readings.pop() if readings else read_z()
    microscope.focus(2000)
    assert bench.z.motor_um()[0] == 2000


@pytest.mark.parametrize("instrument", [[faults(focus_starts_um=0)]], indirect=True)
def test_a_focus_found_at_zero_is_parked_there_and_outlasts_a_power_cut(instrument):
    microscope, bench = connect(instrument), instrument.simulation.bench
    microscope.focus(2000)
    microscope.park()
    bench.zero_um[2] = bench.z.motor_um()[0]
    connect(instrument).focus(2000)
    assert bench.z.motor_um()[0] == 2000


@pytest.mark.parametrize(
    ("instrument", "refused"),
    [
        ([{"devices": {"loader": None}}], False),
        ([HOLDER], True),
        ([HOLDER, {"stage": {"homes_itself": True}}], False),
    ],
    indirect=["instrument"],
)
def test_a_stage_that_always_starts_at_zero_is_tried_unless_slides_could_be_confused(
    instrument, refused
):
    bench, errors = instrument.simulation.bench, []
    for _ in range(2):
        instrument.disconnect()
        bench.move_xy(0, 0)
        try:
            connect(instrument).move(20000, 10000)
        except DeviceError as error:
            errors.append(error)
    assert len(errors) == refused


@pytest.mark.parametrize("starts_um", [1000, 1995])
def test_a_zero_lost_before_the_first_use_shows_in_the_picture(tmp_path, starts_um):
    table = rig_table(SMALL, slide(seed=5), faults(focus_starts_um=starts_um))
    with instrument_of(table, tmp_path) as instrument:
        bench = instrument.simulation.bench
        instrument.note_loaded_slide("S-1", None, None)
        bench.collisions.clear()
        bench.zero_um[2] = starts_um
        findings = read(instrument.microscope(AutomaticOperator()), tmp_path).manifest.findings
    assert "probably lost its zero" in findings.reason
    assert max(bench.focus_targets_um) < 2100
