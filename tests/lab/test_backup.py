"""Nothing stored is lost: backups, restores, and archives that are lost, moved or short of room."""

import json
import os
import shutil
import subprocess
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

import pytest

from smearscope.lab.archive.store import open_archive
from smearscope.lab.archive.tables import metadata
from smearscope.scans.slides import OilRecord
from smearscope.scope.daemon import access
from testkit.scans import make_scan
from testkit.station import Lab, Slide, text_of
from tests.conftest import on_both_databases


@contextmanager
def opened(data):
    data.mkdir(exist_ok=True)
    with open_archive(data) as archive:
        yield Lab(archive, os.urandom(4).hex())


def states(data):
    with opened(data) as lab:
        return {row["slide_id"]: row["state"] for row in lab.register()}


@pytest.fixture
def backed_up(tmp_path, command):
    """A data folder with slide A signed, and its backup. No process has either open."""
    with opened(data := tmp_path / "data") as lab:
        lab.scan("A").sign()
    assert command("backup", tmp_path / "backup", "--data", data)[0] == 0
    return data, tmp_path / "backup"


@on_both_databases
def test_a_running_station_is_backed_up_and_restored_without_loss(lab, command, tmp_path):
    backup, elsewhere = tmp_path / "backup", tmp_path / "new"
    (first := lab.scan("A")).sign()
    OilRecord(lab.data, "A").set(True)
    (lab.data / "rigs").mkdir()
    for name in ("a.toml", "a.calibration.json", "connected.json", "setting-up"):
        (lab.data / "rigs" / name).touch()
    assert "New scans: 1" in command("backup", backup, "--data", lab.data)[1]
    assert "archive was restored" in command("restore", backup, "--data", elsewhere)[1]
    assert (states(elsewhere), OilRecord(elsewhere, "A").oiled) == ({"A": "signed"}, True)
    assert {each.name for each in elsewhere.glob("rigs/*")} == {"a.calibration.json", "a.toml"}

    lab.scan("B").sign()
    shutil.rmtree(lab.data / "scans" / first.id)
    assert "brought back: 1" in command("restore", backup, "--data", lab.data)[1]
    assert "New scans: 1" in command("backup", backup, "--data", lab.data)[1]
    assert "holds work that" in command("backup", backup, "--data", elsewhere)[1]
    with opened(elsewhere) as running, access.lock(elsewhere, "station"):
        running.scan("C").sign()
        assert command("restore", backup, "--data", elsewhere)[0] == 0
        running.scan("D").sign()
    assert states(elsewhere) == dict.fromkeys("ABCD", "signed")
    for wrong in (lab.data / "inside", elsewhere):
        assert command("backup", wrong, "--data", lab.data)[0] == 2


@pytest.mark.parametrize("content", [None, b"", b"scribble" * 1000])
def test_a_lost_archive_is_never_made_anew(backed_up, command, content):
    data, backup = backed_up
    (data / "archive.sqlite").unlink()
    if content is not None:
        (data / "archive.sqlite").write_bytes(content)
    prune = "prune", "--older-than-days", 1, "--unreviewed", "--yes"
    for attempt in (("results",), prune, ("backup", backup)):
        status, said = command(*attempt, "--data", data)
        assert (status, "smearscope restore" in said) == (1, True)
    with access.lock(data, "station"):
        assert "Stop the station" in command("restore", backup, "--data", data)[1]
    assert command("restore", backup, "--data", data)[0] == 0
    assert states(data) == {"A": "signed"}


def test_nothing_is_signed_into_an_archive_that_has_been_deleted(lab):
    slide = lab.scan()
    (lab.data / "archive.sqlite").unlink()
    assert "has been deleted" in slide.sign(503)["detail"]


def test_work_done_without_the_lost_archive_is_merged_with_its_backup(backed_up, command):
    data, backup = backed_up
    with opened(data) as lab:
        lab.scan("B").sign()
        lab.scan("C").send("PUT", "/details", specimen={"patient_id": "P3"})
    command("backup", backup, "--data", data)
    (data / "archive.sqlite").unlink()
    assert command("adopt", "--data", data)[0] == 0
    with opened(data) as lab:
        lab.scan("D").sign()
        again = Slide(lab.reviewer, lab.register(q="B")[0]["scan_id"])
        again.sign(unfit=True, comment="Faded")
        assert "holds work that" in command("backup", backup, "--data", data)[1]
        status, said = command("restore", backup, "--data", data)
        assert (status, "Slide B was signed one way here" in said) == (1, True)
        results = {row["slide_id"]: (row["symbol"], row["specimen"]) for row in lab.register()}
        assert "No AFB seen" in lab.reviewer.get(f"{again.url}/history").text
    assert results == {
        "A": ("negative", {}),
        "B": ("inadequate", {}),
        "C": (None, {"patient_id": "P3"}),
        "D": ("negative", {}),
    }


def test_a_backup_is_restored_into_postgresql(backed_up, postgresql, command, tmp_path):
    (new := tmp_path / "new").mkdir()
    (new / "database-url").write_text(postgresql)
    assert command("restore", backed_up[1], "--data", new)[0] == 0
    assert states(new) == {"A": "signed"} and not (new / "archive.sqlite").exists()


