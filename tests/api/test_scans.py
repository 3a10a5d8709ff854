import dataclasses
import io
import os
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest

import smearscope
from smearscope.analysis.images import encode
from testkit.rigs import BRIEF, HEAVY, rig_table, write_rig
from testkit.station import Slide


@pytest.fixture
def rig(tmp_path):
    return write_rig(tmp_path / "rig.toml", rig_table(HEAVY))


def test_a_script_scans_and_later_reads_the_reviewers_verdicts(rig, lab, tmp_path, capsys):
    steps = []
    scan = smearscope.scan(
        rig, "S-1", data=lab.data, yes=True, protocol=BRIEF, progress=lambda *s: steps.append(s)
    )
    assert (scan.status, scan.grade, scan.signed_result) == ("complete", "3+", None)
    assert capsys.readouterr() == ("", "") and len({step for step, _, _ in steps}) > 2
    assert scan.fields[0].image.shape == (448, 640, 3)
    assert sum(each.count for each in scan.objects if each.accepted) == scan.summary()["afb_count"]
    stored = scan.manifest.findings.objects[0]
    assert (scan.objects[0].x_um, scan.objects[0].y_um) == pytest.approx(
        (stored.x_um, stored.y_um), abs=0.05
    )

    review = Slide(lab.reviewer, scan.scan_id)
    first, second = [each.number for each in scan.objects if each.accepted][:2]
    review.judge("rejected", first), review.judge("accepted", second)
    review.send("POST", "/objects", field=scan.fields[0].number, x_px=5, y_px=6)
    review.sign()
    again = smearscope.open_scan(str(scan.folder))
    rows = [dataclasses.asdict(each) for each in again.objects]
    assert (rows[first]["machine"], rows[first]["accepted"]) == ("accepted", False)
    assert (rows[-1]["machine"], rows[-1]["verdict"], rows[-1]["x_px"]) == (None, "accepted", 5)
    assert again.signed_result == "3+"

    copy = smearscope.open_scan(shutil.copytree(scan.folder, tmp_path / "far" / "away" / "scan"))
    assert not any(each.verdict for each in copy.objects) and copy.fields[-1].image.any()
    assert os.listdir(tmp_path / "far") == ["away"]  # noqa: PTH208


def test_imported_fields_keep_their_file_names(tmp_path):
    from smearscope.simulators.practice import practice_fields

    (photos := tmp_path / "photos").mkdir()
    field = next(each for each in practice_fields(9, 1) if each.group_sizes.sum() > 5)
    (photos / "IMG_7.png").write_bytes(encode(field.pixels, ".png"))
    scan = smearscope.import_images(photos, "S-2", data=tmp_path, um_per_px=field.um_per_px)
    assert {each.source for each in [*scan.fields, *scan.objects]} == {"IMG_7.png"}
    assert scan.objects and np.abs(scan.fields[0].image - field.pixels.astype(int)).mean() < 4


def test_without_yes_an_unanswered_prompt_cancels(rig, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO())
    scan = smearscope.scan(rig, "S-1", data=tmp_path)
    assert (scan.status, scan.grade) == ("cancelled", None) and "yes=True" in scan.reason


def test_ctrl_c_stores_the_scan_and_then_stops_the_script(rig, tmp_path):
    def press(step, done, total):
        signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        smearscope.scan(rig, "S-1", data=tmp_path, yes=True, progress=press)
    (folder,) = (tmp_path / "scans").iterdir()
    assert smearscope.open_scan(folder).status == "cancelled"


def test_mistakes_are_named(rig, tmp_path):
    with pytest.raises(smearscope.InputError, match="not the folder of a scan"):
        smearscope.open_scan(tmp_path)
    for mistake in ({"fields": 0}, {"slot": 0}, {"assay": "x"}, {"protocol": {"afb": {"x": 1}}}):
        with pytest.raises(smearscope.InputError):
            smearscope.scan(rig, "S-1", data=tmp_path, yes=True, **mistake)


def test_importing_the_package_and_its_commands_loads_nothing_heavy():
    code = "import sys, smearscope.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "pydantic", "sqlalchemy", "rich"} & set(loaded)
