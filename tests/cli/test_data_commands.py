"""`prune`, `export-training` and `user`."""

from datetime import UTC, datetime, timedelta

import time_machine

from smearscope.analysis.training.labels import read_labelled
from smearscope.lab import accounts
from smearscope.scans.manifest import Order
from testkit.scans import make_scan
from tests.conftest import on_both_databases
from tests.station.browser import PASSWORD


def bare(lab):
    return {each.name for each in lab.data.glob("scans/*") if not any(each.glob("fields/*"))}


@on_both_databases
def test_pruning_is_explicit_and_spares_all_that_a_signature_rests_on(lab, command):
    old = {"started_at": datetime(2020, 1, 1, tzinfo=UTC)}
    earlier = lab.scan("A", accepted=5, fields=50, **old)
    later = lab.scan("A", order=Order(started_by="r", continues=earlier.id), **old)
    later.sign(unfit=True, comment="Scratched")
    failed, unread = lab.scan("B", status="failed", **old), lab.scan("C", **old)
    lab.scan("D", status="failed")
    prune = "prune", "--older-than-days", 30, "--data", lab.data
    assert "would delete" in command(*prune)[1] and bare(lab) == set()
    command(*prune, "--yes")
    assert bare(lab) == {failed.id}
    command(*prune, "--yes", "--unreviewed")
    assert bare(lab) == {failed.id, unread.id}
    unread.look()
    assert "deleted to make room" in unread.sign(409)["detail"]


def test_a_scan_made_while_the_clock_was_behind_is_not_pruned_as_old(lab, command):
    with time_machine.travel(datetime.now(UTC) - timedelta(2000)):
        make_scan(lab.data)
        lab.file_new_scans()
    command("prune", "--older-than-days", 30, "--unreviewed", "--yes", "--data", lab.data)
    assert bare(lab) == set()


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
