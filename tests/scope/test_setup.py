"""Connecting a microscope, below the station."""

import random
import tomllib
from pathlib import Path

import mm_test_adapters
import numpy as np
import pytest

from smearscope.drivers import discovery
from smearscope.scope.rig_file import load_rig
from smearscope.scope.setup import colour, motion, sources
from smearscope.scope.setup.rig_folder import RigFolder
from smearscope.simulators.pictures import as_read_out
from testkit.rigs import TINY, faults, simulated
from testkit.setups import setting_up, write_hardware

DEMO_CONFIG = Path(mm_test_adapters.device_adapter_path()) / "MMConfig_demo.cfg"
SMALL_FRAMES = {"simulator": {"frame_px": [160, 120], "dust_specks": 0}}


@pytest.fixture(autouse=True)
def _private_state(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "home"))


@pytest.fixture
def engineer(tmp_path):
    with setting_up(tmp_path / "data") as engineer:
        yield engineer


@pytest.fixture
def hardware(tmp_path):
    return lambda *changes: write_hardware(tmp_path, SMALL_FRAMES, *changes)


def test_connecting_shows_a_balanced_picture_and_moves_nothing(engineer, hardware):
    engineer.connect(hardware({"simulator": {"lamp_factor": 5}}))
    assert engineer.state.draft.exposure_ms == pytest.approx(1, rel=0.2)
    white = np.quantile(engineer.session.devices.latest_frame.pixels, 0.98, axis=(0, 1))
    assert np.ptp(white) < 8 and 200 < white.max() < 245
    assert "say how wide" in engineer.attempt("step-focus", by_um=2).message
    for early in ("autofocus", "mark-focus", "mark-corner", "calibrate", "skip-calibration"):
        assert engineer.attempt(early).step == "direction"
    assert (engineer.bench.moves, engineer.bench.focus_moves) == (0, 0)


@pytest.mark.parametrize("truthfully", [True, False])
def test_no_burst_of_steps_reaches_the_glass_even_after_a_wrong_answer(
    engineer, hardware, truthfully
):
    engineer.connect(hardware(faults(left_in_focus=True, focus_starts_um=1990)))
    assert not engineer.find_direction(truthfully)
    choose = random.Random(1).choice
    for _ in range(12):
        if engineer.bench.gap_um() >= 100:
            engineer.state_gap()
        by_um = choose([-100, -100, -20, 100])
        problems = [engineer.attempt("step-focus", by_um=by_um) for _ in range(4)]
        engineer.attempt(choose(["mark-focus", "accept-nearest", "return-to-focus"]))
        assert by_um == -20 or problems[-1]
    assert (engineer.bench.collisions, engineer.bench.gap_um() > 0) == ([], True)


def test_a_stated_gap_lapses_when_it_may_no_longer_hold(engineer, hardware, monkeypatch):
    def turn_the_knob():
        engineer.bench.move_z(engineer.bench.reported_z_um() - 50)
        engineer.bench.clock.sleep(1)

    engineer.connect(hardware())
    engineer.find_direction()
    for change in (
        turn_the_knob,
        lambda: engineer.do("step-stage", by_um=(5000, 0)),
        lambda: engineer.bench.turn(1),
    ):
        engineer.state_gap()
        change()
        assert "say how wide" in engineer.attempt("step-focus", by_um=-2).message
    assert "1 mm at most" in engineer.attempt("step-stage", by_um=(5000, 0)).message
    monkeypatch.setattr(motion, "_GAP_HOLDS_S", -1)
    engineer.state_gap()
    assert "say how wide" in engineer.attempt("step-focus", by_um=-2).message


def test_a_wrong_direction_is_caught_by_the_drive_or_at_the_clearance(engineer, hardware):
    engineer.connect(hardware({"simulator": {"states_focus_direction": True}}))
    problem = engineer.find_direction(truthfully=False)
    assert (problem.step, "FocusDirection" in problem.message) == ("devices", True)

    engineer.connect(hardware().rename(hardware().with_name("other.toml")))
    engineer.find_direction()
    engineer.find_focus()
    assert "from 30 to 100" in engineer.attempt("mark-nearest").message
    engineer.do("accept-nearest")
    assert "at least 500" in engineer.attempt("mark-clearance", gap="wider").message
    engineer.mark_heights()
    assert engineer.attempt("mark-clearance", gap="narrower").step == "direction"
    assert (engineer.state.step, engineer.state.draft.focus_um) == ("direction", None)


def test_the_focus_stops_short_of_the_working_distance_until_its_mark_is_forgotten(
    engineer, hardware
):
    engineer.connect(hardware())
    engineer.find_direction()
    engineer.find_focus()
    engineer.state_gap()
    engineer.do("step-focus", by_um=-100)
    assert "not be safe" in engineer.attempt("step-focus", by_um=-20).message
    engineer.do("forget-focus")
    engineer.do("step-focus", by_um=-20)


def test_marks_outlast_a_pulled_cable_but_not_a_power_cut(engineer, hardware, monkeypatch):
    engineer.mark_everything(config := hardware())
    bench, marks = engineer.bench, engineer.state.draft.rig_tables()
    assert marks["focus"]["limits_um"] == [pytest.approx(marks["focus"]["slide_um"] - 100), 2720]
    with monkeypatch.context() as patch:
        patch.setattr(type(bench), "unplugged", True)
        problem = engineer.attempt("step-stage", by_um=(100, 0))
    assert (problem.step, problem.has_frame, engineer.state.step) == ("devices", True, "devices")
    engineer.do("connect", config=str(config))
    assert engineer.state.step == "calibration"

    bench.cut_power()
    assert "lost its zero" in engineer.attempt("calibrate").message
    assert "marked again" in engineer.attempt("connect", config=str(config)).message
    assert (engineer.state.step, engineer.state.draft.larger_is_nearer) == ("focus", False)
    assert (engineer.folder.rig_files(), bench.collisions) == ([], [])


