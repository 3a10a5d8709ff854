"""Sixteen ways in which scanners have failed, as the page on reliability numbers them."""

import shutil
import sys
import time
from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest
import serial

from smearscope.acquisition import probe_moves, stage_check
from smearscope.assays.afb.reader import SputumReader
from smearscope.errors import DeviceError, SmearscopeError
from smearscope.scans.folder import read_manifest
from smearscope.simulators import truth
from testkit.rigs import (
    BRIEF,
    HOLDER,
    SMALL,
    AutomaticOperator,
    counted,
    faults,
    instrument_of,
    read,
    simulated,
    stream,
)
from tests.drivers.test_serial import example

needs_pty = pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")


def assert_sound(result, bench):
    """The right grade, from sharp frames that show the places they are filed under."""
    assert result.manifest.findings.grade == "3+", result.manifest.findings.reason
    assert truth.share_in_focus(bench, counted(result)) >= 0.95
    for field in result.manifest.findings.fields:
        seen_um = np.subtract(
            bench.exposure(field.number).centre_um, bench.lenses[-1].offset_um[:2]
        )
        assert seen_um == pytest.approx((field.x_um, field.y_um), abs=5)


def assert_failed(result, cause):
    assert (result.manifest.status, result.manifest.findings.grade) == ("failed", None)
    assert cause in result.manifest.findings.reason
    assert read_manifest(result.folder) == result.manifest


def test_01_a_long_move_gets_time_and_nothing_is_exposed_after_a_time_out(small_scan):
    with simulated({"simulator": {"xy_speed_mm_s": 1}}) as (microscope, bench):
        microscope.move(10000, 5000)
        assert bench.clock.now_s() > 2 * microscope.rig.timing.timeout_s
    result, bench, _ = small_scan(faults(stage_crawls_after_moves=45))
    assert_failed(result, "did not reach")
    assert not any(each.moving for each in bench.exposures)
    assert not bench.xy.busy()


def test_02_a_wait_that_ends_early_is_not_believed():
    with simulated(SMALL, faults(busy_ends_early=True)) as (microscope, bench):
        microscope.move(18500, 9000)
        assert bench.xy.motor_um() == pytest.approx((18500, 9000), abs=1)


@pytest.mark.parametrize("settle_ms", [0, 40])
def test_03_a_ringing_stage_blurs_no_field(small_scan, settle_ms):
    result, bench, _ = small_scan(faults(ringing_ms=35), {"stage": {"settle_ms": settle_ms}})
    assert_sound(result, bench)
    assert any(each.moving for each in bench.exposures) == (settle_ms < 35)


def test_04_a_camera_that_ignores_the_exposure_has_its_lag_measured_in_motion(small_scan):
    assert_sound(*small_scan(stream(), faults(ignores_exposure=True))[:2])


@pytest.mark.parametrize(("lies", "cause"), [(False, "'Z' did not reach"), (True, "stays sharp")])
def test_05_nothing_turns_or_travels_until_the_focus_has_retracted(small_scan, lies, cause):
    def jam_while_mapping(microscope, bench):
        move_z = bench.move_z

        def jammed(z_um):
            if len(bench.exposures) < 40 or z_um > 1500:
                return move_z(z_um)
            bench._claimed_z_um = z_um if lies else None
            return None

        bench.move_z = jammed

    result, bench, _ = small_scan(prepare=jam_while_mapping)
    assert_failed(result, cause)
    assert bench.slot == 0
    with simulated(SMALL, HOLDER, faults(focus_sticks_after_moves=1)) as (microscope, bench):
        microscope.focus(2000)
        with pytest.raises(DeviceError, match="'Z' did not reach"):
            microscope.move(46000, 10000)
        assert (bench.moves, bench.collisions) == (0, [])


@needs_pty
@pytest.mark.parametrize(("name", "command"), [("prior", "GZ"), ("asi", "M Z")])
@pytest.mark.parametrize("controller_does", [False, True])
def test_06_backlash_is_corrected_once(tmp_path, name, command, controller_does):
    with instrument_of(example(name, corrects_backlash=controller_does), tmp_path) as instrument:
        microscope, simulation = instrument.microscope(AutomaticOperator()), instrument.simulation
        z_um, heights_um = microscope.rig.focus.slide_um, []
        for start_um in z_um + microscope.rig.focus.toward_slide * np.array([-5, 5]):
            microscope.focus(start_um)
            simulation.emulator.commands.clear()
            microscope.focus(z_um)
            heights_um.append(simulation.bench.z.load_um()[0])
    assert np.ptp(heights_um) < 0.01
    moves = sum(line.startswith(command) for line in simulation.emulator.commands)
    assert moves == (1 if controller_does else 2)


@pytest.mark.parametrize(
    ("really", "cause"),
    [
        ({"camera_mirrored": True}, "turned or mirrored"),
        ({"camera_angle_deg": 90}, "turned or mirrored"),
        ({"camera_angle_deg": 8}, "turned or mirrored"),
        ({"pixel_size_factor": 1.1}, "pixel size of 2.0"),
        ({"pixel_size_factor": 0.4}, "pixel size of 0.7"),
    ],
)
def test_07_a_wrong_transform_stops_the_scan(small_scan, really, cause):
    result, _, operator = small_scan({"simulator": really})
    assert_failed(result, cause)
    assert operator.prompts == []


