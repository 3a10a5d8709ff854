import os
import subprocess
import sys
import uuid
from pathlib import Path

import pytest
from hypothesis import settings

# pymmcore-plus reads this at import, and then keeps no log in the user's home folder.
os.environ["PYTEST_RUNNING"] = "1"
os.environ["OMP_NUM_THREADS"] = "1"  # the tests already run one to a core
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each command is compiled afresh
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
on_both_databases = pytest.mark.parametrize("database", ["sqlite", "postgresql"], indirect=True)


@pytest.fixture(scope="session")
def real_data():
    """The public image sets that docs/evidence/accuracy.md lists."""
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("SMEARSCOPE_TEST_DATA", default))
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"no real images in {folder}")
    return folder


@pytest.fixture(scope="session")
def detector():
    from smearscope.analysis.bacilli.detector import Detector

    return Detector(threads=1)


@pytest.fixture
def postgresql():
    """The address of an empty schema, on the server that SMEARSCOPE_TEST_POSTGRESQL names."""
    import psycopg

    if not (server := os.environ.get("SMEARSCOPE_TEST_POSTGRESQL")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no PostgreSQL server is named")
    schema = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(server, autocommit=True) as db:
        db.execute(f"CREATE SCHEMA {schema}")
        yield f"{server}{'&' if '?' in server else '?'}options=-csearch_path%3D{schema}"
        db.execute(f"DROP SCHEMA {schema} CASCADE")


@pytest.fixture
def database(request):
    """Points a data folder at SQLite or, under `on_both_databases`, at each kind in turn."""
    url = (
        request.getfixturevalue("postgresql")
        if getattr(request, "param", "") == "postgresql"
        else None
    )
    return lambda data: url and (data / "database-url").write_text(url)


@pytest.fixture
def lab(tmp_path, database):
    from smearscope.lab.archive.store import open_archive
    from testkit.station import Lab

    (tmp_path / "data").mkdir()
    database(tmp_path / "data")
    with open_archive(tmp_path / "data") as archive:
        yield Lab(archive)


@pytest.fixture
def admin(lab):
    return lab.person("administrator")


@pytest.fixture
def cli(tmp_path):
    """Runs the command as a user would, in an empty folder that also serves as home."""

    def run(*arguments, typed="", wait=True):
        command = [sys.executable, "-m", "smearscope", *map(str, arguments)]
        home = {name: str(tmp_path / "home") for name in ("XDG_DATA_HOME", "XDG_STATE_HOME")}
        options = {"cwd": tmp_path, "env": os.environ | home, "encoding": "utf-8"}
        if not wait:
            pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
            return subprocess.Popen(command, **pipes, **options)
        done = subprocess.run(command, input=typed, capture_output=True, **options)
        assert "Traceback" not in done.stderr, done.stderr
        return done

    return run


@pytest.fixture
def command(monkeypatch, capsys):
    """Runs a command in this process, for speed. Gives its exit status and its output."""
    from smearscope.cli import main

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["smearscope", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code or 0, "".join(capsys.readouterr())

    return run


@pytest.fixture
def small_scan(tmp_path):
    """A heavy slide on a small rig. Gives the result, the bench and the operator."""
    from testkit.rigs import BRIEF, SMALL, AutomaticOperator, read, simulated, slide

    def run(*changes, prepare=lambda microscope, bench: None, **request):
        operator, heavy = AutomaticOperator(), slide(seed=51, afb_per_field=40)
        with simulated(SMALL, heavy, *changes, operator=operator) as (microscope, bench):
            prepare(microscope, bench)
            result = read(microscope, tmp_path, operator, **{"protocol": BRIEF} | request)
        assert bench.collisions == []
        return result, bench, operator

    return run
