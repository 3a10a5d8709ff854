"""What every driver must do, under each behaviour that real devices are known to have."""

import sys
from contextlib import contextmanager

import numpy as np
import pytest

from smearscope.errors import DeviceError, InputError
from smearscope.scope.settings_files import merged
from testkit.rigs import TINY, AutomaticOperator, faults, instrument_of, rig_table, stream
from tests.drivers.test_serial import example, tour

# Each driver as a shipped rig file, and how its device differs from the plainest.
DRIVERS = {
    "python": (None, {}),
    "prior-adapter": (None, faults(focus_moves_relatively=True)),
    "prior": ("prior", {}),
    "asi": ("asi", {}),
    "grbl": ("grbl", {"startup_lines": ["G21", "G54"]}),
    "sangaboard": ("sangaboard", {}),
}
FIRMWARES = {
    "prior-late-r": ("prior", {"late_r": True}),
    "asi-etx": ("asi", {"ends_with_etx": True}),
    "grbl-work-positions": ("grbl", {"work_positions": True}),
    "sangaboard-0.4": ("sangaboard", {"old_firmware": True}),
}
FIND_THEIR_ZERO = "grbl", "sangaboard"
CAMERAS = {
    "triggered": {},
    "blocks-through-readout": {"simulator": {"snap_includes_readout": True}},
    "busy-until-read": faults(busy_until_read=True),
    "repeats-its-buffer": faults(repeated_frames=[3, 9, 10, 11, 12, 17, 21]),
    "buffers-three": faults(stale_frames=3),
    "newest-frame": merged(stream(), faults(automatic_exposure=True)),
    "newest-frame-slow": stream(period_ms=500, latency_ms=480),
    "newest-frame-late": stream(period_ms=20, latency_ms=200),
    "newest-frame-noiseless": merged(stream(), {"simulator": {"noise_dn": 0}}),
    "next-frame": stream(gives="next"),
    "next-frame-slow": stream(gives="next", period_ms=300, latency_ms=450),
    "oldest-of-a-queue": stream(gives="oldest", period_ms=33, latency_ms=60),
}
QUICK_TO_GIVE_UP = {"timing": {"timeout_s": 0.2}, "stage": {"slowest_um_s": 10_000}}
every_driver = pytest.mark.parametrize("driver", DRIVERS)
every_firmware = pytest.mark.parametrize("driver", DRIVERS | FIRMWARES)


@pytest.fixture
def rig(tmp_path, driver):
    """Opens an instrument with this driver, which has yet to connect."""
    name, quirks = (DRIVERS | FIRMWARES)[driver]
    if name and sys.platform == "win32":
        pytest.skip("needs a pseudo-terminal")

    @contextmanager
    def opened(*changes, **wire):
        small = {"simulator": {"frame_px": TINY["simulator"]["frame_px"], "dust_specks": 0}}
        if name:
            table = example(name, small, *changes, **quirks, **wire)
        else:
            table = rig_table(TINY, quirks, *changes)
        with instrument_of(table, tmp_path) as instrument:
            yield instrument, instrument.simulation.bench
            assert instrument.simulation.bench.collisions == []

    return opened


def connect(instrument):
    instrument.disconnect()
    return instrument.microscope(AutomaticOperator())


def cut_power(instrument):
    (instrument.simulation.emulator or instrument.simulation.bench).cut_power()


def true_um(bench):
    return *bench.xy.motor_um(), *bench.z.motor_um()


def assert_frames_are_current(microscope, bench):
    """After long and short moves of each drive, and with the next move begun at once."""
    microscope.select(microscope.rig.objectives.pilot)
    microscope.lamp_on()
    rng, (x_um, y_um), z_um = np.random.default_rng(0), microscope.xy_um(), 1900
    for step in range(24):
        if step % 2:
            z_um += 8
        else:
            x_um, y_um = x_um + rng.choice([-90, 90]), y_um + 30
        microscope.clock.sleep(rng.choice([0, 0.013, 0.6]))
        microscope.move(x_um, y_um, z_um)
        arrived_s = microscope.clock.now_s()
        frame = microscope.snap(lambda z_um=z_um: microscope.focus(z_um + 1))
        truth = bench.exposure(frame.number)
        assert truth.time_s >= arrived_s and not truth.moving
        assert truth.centre_um == pytest.approx((frame.x_um, frame.y_um), abs=5)
        assert truth.brightness == pytest.approx(1, abs=0.25)


@every_firmware
@pytest.mark.parametrize("noise", [{}, {"split_replies": True, "garble_every": 37}])
def test_a_move_ends_at_its_target_and_at_rest(rig, noise):
    with rig(**noise) as (instrument, bench):
        microscope = connect(instrument)
        for place_um in tour(microscope, 4):
            assert not bench.xy.busy() and not bench.z.busy()
            assert true_um(bench) == pytest.approx(place_um, abs=0.51)
            assert (*microscope.xy_um(), microscope.z_um()) == pytest.approx(place_um, abs=0.51)


