import json
import shutil

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from smearscope.errors import SmearscopeError
from smearscope.lab import register
from smearscope.lab.archive import tables
from smearscope.lab.archive.store import open_archive
from smearscope.lab.filing import Filer
from smearscope.lab.register import machine_results
from smearscope.lab.session import command_line_session
from testkit.rigs import QUICK, read, simulated, slide
from tests.conftest import on_both_databases


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    with simulated(QUICK, slide(afb_per_field=25)) as (microscope, _):
        return read(microscope, tmp_path_factory.mktemp("data"))


@pytest.fixture
def data(result, tmp_path, database):
    database(data := shutil.copytree(result.folder.parents[1], tmp_path / "moved 100%?"))
    return data


def sql(data, query):
    with open_archive(data) as archive, archive.transaction(writing=True) as db:
        rows = db.exec_driver_sql(query)
        return rows.all() if rows.returns_rows else None


@on_both_databases
def test_migrations_give_the_declared_schema(data):
    with open_archive(data) as archive, archive.transaction() as db:
        assert compare_metadata(MigrationContext.configure(db), tables.metadata) == []


@on_both_databases
def test_a_scan_is_filed_whole_and_once(result, data):
    shutil.copytree(data / "scans" / result.folder.name, data / "scans" / "a copy")
    for _ in range(2):
        with open_archive(data) as archive:
            assert Filer(archive).file_new_scans() == []
    with open_archive(data) as archive, command_line_session(archive).transaction() as tx:
        (row,) = register.machine_results(tx, None, 10)
    wanted = "S-1", "3+", result.manifest.findings.afb_count
    assert (row["slide_id"], row["grade"], row["afb_count"]) == wanted


@on_both_databases
def test_unreadable_scans_are_named_and_the_rest_filed(data):
    for name, text in {"a": "{", "b": json.dumps({"format_version": 99}), "c.partial": ""}.items():
        (data / "scans" / name).mkdir()
        (data / "scans" / name / "manifest.json").write_text(text)
    with open_archive(data) as archive:
        damaged, newer = sorted(Filer(archive).file_new_scans())
        with command_line_session(archive).transaction() as tx:
            assert len(machine_results(tx, "s-1", 10)) == 1
            assert machine_results(tx, "' OR 1=1 --", 10) == []
    assert "damaged" in damaged
    assert "newer Smearscope" in newer


def test_a_newer_or_damaged_database_is_left_alone(data):
    with open_archive(data):
        pass
    sql(data, "UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(SmearscopeError, match="newer Smearscope"), open_archive(data):
        pass
    (data / "archive.sqlite").write_text("scribble" * 100)
    with pytest.raises(SmearscopeError, match="not a database"), open_archive(data):
        pass