def test_07_one_false_match_does_not_stop_a_good_scan(small_scan, monkeypatch):
    real, calls = probe_moves.shift_px, count()
    monkeypatch.setattr(
        probe_moves, "shift_px", lambda *a: real(*a) if next(calls) % 7 else np.zeros(2)
    )
    assert_sound(*small_scan()[:2])
    assert next(calls) > 7


def test_07_the_detail_objective_is_checked_too(small_scan):
    result = small_scan({"simulator": {"pixel_size_factor": 0.88}}, oiled=True)[0]
    assert_failed(result, "Through the 100x")


def test_07_a_guessed_pixel_size_that_cannot_be_checked_gives_no_grade(small_scan, monkeypatch):
    monkeypatch.setattr(stage_check, "probe_axis", lambda *_: None)  # as on a plain smear
    guessed = {"objectives": {"detail": {"um_per_px_is_guess": True}}}
    assert_failed(small_scan(guessed, protocol=BRIEF)[0], "only a guess")


def test_08_slow_analysis_holds_the_stage_back_and_loses_no_frame(small_scan, monkeypatch):
    analyse, behind, benches = SputumReader.analyse, [], []

    def slowly(assay, field):
        time.sleep(0.5 * (len(behind) == 0))
        behind.append(len(benches[0].exposures) - field.number)
        analyse(assay, field)

    monkeypatch.setattr(SputumReader, "analyse", slowly)
    result, bench, _ = small_scan(prepare=lambda _, bench: benches.append(bench), protocol={})
    assert_sound(result, bench)
    assert max(behind) < 70
    assert len(behind) == len(list(result.folder.glob("fields/*"))) > 40


@pytest.mark.parametrize("pixel_format", ["BGRA", "RGGB", "BGGR", "GRBG", "GBRG"])
def test_09_pure_colours_keep_their_order(pixel_format):
    setting = {"camera": {"bayer": None if pixel_format == "BGRA" else pixel_format}}
    with simulated(SMALL, setting, {"simulator": {"pixel_format": pixel_format}}) as (scope, bench):
        for colour in 200 * np.eye(3, dtype=np.uint8):
            bench.expose = lambda colour=colour: np.full((448, 640, 3), colour)
            assert (scope.snap().pixels == colour).all()


@needs_pty
def test_10_a_cable_pulled_in_mid_scan_fails_it(tmp_path):
    with instrument_of(example("asi", faults(unplugged_after_moves=45)), tmp_path) as instrument:
        instrument.note_loaded_slide("S-1", None, None)
        assert_failed(read(instrument.microscope(AutomaticOperator()), tmp_path), "was lost")


@needs_pty
def test_11_a_port_has_one_owner(tmp_path):
    with instrument_of(example("prior"), tmp_path) as instrument:
        port = instrument.simulation.emulator.port
        with serial.Serial(port, exclusive=True), pytest.raises(DeviceError, match="no other"):
            instrument.microscope(AutomaticOperator())
        instrument.microscope(AutomaticOperator())
        with pytest.raises(serial.SerialException):
            serial.Serial(port, exclusive=True)


def test_12_room_is_checked_before_a_scan_and_while_writing(small_scan, monkeypatch, tmp_path):
    def filling(path):
        return SimpleNamespace(free=10**9 - 10**8 * len(list(tmp_path.glob("scans/*/fields/*"))))

    monkeypatch.setattr(shutil, "disk_usage", filling)
    with pytest.raises(SmearscopeError, match="a scan needs 6300"):
        small_scan(fields=10_000)
    assert_failed(small_scan()[0], "No space left")


@pytest.mark.parametrize("axes", ["xy", "x"])
def test_13_a_stage_that_only_claims_to_move_is_caught(small_scan, axes):
    stuck = faults(stage_sticks_after_moves=45, stage_reports_target=True, stuck_axes=axes)
    assert_failed(small_scan(stuck)[0], "stays the same")


def test_13_a_move_that_is_lost_once_is_made_again(small_scan):
    result, bench, _ = small_scan(faults(lost_moves=[12, 45]))
    assert_sound(result, bench)
    assert bench.triggered_faults == {"lost_moves"}


def test_14_focus_is_carried_forward_through_drift(small_scan):
    result, bench, _ = small_scan({"simulator": {"drift_um_per_min": 20}})
    assert_sound(result, bench)
    assert result.manifest.rig_time_s * 20 / 60 > 5


def test_15_the_lamp_is_warm_before_the_scan_and_stays_on(small_scan):
    result, bench, _ = small_scan(faults(lamp_warms_s=8))
    assert_sound(result, bench)
    in_focus = [each for each in bench.exposures if abs(each.defocus_um) < 200]
    assert min(each.brightness for each in in_focus) > 0.93


def test_16_a_dropped_or_repeated_frame_spoils_no_other(small_scan):
    lost = faults(dropped_frames=list(range(7, 400, 11)), repeated_frames=list(range(9, 400, 13)))
    result, bench, _ = small_scan(lost)
    assert_sound(result, bench)
    assert bench.triggered_faults == {"dropped_frames", "repeated_frames"}
