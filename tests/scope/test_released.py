"""What each release stored must open whole. The folders were written by those releases."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from smearscope.scope.archive.store import open_archive
from smearscope.scope.laboratory.case import Case
from smearscope.scope.laboratory.desk import at_the_machine
from smearscope.scope.storage.folder import finished_scans, read_manifest
from smearscope.scope.storage.slides import OilRecord


def holds(new, old):
    if isinstance(old, dict):
        return all(holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


@pytest.mark.parametrize("release", sorted(Path(__file__).with_name("released").iterdir()))
def test_a_released_data_folder_opens_whole(release, tmp_path):
    data = shutil.copytree(release, tmp_path / "data")

    listing = "SELECT name FROM sqlite_master WHERE type = 'table' AND name != 'alembic_version'"

    def tables():
        with closing(sqlite3.connect(data / "archive.sqlite")) as database:
            database.row_factory = sqlite3.Row
            names = [row[0] for row in database.execute(listing)]
            return {
                name: list(map(dict, database.execute(f"SELECT * FROM {name}"))) for name in names
            }

    with closing(sqlite3.connect(data / "archive.sqlite")) as database:
        database.executescript((data / "archive.sql").read_text())
    before = tables()
    with open_archive(data) as archive:
        assert archive.catch_up() == []
        with at_the_machine(archive)() as work:
            case = Case(work, before["scans"][0]["scan_id"])
            signed = [each.model_dump(mode="json") for each in case.signatures()]
            assert holds(
                signed, [json.loads(row["record"]) for row in before.get("signatures", [])]
            )
            assert all(each.standing == case.standing() for each in case.signatures())
    assert before["objects"] and holds(tables(), before)
    (folder,) = finished_scans(data)
    manifest = read_manifest(folder)
    assert holds(
        manifest.model_dump(mode="json"), json.loads((folder / "manifest.json").read_text())
    )
    assert OilRecord(data, manifest.slide_id).oiled
