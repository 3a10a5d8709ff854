"""What each release stored must open whole. The folders were written by those releases."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from smearscope.analysis.bacilli.detector import Detector
from smearscope.analysis.cells.classifier import CellClassifier
from smearscope.scope.archive.store import open_archive
from smearscope.scope.laboratory.case import Case
from smearscope.scope.laboratory.desk import at_the_machine
from smearscope.scope.storage.folder import finished_scans, read_manifest
from smearscope.scope.storage.slides import OilRecord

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
        assert archive.catch_up() == []
        with at_the_machine(archive)() as work:
            for row in before.get("signatures", []):
                signature = Case(work, row["scan_id"]).signatures()[row["revision"] - 1]
                assert holds(signature.model_dump(mode="json"), json.loads(row["record"]))
    assert before["objects"] and holds(tables(data), before)
    assert len(finished_scans(data)) == len(before["scans"])
    for folder in finished_scans(data):
        stored = json.loads((folder / "manifest.json").read_text("utf-8"))
        assert holds(read_manifest(folder).model_dump(mode="json"), stored)
    assert OilRecord(data, before["scans"][0]["slide_id"]).oiled


def test_released_models_open():
    models = RELEASED / "0.3.0" / "models"
    assert Detector(models / "detector.json").method == "jadhav"
    assert "neutrophil" in CellClassifier(models / "cells.json").model.classes
