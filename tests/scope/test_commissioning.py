import json
import re
import sys

import numpy as np
import pytest
from scipy.spatial.distance import pdist

from smearscope.errors import InputError
from smearscope.lab.archive.store import open_archive
from smearscope.scans.slides import OilRecord
from smearscope.scope.protocol import load_protocol
from smearscope.scope.rig_file import load_rig
from smearscope.scope.settings_files import merged
from smearscope.scope.setup.calibrate import Calibrator
from smearscope.scope.setup.doctor import Doctor
from smearscope.simulators import truth
from testkit.rigs import (
    SMALL,
    AutomaticOperator,
    counted,
    faults,
    instrument_of,
    read,
    rig_table,
    slide,
    stream,
    write_rig,
)
from testkit.screening import screening_rig
from tests.drivers.test_demo_adapters import demo_rig
from tests.drivers.test_serial import example

AMSCOPE = merged(stream(), faults(automatic_exposure=True))
SCREEN = {"objectives": {"screen": screening_rig("20x")["objectives"]["screen"]}}
LOOSE = {"xy_backlash_um": 30, "z_backlash_um": 4, "parfocal_error_um": 70}


@pytest.mark.parametrize(
    ("really", "changes"),
    [
        ({"camera_mirrored": True, "camera_angle_deg": 90, "pixel_size_factor": 1.3}, AMSCOPE),
        ({"camera_angle_deg": -172, "lamp_factor": 6, "parcentric_error_um": 150} | LOOSE, SCREEN),
        ({"camera_mirrored": True, "lamp_factor": 0.1}, {"objectives": {"pilot": None}}),
    ],
)
def test_calibration_finds_the_truth_and_makes_the_rig_usable(tmp_path, really, changes):
    table = rig_table(SMALL, slide(seed=61, afb_per_field=40), {"simulator": really}, changes)
    with instrument_of(table, tmp_path) as instrument:
        instrument.note_loaded_slide("S-1", None, None)
        microscope = instrument.microscope(AutomaticOperator())
        found = Calibrator(microscope, OilRecord(tmp_path, "other"), AutomaticOperator()).run()
        instrument.file.calibration_path.write_text(found.model_dump_json())
        assert instrument.simulation.bench.collisions == []
    with instrument_of(table, tmp_path) as instrument:
        instrument.note_loaded_slide("S-1", None, None)
        microscope, bench = instrument.microscope(AutomaticOperator()), instrument.simulation.bench
        result = read(microscope, tmp_path, protocol={"afb": {"screen_candidates": 0}})
        microscope.lamp_on()
        microscope.move(*microscope.rig.slide.search_area_um[:2])
        glass = microscope.snap().pixels
    rig, true = instrument.file.rig, bench.settings
    assert rig.camera.mirrored == true.camera_mirrored
    assert rig.camera.angle_deg == pytest.approx(true.camera_angle_deg, abs=0.5)
    for objective, lens in zip(rig.objectives.fitted.values(), bench.lenses, strict=True):
        assert objective.um_per_px == pytest.approx(lens.um_per_px, rel=0.015)
        assert objective.exposure_ms == pytest.approx(5 / true.lamp_factor, rel=0.06)
        if rig.objectives.pilot:
            true_um = np.multiply(lens.offset_um, (-1, -1, 1))
            assert objective.offset_um == pytest.approx(true_um, abs=5)
    assert found.xy_backlash_um == pytest.approx([true.xy_backlash_um] * 2, abs=2)
    assert found.z_backlash_um == pytest.approx(true.z_backlash_um, abs=0.15)
    corners = [glass[:40, :40], glass[-40:, -40:], glass[150:190, 200:240]]
    assert np.ptp(np.median(corners, axis=(1, 2))) <= 5
    assert (result.manifest.findings.grade, bench.collisions) == ("3+", [])
    assert truth.share_in_focus(bench, counted(result)) >= 0.95
    centres_um = np.array([bench.exposure(number).centre_um for number in counted(result)])
    frame_um = np.multiply(result.manifest.frame_px, bench.lenses[-1].um_per_px)
    assert pdist(centres_um / frame_um, "chebyshev").min() > 1


def test_the_commands_calibrate_and_notice_a_changed_rig_file(cli, tmp_path):
    rig = write_rig(tmp_path / "rig.toml", rig_table(SMALL))
    assert "100x: 0.18" in cli("calibrate", "--rig", rig, "--yes").stdout
    done = cli("doctor", "--rig", rig, "--json")
    assert (done.returncode, {each["state"] for each in json.loads(done.stdout)}) == (0, {"ok"})
    write_rig(rig, rig_table(SMALL, {"objectives": {"detail": {"um_per_px": 0.2}}}))
    with pytest.raises(InputError, match="changed since; run `smearscope calibrate`"):
        load_rig(str(rig), tmp_path)


def troubles(rig, data):
    found = Doctor(str(rig), load_protocol(), data, AutomaticOperator()).examine(open_archive)
    return {each.topic: each.message for each in found if each.state != "ok"}


@pytest.mark.parametrize(
    ("changes", "topic", "advice"),
    [
        ({}, "calibration", "Run `smearscope calibrate`"),
        (faults(lamp_dies_after_frames=0), "light", "Check the lamp"),
        ({"simulator": {"lamp_factor": 5}}, "light", "clipped"),
        (faults(ignores_exposure=True), "camera", "does not follow the exposure"),
        (faults(camera_freezes_after_frames=1), "camera", "same frame"),
        (faults(focus_starts_um=200), "travel", "focus.limits_um"),
        (
            {"simulator": {"focus_travel_um": [1500, 2500], "faults": {"left_in_focus": True}}},
            "devices",
            "Position out of range.*focus.retract_um",
        ),
        ({"camera": {"bayer": "RGGB"}}, "devices", "remove this key"),
    ],
)
def test_the_doctor_says_what_to_fix(tmp_path, changes, topic, advice):
    found = troubles(write_rig(tmp_path / "rig.toml", rig_table(SMALL, changes)), tmp_path)
    assert re.search(advice, found[topic])
    assert found.keys() == {"calibration", topic}


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_the_doctor_names_limits_beyond_the_travel_that_a_controller_states(tmp_path):
    by_motor = {"devices": {"lamp": "Lamp"}, "focus": {"limits_um": [-25_000, -1000]}}
    found = troubles(write_rig(tmp_path / "rig.toml", example("grbl", by_motor)), tmp_path)
    assert "focus.limits_um: the z drive travels only from -20000 to 0" in found["travel"]


def test_the_doctor_names_a_missing_adapter_and_a_missing_port(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "home"))
    assert "adapters" not in troubles(demo_rig(tmp_path), tmp_path)
    rig = demo_rig(tmp_path, turret=("Device,Turret,NoSuchAdapter,X", ""))
    assert "NoSuchAdapter does not load" in troubles(rig, tmp_path)["adapters"]
    port = tmp_path / "no-port"
    rig.write_text(f"{demo_rig(tmp_path).read_text()}\n[serial]\ncontroller='asi'\nport='{port}'")
    assert "no-port did not open" in troubles(rig, tmp_path)["devices"]