def test_a_restart_keeps_the_answers_and_connects_nothing(tmp_path, hardware):
    with setting_up(tmp_path / "data") as engineer:
        engineer.connect(hardware())
        engineer.find_direction()
    with setting_up(tmp_path / "data") as engineer:
        assert (engineer.state.step, engineer.session.devices.connection) == ("devices", None)
        engineer.do("connect", config=engineer.state.draft.source.simulator)
        assert (engineer.state.step, engineer.state.focus_range_um) == ("focus", None)


def test_a_failed_calibration_names_its_step_and_shows_its_frame(engineer, hardware):
    engineer.mark_everything(hardware(faults(stage_sticks_after_moves=12)))
    problem = engineer.attempt("calibrate")
    assert problem.has_frame and engineer.folder.problem_frame_file.stat().st_size > 500
    assert (problem.step, engineer.state.step) == ("devices", "calibration")
    assert (engineer.folder.connected(), engineer.bench.collisions) == (None, [])


def test_the_demo_adapters_are_connected_and_no_earlier_rig_file_is_lost(tmp_path):
    folder = RigFolder(tmp_path / "data")
    folder.path.mkdir(parents=True)
    (earlier := folder.path / "microscope-1.toml").write_text("# mine")
    with setting_up(folder.data) as engineer:
        assert DEMO_CONFIG in engineer.state.found.configs
        engineer.connect(f' "{DEMO_CONFIG}" ')
        engineer.do("state-gap", gap_um=2000)
        for by_um in (-100, 100):
            engineer.do("step-focus", by_um=by_um)
        engineer.do("answer-direction", gap="narrower")
        engineer.do("mark-focus")
        engineer.do("accept-nearest")
        problems = [engineer.attempt("step-focus", by_um=-100) for _ in range(4)]
        assert "end of its travel" in problems[-1].message
        engineer.do("mark-clearance", gap="wider")
        engineer.mark_area()
        engineer.do("skip-calibration")
    assert (earlier.read_text(), folder.is_setting_up) == ("# mine", False)
    written = tomllib.loads(folder.connected().path.read_text())
    assert written["objectives"]["detail"]["um_per_px_is_guess"]
    assert written["camera"] == {"pixel_type": "32bitRGB"}
    assert written["objectives"]["pilot"]["label"] == "Nikon 10X S Fluor"
    assert load_rig(str(folder.connected().path), folder.data).rig.focus.limits_um == (-300, 100)


def test_a_source_that_is_wrong_or_would_move_is_refused_with_the_cause(engineer, tmp_path):
    (tmp_path / "notes.cfg").write_text("[metadata]")
    (tmp_path / "secret.txt").write_text("Device,Camera,DemoCamera,DCam")
    (tmp_path / "camera.cfg").write_text("Device,C,DemoCamera,DCam\nProperty,Core,Initialize,1")
    (tmp_path / "homing.cfg").write_text("Device,Z,ThorlabsDCStage,ThorlabsDCStage")
    for typed, cause in {
        tmp_path / "gone.cfg": "has no file",
        tmp_path: "has no file",
        "a\0b.cfg": "has no file",
        "~nobody-at-all/a.cfg": "has no file",
        tmp_path / "secret.txt": "not a .cfg file",
        tmp_path / "notes.cfg": "lists no devices",
        tmp_path / "camera.cfg": "no motorised stage and no motorised focus",
        tmp_path / "homing.cfg": "moves to its home position",
    }.items():
        problem = engineer.attempt("connect", config=str(typed))
        assert (problem.step, cause in problem.message) == ("devices", True), problem
    grbl = {"serial": {"controller": "grbl", "port": str(tmp_path / "port")}}
    assert engineer.attempt("connect", config=str(DEMO_CONFIG), **grbl).question == "homing"
    assert discovery.find_configs([tmp_path])[:2] == [
        tmp_path / "camera.cfg",
        tmp_path / "homing.cfg",
    ]


def test_a_raw_cameras_mosaic_is_recognised_and_a_grey_one_is_not():
    with simulated(TINY) as (microscope, bench):
        microscope.select(microscope.rig.objectives.pilot)
        microscope.lamp_on()
        microscope.move(20000, 10000, bench.sharp_um(20000, 10000))
        pixels = microscope.snap().pixels
    for order in ("RGGB", "BGGR", "GRBG", "GBRG"):
        assert colour.find_bayer_order(as_read_out(pixels, order)) == order
    assert colour.find_bayer_order(pixels[..., 1]) is None


@pytest.mark.parametrize(
    ("positions", "pilot", "detail"),
    [
        (("4x", "Plan 10X/0.25", "40 x", "UPlan 100xO"), "Plan 10X/0.25", "UPlan 100xO"),
        (("State-0", "State-1", "State-2"), "State-0", "State-2"),
        (("100x", "Empty"), None, "100x"),
        ((), "10x", "100x"),
    ],
)
def test_objectives_are_guessed_from_the_turrets_labels(positions, pilot, detail):
    optics = sources.guess_optics(positions)
    assert (optics.pilot and optics.pilot.label, optics.detail.label) == (pilot, detail)
