import shutil
from datetime import UTC, datetime

import pytest

from smearscope.analysis.training.labels import read_labelled
from smearscope.errors import InputError
from smearscope.scope.archive.databases import postgresql_url
from smearscope.scope.archive.moving import move_archive
from smearscope.scope.archive.store import open_archive
from smearscope.scope.archive.tables import metadata
from smearscope.scope.laboratory import accounts, keeping, register
from smearscope.scope.laboratory.desk import at_the_machine
from smearscope.scope.storage.manifest import Order
from smearscope.scope.storage.slides import OilRecord
from tests.conftest import on_both_databases
from tests.station.conftest import PASSWORD


def silent(*_):
    pass


def states(data):
    with open_archive(data) as archive, at_the_machine(archive)() as work:
        return {row["slide_id"]: row["state"] for row in register.search(work, register.Page())}


def test_a_running_station_is_backed_up_and_restored_without_loss(lab, cli, tmp_path):
    backup, elsewhere = tmp_path / "backup", tmp_path / "new"
    (first := lab.scan("A")).sign()
    OilRecord(lab.data, "A").set(True)
    assert "New scans: 1" in cli("backup", backup, "--data", lab.data).stdout
    assert "archive was restored" in cli("restore", backup, "--data", elsewhere).stdout
    assert (states(elsewhere), OilRecord(elsewhere, "A").oiled) == ({"A": "signed"}, True)

    lab.scan("B").sign()
    shutil.rmtree(lab.data / "scans" / first.id)
    assert keeping.restore(backup, lab.data, silent) == (1, False)
    assert states(lab.data) == {"A": "signed", "B": "signed"}
    assert keeping.back_up(lab.data, backup, silent) == 1
    with pytest.raises(InputError, match="signed results that"):
        keeping.back_up(elsewhere, backup, silent)
    with open_archive(elsewhere) as running, at_the_machine(running)():
        assert keeping.restore(backup, elsewhere, silent) == (1, True)
    assert states(elsewhere) == states(lab.data)

    (elsewhere / "archive.sqlite").write_text("scribble" * 1000)
    assert keeping.restore(backup, elsewhere, silent) == (0, True)
    assert (states(elsewhere), len(list(elsewhere.glob("archive-before-*.sqlite")))) == (
        states(lab.data),
        2,
    )
    for wrong in (lab.data / "inside", elsewhere):
        with pytest.raises(InputError, match=r"outside the data folder|holds other files"):
            keeping.back_up(lab.data, wrong, silent)


def test_an_archive_moves_to_postgresql_and_back_and_is_backed_up_there(
    lab, postgresql, cli, tmp_path
):
    def everything(data):
        with open_archive(data) as archive, archive.transaction() as db:
            rows = {
                t.name: db.execute(t.select().order_by(*t.primary_key)).all()
                for t in metadata.sorted_tables
            }
        return rows | {"audit": rows["audit"][:entries]}

    slide = lab.scan("Ä 1", accepted=1, doubtful=1)
    slide.judge("accepted", 0, 1)
    slide.sign()
    entries, data = 5, shutil.copytree(lab.data, tmp_path / "copy")
    before = everything(data)
    assert all(before[name] for name in ("signatures", "marks", "atlas", "tokens"))

    assert cli("move-archive", postgresql, "--data", data).returncode == 0
    assert not (data / "archive.sqlite").exists() and everything(data) == before
    with pytest.raises(InputError, match="holds an archive already"):
        move_archive(lab.data, postgresql_url(postgresql), False, silent)
    keeping.back_up(data, tmp_path / "backup", silent)
    assert keeping.restore(tmp_path / "backup", tmp_path / "new", silent) == (1, True)
    assert everything(tmp_path / "new") == before
    move_archive(data, None, False, silent)
    assert (data / "archive.sqlite").exists() and everything(data) == before
    with pytest.raises(
        InputError, match=r"^Write the database's address as [^:]*://USER@HOST/NAME\.$"
    ):
        postgresql_url("mysql://me:secret@localhost/lab")


@on_both_databases
def test_pruning_is_explicit_and_spares_all_that_a_signature_rests_on(lab, cli):
    old = {"started_at": datetime(2020, 1, 1, tzinfo=UTC)}
    earlier = lab.scan("A", accepted=50, fields=50, **old)
    lab.scan("A", order=Order(started_by="r", continues=earlier.id), **old).sign()
    failed, unread = lab.scan("B", status="failed", **old), lab.scan("C", **old)
    lab.scan("D", status="failed")

    def bare():
        return {each.name for each in lab.data.glob("scans/*") if not any(each.glob("fields/*"))}

    assert "would delete" in cli("prune", "--older-than-days", 30, "--data", lab.data).stdout
    assert bare() == set()
    keeping.prune(at_the_machine(lab.archive), 30, unreviewed=False, really=True)
    assert bare() == {failed.id}
    keeping.prune(at_the_machine(lab.archive), 30, unreviewed=True, really=True)
    assert bare() == {failed.id, unread.id}
    unread.look()
    assert "pruned" in unread.sign(409)["detail"]


def test_reviewed_objects_become_training_data(lab, cli, tmp_path):
    slide = lab.scan(accepted=51, fields=50)
    slide.judge("accepted", 0)
    slide.judge("rejected", 1)
    slide.send("POST", "/objects", field=2, x_px=300, y_px=300)
    slide.sign()
    lab.scan("unsigned", accepted=1).judge("accepted", 0)
    assert "--um-per-px 0.186" in cli("export-training", "out", "--data", lab.data).stdout
    images = read_labelled(tmp_path / "out", 0.186, {})
    assert [each.labels for each in images] == [["single", "unsure"], ["artefact", "single"]]


def test_a_forgotten_password_is_set_at_the_machine(lab, cli):
    assert (
        "as reviewer" in cli("user", "Reviewer", "--data", lab.data, typed=f"{PASSWORD}\n").stdout
    )
    assert accounts.verify(lab.archive, "reviewer", PASSWORD).role == "reviewer"
    assert lab.reviewer.get("/api/me").status_code == 401
