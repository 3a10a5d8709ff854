"""Each serial driver against its emulator, over a pseudo-terminal."""

import sys
import time
from contextlib import contextmanager, nullcontext

import numpy as np
import pytest

from smearscope.errors import DeviceError, InputError
from smearscope.scope.settings_files import merged, read_toml, shipped
from smearscope.simulators import truth
from testkit.rigs import SMALL, AutomaticOperator, counted, instrument_of, read, slide

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
CONTROLLERS = "prior", "asi", "grbl", "sangaboard"


def example(name, *changes, **wire):
    """The shipped rig file, simulated, with a small camera and search area."""
    table = read_toml(shipped(name))
    x0, y0 = table["slide"]["search_area_um"][:2]
    small = {
        "devices": {"config": None},
        "slide": {"search_area_um": [x0, y0, x0 + 3600, y0 + 2600]},
        "objectives": {key: SMALL["objectives"][key] for key in table["objectives"]},
        "simulator": SMALL["simulator"] | {"wire": wire},
    }
    raw = {"simulator": {"pixel_format": table.get("camera", {}).get("bayer", "RGB")}}
    return merged(table, small, raw, *changes)


@pytest.fixture
def connect(tmp_path):
    @contextmanager
    def connected(name, *changes, **wire):
        with instrument_of(example(name, *changes, **wire), tmp_path) as instrument:
            yield instrument.microscope(AutomaticOperator()), instrument

    return connected


def tour(microscope, stops):
    """Go to seeded places, yielding each on arrival."""
    rig, rng = microscope.rig, np.random.default_rng(0)
    x0, y0, x1, y1 = rig.slide.search_area_um
    for _ in range(stops):
        far_um = rig.focus.slide_um - rng.choice([100, 102, 180]) * rig.focus.toward_slide
        place_um = rng.uniform(x0, x1), rng.uniform(y0, y1), float(far_um)
        microscope.move(*place_um)
        yield place_um


@pytest.mark.parametrize("name", CONTROLLERS)
def test_a_move_can_be_stopped_and_the_next_one_made(connect, name):
    with connect(name) as (microscope, instrument):
        bench, (x0, y0, _, _) = instrument.simulation.bench, microscope.rig.xy_limits_um
        microscope._core.setXYPosition("XY", x0, y0)
        microscope._core.stop("XY")
        assert not bench.xy.busy() and bench.xy.motor_um()[0] > x0 + 100
        microscope.move(x0, y0)
        assert bench.xy.motor_um() == pytest.approx((x0, y0), abs=0.51)


@pytest.mark.parametrize("name", CONTROLLERS)
def test_a_whole_scan_runs_through_each_example_rig(connect, tmp_path, name):
    heavy = slide(seed=41, afb_per_field=40)
    with connect(name, heavy, split_replies=True) as (microscope, instrument):
        instrument.note_loaded_slide("S-1", None, None)
        result, bench = read(microscope, tmp_path), instrument.simulation.bench
    assert (result.manifest.findings.grade, result.manifest.flags) == ("3+", ())
    assert truth.share_in_focus(bench, counted(result)) >= 0.95
    assert bench.collisions == []


@pytest.mark.parametrize(
    ("name", "wire", "cause"),
    [
        ("prior", {"stage_fitted": False}, "has no stage"),
        ("grbl", {"homing": False}, r"set \$22=1"),
        ("grbl", {"holds_motors": False}, r"Set \$1=255"),
        ("grbl", {"alarm_after_moves": 3}, "alarm 1: a limit switch"),
        ("grbl", {"restarts_after_moves": 3}, "restarted"),
        ("sangaboard", {"restarts_after_moves": 3}, "restarted"),
    ],
)
def test_a_controller_that_cannot_know_its_place_moves_no_more(connect, name, wire, cause):
    with pytest.raises(DeviceError, match=cause), connect(name, **wire) as (microscope, _):
        list(tour(microscope, 3))