def test_an_archive_moves_to_postgresql_and_back_whole(lab, postgresql, command, tmp_path):
    def everything():
        with open_archive(data) as archive, archive.transaction() as db:
            rows = {
                t.name: db.execute(t.select().order_by(*t.primary_key)).all()
                for t in metadata.sorted_tables
            }
        return rows | {"audit": rows["audit"][:5]}

    slide = lab.scan("Ä 1", accepted=1, doubtful=1)
    slide.judge("accepted", 0, 1)
    slide.sign()
    data = shutil.copytree(lab.data, tmp_path / "copy")
    before = everything()
    assert all(before[name] for name in ("signatures", "marks", "atlas", "tokens"))
    assert command("move-archive", postgresql, "--data", data)[0] == 0
    assert not (data / "archive.sqlite").exists() and everything() == before
    assert command("move-archive", "sqlite", "--data", data)[0] == 0
    assert (data / "archive.sqlite").exists() and everything() == before
    assert "holds an archive already" in command("move-archive", postgresql, "--data", data)[1]
    status, said = command("move-archive", "mysql://me:secret@localhost/lab", "--data", data)
    assert (status, "secret" in said) == (2, False)


@pytest.mark.parametrize("has_checksums", [True, False])
def test_damage_on_either_side_is_mended_from_the_other(
    small_scan, command, tmp_path, tmp_path_factory, has_checksums
):
    live, backup = small_scan(fields=2)[0].folder, tmp_path_factory.mktemp("backup")
    if not has_checksums:
        (live / "checksums.json").unlink(missing_ok=True)
    command("backup", backup, "--data", tmp_path)
    copy = backup / "scans" / live.name

    def contents(folder):
        return {f.relative_to(folder): f.read_bytes() for f in folder.rglob("*") if f.is_file()}

    def damage(folder):
        gone, flipped, *_ = sorted(folder.glob("fields/*"))
        gone.unlink()
        flipped.write_bytes(flipped.read_bytes()[:-9] + b"x" + flipped.read_bytes()[-8:])
        os.truncate(folder / "manifest.json", 100)

    whole = contents(live)
    damage(copy)
    assert command("backup", backup, "--data", tmp_path)[0] == 0 and contents(copy) == whole
    damage(live)
    status, said = command("backup", backup, "--data", tmp_path)
    assert (status, "Slide S-1" in said, contents(copy) == whole) == (1, True, True)
    assert command("restore", backup, "--data", tmp_path)[0] == 0 and contents(live) == whole
    for folder in (live, copy):
        (folder / "manifest.json").unlink()
    status, said = command("backup", backup, "--data", tmp_path)
    assert (status, "manifest.json: missing or damaged" in said) == (1, True)


def test_one_bad_file_blocks_nothing_else(lab, command, tmp_path):
    manifest = make_scan(lab.data, "bad").rename(lab.data / "scans" / "0") / "manifest.json"
    record = json.loads(manifest.read_text())
    record["findings"]["fields"][1]["number"] = 1
    manifest.write_text(json.dumps(record))
    good = make_scan(lab.data, "good", accepted=300) / "manifest.json"
    good.write_text(good.read_text().replace('"crop":null', '"crop":"crops/gone.png"'))
    status, said = command("backup", tmp_path / "backup", "--data", lab.data)
    assert (status, "New scans: 2" in said, "damaged" in said) == (0, True, True)
    slide = Slide(lab.reviewer, good.parent.name)
    slide.judge("accepted", 0)
    slide.sign()
    assert "reviewer confirmed" in text_of(lab.reviewer.get(f"{slide.url}/report.pdf"))


@pytest.fixture
def small_disk(tmp_path):
    """A real file system of 4 MB. Only root on Linux can make one."""
    (disk := tmp_path / "disk").mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", disk]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("no file system can be mounted")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def fill(disk):
    with suppress(OSError):
        (disk / "filler").write_bytes(bytes(5_000_000))


def test_a_full_disk_loses_nothing_and_can_be_backed_up_and_pruned(small_disk, command, tmp_path):
    data, backup = small_disk / "data", tmp_path / "backup"
    with opened(data) as lab:
        lab.scan("old", status="failed", started_at=datetime(2020, 1, 1, tzinfo=UTC))
        command("backup", backup, "--data", data)
        lab.scan("A").sign()
        unsigned = lab.scan("B")
        fill(small_disk)
        assert "disk is full" in unsigned.sign(503)["detail"]
        assert lab.reviewer.get("/register").is_success
    fill(small_disk)
    assert command("restore", backup, "--data", data)[0] == 1
    assert command("backup", backup, "--data", data)[0] == 0
    assert command("prune", "--older-than-days", 9, "--yes", "--data", data)[0] == 0
    (small_disk / "filler").unlink()
    assert command("restore", backup, "--data", data)[0] == 0
    assert states(data) == {"old": "pruned", "A": "signed", "B": "to review"}


def test_a_read_only_folder_is_backed_up_and_a_read_only_backup_restored(
    backed_up, small_disk, command, tmp_path
):
    data, backup = (shutil.copytree(each, small_disk / each.name) for each in backed_up)
    subprocess.run(["mount", "-o", "remount,ro", small_disk], check=True)
    assert command("backup", tmp_path / "second", "--data", data)[0] == 0
    for source in (backup, tmp_path / "second"):
        assert (
            command("restore", source, "--data", restored := tmp_path / f"from {source.name}")[0]
            == 0
        )
        assert states(restored) == {"A": "signed"}


def test_a_scan_whose_signature_may_have_been_lost_is_not_pruned_at_once(backed_up, command):
    data, backup = backed_up
    with opened(data) as lab:
        lab.scan("B", started_at=datetime(2020, 1, 1, tzinfo=UTC)).sign()
    (data / "archive.sqlite").unlink()
    command("restore", backup, "--data", data)
    command("prune", "--older-than-days", 30, "--unreviewed", "--yes", "--data", data)
    assert states(data) == {"A": "signed", "B": "to review"}