@every_firmware
def test_a_pulled_cable_is_an_error(rig):
    with (
        rig(faults(unplugged_after_moves=3)) as (instrument, _),
        pytest.raises(DeviceError, match=r"was lost|cable is out"),
    ):
        list(tour(connect(instrument), 6))


@every_firmware
def test_a_stalled_stage_is_an_error(rig):
    with (
        rig(QUICK_TO_GIVE_UP, faults(stage_sticks_after_moves=2)) as (instrument, _),
        pytest.raises(DeviceError, match="did not reach"),
    ):
        list(tour(connect(instrument), 6))


@every_driver
def test_a_move_whose_reply_is_lost_is_not_made_twice(rig, driver):
    lost = [faults(lost_focus_replies=[2])]
    if DRIVERS[driver][0]:
        lost = [{"serial": {"reply_ms": 100}, "focus": {"slowest_um_s": 900}}, QUICK_TO_GIVE_UP]
    with rig(*lost, lost_replies=[2]) as (instrument, bench):
        microscope = connect(instrument)
        focus = microscope.rig.focus
        microscope.focus(near_um := focus.slide_um - 20 * focus.toward_slide)
        microscope.focus(focus.slide_um)
        assert bench.triggered_faults
        assert bench.z.motor_um()[0] == pytest.approx(focus.slide_um, abs=0.1)
        assert max((np.array(bench.focus_targets_um) - near_um) * focus.toward_slide) < 20.1


@every_driver
def test_a_focus_that_is_clear_already_is_not_brought_nearer(rig):
    with rig() as (instrument, bench):
        microscope = connect(instrument)
        focus = microscope.rig.focus
        microscope.focus(focus.retract_um - 50 * focus.toward_slide)
        bench.focus_targets_um.clear()
        microscope = connect(instrument)
        microscope.select(microscope.rig.objectives.detail)
        microscope.park()
        assert all(
            (each - focus.retract_um) * focus.toward_slide < -49 for each in bench.focus_targets_um
        )


@pytest.mark.parametrize("driver", ["python", "prior-adapter"])
def test_a_rig_file_that_contradicts_the_drives_direction_moves_nothing(rig):
    reversed_axis = {"simulator": {"larger_is_nearer": False, "states_focus_direction": True}}
    with rig(reversed_axis) as (instrument, bench):
        with pytest.raises(InputError, match=r"focus.larger_is_nearer.* = false"):
            connect(instrument)
        assert not bench.focus_targets_um


@every_driver
@pytest.mark.parametrize("connected", [False, True])
def test_a_power_cut_never_shifts_a_move(rig, driver, connected):
    with rig() as (instrument, bench):
        microscope = connect(instrument)
        *_, place_um = tour(microscope, 1)
        microscope.park()
        if not connected:
            instrument.disconnect()
        cut_power(instrument)
        left_um = true_um(bench)
        if connected:
            with pytest.raises(DeviceError, match=r"lost its zero|restarted"):
                microscope.move(*place_um)
            assert true_um(bench) == left_um
        if driver not in FIND_THEIR_ZERO:
            for _ in range(2):  # connecting again does not make it forget
                with pytest.raises(DeviceError, match=r"lost its zero.*--accept-zero"):
                    connect(instrument).move(*place_um)
            assert true_um(bench) == left_um
            bench.zero_um[:] = 0  # a person restores the count
        connect(instrument).move(*place_um)
        assert true_um(bench) == pytest.approx(place_um, abs=0.51)


@pytest.mark.parametrize("driver", ["python"])
@pytest.mark.parametrize("camera", CAMERAS)
def test_a_frame_shows_where_the_microscope_stands(rig, camera):
    with rig(CAMERAS[camera]) as (instrument, bench):
        assert_frames_are_current(connect(instrument), bench)


@pytest.mark.parametrize("driver", ["python"])
@pytest.mark.parametrize("camera", ["triggered", "newest-frame", "oldest-of-a-queue"])
def test_a_camera_that_repeats_one_frame_is_named(rig, camera):
    with rig(CAMERAS[camera]) as (instrument, bench):
        microscope = connect(instrument)
        microscope.lamp_on()
        last = bench.expose()
        bench.expose = lambda: bench.clock.sleep(0.03) or last
        with pytest.raises(DeviceError, match="camera 'Camera' keeps giving the same frame"):
            microscope.snap(), microscope.snap()


@pytest.mark.parametrize("driver", ["python"])
def test_a_camera_without_lag_costs_only_its_exposure_and_readout(rig):
    with rig() as (instrument, bench):
        microscope, clock = connect(instrument), bench.clock
        started_s = clock.now_s()
        microscope.lamp_on()
        assert clock.now_s() - started_s == pytest.approx(0.5 + 2 * 0.03, abs=0.003)
        started_s = clock.now_s()
        microscope.snap()
        assert clock.now_s() - started_s == pytest.approx(0.03, abs=0.0011)