@pytest.mark.parametrize("name", ["grbl", "sangaboard"])
def test_the_position_outlasts_a_restart_on_opening(connect, name):
    with connect(name) as (microscope, instrument):
        *_, place_um = tour(microscope, 2)
        instrument.disconnect()
        time.sleep(0.1)
        instrument.microscope(AutomaticOperator()).move(place_um[0] + 30, *place_um[1:])
        bench = instrument.simulation.bench
        assert (*bench.xy.motor_um() - (30, 0), *bench.z.motor_um()) == pytest.approx(
            place_um, abs=0.51
        )


def test_a_sangaboard_that_lost_power_in_motion_is_refused(connect):
    with connect("sangaboard", restarts_after_moves=1) as (microscope, instrument):
        with pytest.raises(DeviceError):
            list(tour(microscope, 2))
        instrument.disconnect()
        with pytest.raises(DeviceError, match="position is not known"):
            instrument.microscope(AutomaticOperator())


def test_grbl_is_not_homed_toward_the_slide(tmp_path):
    with instrument_of(example("grbl", homes_downward=True), tmp_path) as instrument:
        with pytest.raises(InputError, match=r"focus.larger_is_nearer.*\$23"):
            instrument.microscope(AutomaticOperator())
        assert "$H" not in instrument.simulation.emulator.commands


def test_grbl_adds_no_dwell_to_a_move(connect):
    with connect("grbl") as (microscope, _):
        microscope.focus(-3500)
        started_s = microscope.clock.now_s()
        microscope.focus(-3501)
        assert microscope.clock.now_s() - started_s < 0.05


@pytest.mark.parametrize("stated", [None, True])
def test_an_asi_focus_runs_the_other_way_only_if_the_rig_file_says_so(tmp_path, stated):
    upward = {"limits_um": [-1500, 100], "retract_um": -1000, "larger_is_nearer": stated}
    table = example("asi", {"focus": upward, "simulator": {"larger_is_nearer": stated}})
    refusal = pytest.raises(InputError, match=r"focus.larger_is_nearer: is missing.*= false")
    with instrument_of(table, tmp_path) as instrument, nullcontext() if stated else refusal:
        instrument.microscope(AutomaticOperator()).retract()


def test_the_wrong_controller_is_named(tmp_path):
    with instrument_of(example("prior", {"serial": {"reply_ms": 50}}), tmp_path) as instrument:
        instrument.simulation.emulator.handle_line = lambda line: None
        with pytest.raises(DeviceError, match=r"answered nothing.*serial\.controller"):
            instrument.microscope(AutomaticOperator())


@contextmanager
def emulated(name, folder):
    table = example(name, {"simulator": {"clock": "real"}}, restarts_on_opening=False)
    with instrument_of(table, folder) as instrument:
        yield instrument.simulation.emulator.port, instrument.simulation.bench


def test_an_independent_client_understands_the_proscan_emulator(tmp_path):
    from microscope.controllers.prior import ProScanIII

    with emulated("prior", tmp_path) as (port, _):
        wheel = ProScanIII(port).devices["filter 1"]
        wheel.position = 4
        assert (wheel.n_positions, wheel.position) == (10, 4)


def test_an_independent_client_moves_the_ms2000_emulator(tmp_path):
    from microscope.controllers.asi import ASIMS2000

    with emulated("asi", tmp_path) as (port, bench):
        axis = ASIMS2000(port=port, timeout=0.3, lights=[]).devices["stage"].axes["X"]
        axis.move_to(-81_230)
        assert (axis.position, bench.xy.motor_um()[0]) == pytest.approx((-81_230, -8123))


def test_an_independent_client_moves_the_sangaboard_emulator(tmp_path):
    from sangaboard import Sangaboard

    with emulated("sangaboard", tmp_path) as (port, bench), Sangaboard(port) as board:
        before, before_um = board.position, bench.xy.motor_um()
        board.move_rel([1000, -2000, 0])
        assert np.subtract(board.position, before).tolist() == [1000, -2000, 0]
        assert bench.xy.motor_um() - before_um == pytest.approx((70, -140), abs=0.1)
        assert board.step_time == 1000
