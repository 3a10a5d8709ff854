"""What each release stored must open whole. The folders were written by those releases."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import sqlalchemy
from alembic import command as alembic
from alembic.config import Config

from smearscope.analysis.bacilli.detector import Detector
from smearscope.analysis.cells.classifier import CellClassifier
from smearscope.analysis.cells.segmentation import central_cell
from smearscope.analysis.images import encode
from smearscope.errors import LostArchiveError
from smearscope.lab import register
from smearscope.lab.archive import databases
from smearscope.lab.archive.store import open_archive
from smearscope.lab.atlas.older_entries import CELL_EMBEDDING_BYTES, store_new_embeddings
from smearscope.lab.filing import Filer
from smearscope.lab.review.case import Case
from smearscope.lab.session import command_line_session
from smearscope.lab.specimens import listing
from smearscope.scans.folder import finished_scans, read_manifest
from smearscope.scans.manifest import Order
from smearscope.scans.slides import OilRecord
from smearscope.scope.batch.repeats import journal_for
from smearscope.scope.batch.worklist import Entry
from smearscope.simulators.blood import practice_cells
from testkit.station import Lab, Slide
from tests.conftest import on_both_databases

RELEASED = Path(__file__).with_name("released")


def holds(new, old):
    if isinstance(old, dict):
        return all(holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


def data_of(release, tmp_path):
    data = shutil.copytree(RELEASED / release, tmp_path / "data")
    with closing(sqlite3.connect(data / "archive.sqlite")) as database:
        database.executescript((data / "archive.sql").read_text("utf-8"))
    return data


def tables(data):
    listing = "SELECT name FROM sqlite_master WHERE type = 'table' AND name != 'alembic_version'"
    with closing(sqlite3.connect(data / "archive.sqlite")) as database:
        database.row_factory = sqlite3.Row
        names = [row[0] for row in database.execute(listing)]
        return {name: list(map(dict, database.execute(f"SELECT * FROM {name}"))) for name in names}


@pytest.mark.parametrize("release", sorted(each.name for each in RELEASED.iterdir()))
def test_a_released_data_folder_opens_whole(release, tmp_path):
    before = tables(data := data_of(release, tmp_path))
    with open_archive(data) as archive:
        assert Filer(archive).file_new_scans() == []
        with command_line_session(archive).transaction() as tx:
            for row in before.get("signatures", []):
                signature = Case(tx, row["scan_id"]).signatures()[row["revision"] - 1]
                assert holds(signature.model_dump(mode="json"), json.loads(row["record"]))
    # The manifests hold all that these two tables did, and a case is checked by its own test.
    assert before.pop("objects") and before.pop("fields")
    for case in before.get("cases", []):
        del case["search"]
        if case["state"] == "amending":
            del case["specimen"]
    after = tables(data)
    after["scans"] = [row | json.loads(row["figures"]) for row in after["scans"]]
    assert holds(after, before)
    assert len(finished_scans(data)) == len(before["scans"])
    for folder in finished_scans(data):
        stored = json.loads((folder / "manifest.json").read_text("utf-8"))
        assert holds(read_manifest(folder).model_dump(mode="json"), stored)
    assert OilRecord(data, before["scans"][0]["slide_id"]).oiled


def copy_as_it_is(file, url):
    """Puts a released archive on another database, still with the schema of its release."""
    source, target = databases.connect(databases.sqlite_url(file)), databases.connect(url)
    with source.begin() as old, target.begin() as new:
        (config := Config(attributes={"connection": new})).set_main_option(
            "script_location", "smearscope.lab.archive:migrations"
        )
        alembic.upgrade(config, old.exec_driver_sql("SELECT * FROM alembic_version").scalar())
        (schema := sqlalchemy.MetaData()).reflect(
            old, only=lambda name, _: name != "alembic_version"
        )
        for table in schema.sorted_tables:
            if rows := list(map(dict, old.execute(table.select()).mappings())):
                new.execute(table.insert(), rows)
                if "id" in table.c:
                    new.exec_driver_sql(f"SELECT setval('{table.name}_id_seq', 10000)")
    source.dispose(), target.dispose()


@on_both_databases
@pytest.mark.parametrize("release", sorted(each.name for each in RELEASED.iterdir()))
def test_each_released_sputum_slide_gets_its_specimen(release, tmp_path, database):
    if database(data := data_of(release, tmp_path)):
        copy_as_it_is(data / "archive.sqlite", databases.url_of(data))
    with open_archive(data) as archive:
        assert Filer(archive).file_new_scans() == []
        with command_line_session(archive).transaction() as tx:
            slides = [row for row in register.search(tx, register.Page()) if row["assay"] == "afb"]
            found = {each.specimen_id: each for each in listing.search(tx, listing.Search())}
            waiting = listing.search(tx, listing.Search(awaiting=True))
    assert len(found) == len(slides) > 0
    assert len(waiting) == sum(row["provisional"] for row in slides)
    for row in slides:
        specimen = found[row["specimen_id"]]
        assert (specimen.number, specimen.specimen.stored()) == (row["slide_id"], row["specimen"])
        assert specimen.in_force == (None if row["provisional"] else row)


def test_work_that_was_under_way_in_0_3_0_goes_on_safely(tmp_path):
    with open_archive(data := data_of("0.3.0", tmp_path)) as archive:
        lab = Lab(archive, "new reviewer")
        slides = {row["slide_id"]: Slide(lab.reviewer, row["scan_id"]) for row in lab.register()}
        (row,) = lab.register(q="muller")
        assert (row["specimen"]["patient_id"], row["wording"]) == ("P-1", "AFB 3+ (WHO/IUATLD)")
        amending = slides["0041"].look()
        assert (amending["specimen"]["patient_id"], amending["amended_by"]) == ("P-2", "reviewer")
        slides["UNFIT"].amend(specimen={"family_name": "Corrected"})
        assert slides["UNFIT"].sign()["standing"]["result"] == "inadequate"
        lab.scan("PC", order=Order(started_by="t", control="positive"))  # of lot l-1
        assert slides["0041"].look()["held"]  # of lot L-1
    entries = [Entry(slide_id="0041"), Entry(slide_id="0042")]
    journal = journal_for(data, "monday.csv", "afb", entries, "resume")
    assert [bool(journal.result_of(each.slide_id)) for each in entries] == [True, False]


def test_an_archive_of_0_3_0_that_has_been_lost_is_not_made_anew(tmp_path):
    data = shutil.copytree(RELEASED / "0.3.0", tmp_path / "data")
    (data / "archive.lock").touch()
    with pytest.raises(LostArchiveError), open_archive(data):
        pass


def test_a_backup_made_by_0_3_0_is_restored(tmp_path, command):
    backup = data_of("0.3.0", tmp_path)
    (backup / "smearscope-backup").touch()
    _, said = command("restore", backup, "--data", tmp_path / "new")
    assert "Scans brought back: 4" in said
    assert holds(tables(tmp_path / "new")["signatures"], tables(backup)["signatures"])
    assert {row["state"] for row in tables(tmp_path / "new")["outbox"]} == {"unconfirmed"}


def test_released_models_open():
    models = RELEASED / "0.3.0" / "models"
    assert Detector(models / "detector.json").method == "jadhav"
    assert "neutrophil" in CellClassifier(models / "cells.json").model.classes


def test_a_cell_model_with_the_network_of_0_3_0_classifies(tmp_path):
    import torch

    from smearscope.analysis.training.net import export

    # It stands in for that release's network, whose input and features have these sizes.
    net = torch.nn.Sequential(torch.nn.Conv2d(3, 352, 1, 96), torch.nn.Flatten())
    model = CellClassifier(RELEASED / "0.3.0" / "models" / "cells.json").model.model_copy(
        update={
            "method": "network",
            "classes": ("benign", "CLL"),
            "network_onnx": export(net, ["features"], (3, 96, 96), free_axes=[0]),
            "weights": np.zeros((352, 2)),
            "biases": np.array([0, 3]),
            "known": np.zeros((3, 160)),
        }
    )
    (file := tmp_path / "ours.json").write_text(model.model_dump_json(exclude={"blast_check"}))
    assert CellClassifier(file)([central_cell(next(practice_cells(1, 3)).pixels)]).label == "CLL"


def test_a_cell_in_the_atlas_of_0_3_0_is_found_before_and_after_it_is_measured_again(tmp_path):
    picture = encode(next(practice_cells(1, 3)).pixels, ".png")
    with open_archive(data := data_of("0.3.0", tmp_path)) as archive:
        found = []
        for reviewer in ("first", "second"):
            reply = Lab(archive, reviewer).reviewer.post("/api/atlas/search", content=picture)
            found.append(reply.json()["matches"])
            store_new_embeddings(archive)
    assert found[0] == found[1] and [each["label"] for each in found[0]] == ["monocyte"]
    assert len(tables(data)["atlas"][2]["embedding"]) == CELL_EMBEDDING_BYTES
