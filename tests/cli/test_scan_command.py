import json
import re
import signal
import sys
from pathlib import Path

import pytest

from testkit.rigs import QUICK, rig_table, write_rig


@pytest.fixture
def scan(tmp_path):
    rig = write_rig(tmp_path / "rig.toml", rig_table(QUICK))
    return "scan", "--rig", rig, "--data", "data", "--json"


def test_a_scan_prints_json_writes_a_report_and_is_filed(cli, scan):
    slide_id = "../<script>alert('涂片')</script>"
    done = cli(*scan, "--slide-id", slide_id, "--sample", "3+", typed="\n\n")
    result = json.loads(done.stdout)
    assert done.returncode == 0
    assert re.search("immersion oil.*Wipe", done.stderr, re.DOTALL)
    expected = {"slide_id": slide_id, "status": "complete", "reason": None, "grade": "3+"}
    assert expected | {"scale": "WHO/IUATLD"} == {key: result[key] for key in [*expected, "scale"]}
    assert result["afb_count"] > 10 * result["standard_fields"] >= 200
    assert set(result["fields"][0]) == {"x_um", "y_um", "z_um"}

    page = Path(result["report"]).read_text("utf-8")
    assert "<script" not in page and "涂片" in page
    assert "tuberculosis" not in page.lower()
    for words in ("Provisional", "WHO/IUATLD", "not a certified diagnostic device", "Simulated"):
        assert words in page
    assert set(re.findall(r'(?:src|href)="(.{11})', page)) == {"data:image/"}
    assert page.count("<rect") >= len(result["fields"])

    (listed,) = json.loads(cli("results", "--data", "data", "--json").stdout)
    assert (listed["scan_id"], listed["grade"]) == (result["scan_id"], "3+")


def test_an_inadequate_slide_exits_with_one(cli, scan):
    done = cli(*scan, "--slide-id", "A", "--sample", "blank", "--yes")
    assert (done.returncode, json.loads(done.stdout)["status"]) == (1, "inadequate")


def test_an_unanswered_oil_prompt_cancels(cli, scan):
    result = json.loads(cli(*scan, "--slide-id", "A").stdout)
    assert (result["status"], "--yes" in result["reason"]) == ("cancelled", True)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot signal one child alone")
@pytest.mark.parametrize(("options", "cue"), [(["--yes"], "Reading fields"), ([], "press Enter")])
def test_ctrl_c_stops_cleanly(cli, scan, options, cue):
    with cli(*scan, "--slide-id", "A", "--fields", "1000", *options, wait=False) as process:
        shown = ""
        while cue not in shown and (letter := process.stderr.read(1)):
            shown += letter
        process.send_signal(signal.SIGINT)
        result = json.loads(process.stdout.read())
        assert "Traceback" not in process.stderr.read()
    assert (process.returncode, result["status"], result["grade"]) == (1, "cancelled", None)
    assert Path(result["report"]).exists()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--rig", "nowhere.toml"], "nowhere.toml"),
        (["--sample", "4+"], "nor one of negative"),
        (["--sample", "."], "--sample-um-per-px"),
        (["--protocol", "rig.toml"], "rig.toml: devices: unknown key"),
        (["--fields", "0"], "--fields"),
        (["--data", "rig.toml"], "rig.toml"),
    ],
)
def test_bad_input_exits_with_two(cli, scan, options, cause):
    done = cli(*scan, "--slide-id", "A", *options)
    assert (done.returncode, done.stdout, cause in done.stderr) == (2, "", True)
