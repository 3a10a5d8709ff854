"""The facade against Micro-Manager's own C++ adapters."""

import json
import logging
import shutil
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from smearscope.errors import DeviceError, InputError
from smearscope.scope.instrument import open_instrument
from smearscope.scope.rig_file import load_rig
from testkit.rigs import BY_HAND, TINY, AutomaticOperator, rig_table, simulated, write_rig

CPP_TURRET = "Device,Turret,DemoCamera,DObjective", "Label,Turret,0,10x\nLabel,Turret,1,100x"
PYTHON_TURRET = "#py pyDevice,Turret,python_devices,Turret", ""


@pytest.fixture(autouse=True)
def _private_locks(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "home"))


def demo_rig(folder, pixel_type="32bitRGB", bit_depth=8, turret=CPP_TURRET, **devices):
    shutil.copy(Path(__file__).with_name("python_devices.py"), folder)
    lines = [
        "Device,Hub,DemoCamera,DHub",
        "Device,Camera,DemoCamera,DCam",
        "Device,XY,DemoCamera,DXYStage",
        "Device,Z,DemoCamera,DStage",
        "Device,Lamp,DemoCamera,DShutter",
        turret[0],
        "Property,Core,Initialize,1",
        turret[1],
        f"Property,Camera,PixelType,{pixel_type}",
        f"Property,Camera,BitDepth,{bit_depth}",
        "Property,Camera,Mode,Color Test Pattern",
    ]
    (folder / "demo.cfg").write_text("\n".join(lines) + "\n")
    table = rig_table(
        BY_HAND,
        {
            "devices": {"config": "demo.cfg"} | devices,
            "focus": {"limits_um": [-200, 200], "retract_um": -150, "slide_um": 0},
            "slide": {"search_area_um": [0, 0, 800, 800]},
            "timing": {"lamp_warmup_ms": 0},
        },
    )
    del table["simulator"]
    return write_rig(folder / "rig.toml", table)


@contextmanager
def opened(rig):
    with open_instrument(load_rig(str(rig), rig.parent), rig.parent) as instrument:
        yield instrument.microscope(AutomaticOperator())


def test_pure_colours_come_out_in_rgb_order(tmp_path):
    with opened(demo_rig(tmp_path)) as microscope:
        pixels = microscope.snap().pixels
    assert (pixels.shape, pixels.dtype, pixels.flags.c_contiguous) == ((512, 512, 3), "u1", True)
    # The pattern's stripes set the bytes of a B, G, R, A pixel in that order.
    stripes = [tuple(np.flatnonzero(row.max(axis=0))) for row in pixels]
    pure = list(dict.fromkeys(stripe[0] for stripe in stripes if len(stripe) == 1))
    assert pure == [2, 1, 0]


def test_sixteen_bits_agree_with_the_cores_own_rgb(tmp_path):
    with opened(demo_rig(tmp_path, "64bitRGB", 16)) as microscope:
        pixels, theirs = microscope.snap().pixels, microscope._core.getImage() / 257
    assert np.abs(theirs - theirs[..., ::-1]).max() > 3  # this mode draws waves, not pure colours
    np.testing.assert_allclose(pixels, theirs, atol=0.51)


@pytest.mark.parametrize("turret", [CPP_TURRET, PYTHON_TURRET])
def test_every_device_is_driven(tmp_path, turret):
    with opened(demo_rig(tmp_path, turret=turret)) as microscope:
        microscope.select(microscope.rig.objectives.detail)
        microscope._core.setProperty("Camera", "Mode", "Artificial Waves")  # follows the exposure
        microscope.lamp_on()
        assert microscope.z_um() == -150
        microscope.move(300, 450, 12.5)
        frame = microscope.snap()
    assert (frame.x_um, frame.y_um, frame.z_um) == pytest.approx((300, 450, 12.5), abs=0.05)


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        ({"pixel_type": "8bit"}, InputError, "monochrome.*red colour"),
        ({"pixel_type": "16bit", "bit_depth": 16}, InputError, "monochrome"),
        ({"focus": "ZZ"}, InputError, r"rig.toml: devices.focus: .*'ZZ'; there is 'Z'"),
        ({"config": "gone.cfg"}, InputError, "gone.cfg does not exist"),
        ({"turret": (CPP_TURRET[0], "")}, InputError, "objectives.pilot.label"),
        ({"turret": ("Device,Turret,NoSuchAdapter,X", "")}, InputError, "line 6.*Install Micro"),
        (
            {"turret": (CPP_TURRET[0], f"{CPP_TURRET[1]}\nFocusDirection,Z,-1")},
            InputError,
            "focus.larger_is_nearer.*FocusDirection",
        ),
        ({"turret": ("#py pyDevice,Turret,no_such_module,X", "")}, InputError, "devices.config"),
        ({"turret": ("#py pyDevice,Turret,python_devices,Unplugged", "")}, DeviceError, "start"),
    ],
)
def test_an_unfit_rig_is_refused_with_the_reason(tmp_path, options, error, cause):
    with pytest.raises(error, match=cause), opened(demo_rig(tmp_path, **options)):
        pass


def test_a_camera_that_ignores_the_stage_gives_no_grade(tmp_path, cli):
    done = cli("scan", "--rig", demo_rig(tmp_path), "--slide-id", "A", "--yes", "--json")
    result = json.loads(done.stdout)
    assert (done.returncode, result["grade"]) == (1, None)
    assert "keeps giving the same frame" in result["reason"]


def test_a_height_that_the_drive_cannot_reach_is_blamed_on_its_keys(tmp_path):
    rig = demo_rig(tmp_path)
    rig.write_text(rig.read_text().replace("[-200, 200]", "[-900, 200]").replace("-150", "-800"))
    with opened(rig) as microscope, pytest.raises(DeviceError, match=r"range.*focus.retract_um"):
        microscope.retract()


def test_a_missing_installation_goes_unmentioned_where_none_is_needed(monkeypatch, caplog):
    monkeypatch.setattr("pymmcore_plus._discovery.discover_mm", lambda: ())
    with simulated(TINY):
        assert [each for each in caplog.records if each.levelno >= logging.WARNING] == []


def test_a_cfg_file_saved_by_notepad_loads(tmp_path):
    rig, config = demo_rig(tmp_path), tmp_path / "demo.cfg"
    config.write_bytes(b"\xef\xbb\xbf# 5 \xb5m\r\n" + config.read_bytes().replace(b"\n", b"\r\n"))
    with opened(rig) as microscope:
        assert microscope.frame_px == (512, 512)


def test_a_second_process_is_refused_whatever_its_data_folder(tmp_path, cli):
    rig = demo_rig(tmp_path)
    with opened(rig):
        done = cli("scan", "--rig", rig, "--slide-id", "A", "--data", "elsewhere")
    assert (done.returncode, "Another Smearscope process" in done.stderr) == (1, True)
