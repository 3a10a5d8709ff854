from datetime import timedelta

import pytest
from fastapi.testclient import TestClient

from smearscope.scope.archive.store import open_archive
from smearscope.scope.laboratory import accounts
from smearscope.scope.laboratory.desk import Desk, at_the_machine
from smearscope.scope.station.app import make_app
from smearscope.scope.station.context import Station
from smearscope.scope.station.link import Link
from tests.scans import make_scan

ORIGIN = "http://127.0.0.1:8470"
PASSWORD = "seven quiet lenses"


class Slide:
    """One scan through the API, by a person who remembers the version that they last saw."""

    def __init__(self, client, scan_id):
        self.client, self.id, self.url = client, scan_id, f"/api/slides/{scan_id}"
        self.look()

    def look(self):
        seen = self.client.get(self.url).json()
        self.version = seen["version"]
        return seen

    def send(self, method, path, status=None, **body):
        reply = self.client.request(method, self.url + path, json={"version": self.version} | body)
        assert reply.status_code == status if status else reply.is_success, reply.text
        self.version = reply.json().get("version", self.version)
        return reply.json()

    def judge(self, verdict, *numbers):
        return [self.send("PUT", f"/objects/{n}", verdict=verdict) for n in numbers][-1]["standing"]

    def sign(self, status=None, **body):
        return self.send("POST", "/signature", status, **body)


class Lab:
    """A station with no microscope."""

    def __init__(self, archive):
        self.archive, self.data = archive, archive.data
        self.station = Station(archive, Link(archive.data))
        self.app = make_app(self.station)
        self.reviewer = self.person("reviewer")

    def stranger(self, **headers):
        return TestClient(self.app, ORIGIN, follow_redirects=False, headers=headers)

    def person(self, role, name=None, password=None):
        name = name or role
        account = accounts.Account(name=name, full_name=name.title(), role=role, password=password)
        with at_the_machine(self.archive)(writing=True) as work:
            user = accounts.save(work, account, new=True)
        with Desk(self.archive, user)(writing=True) as work:
            return self.stranger(Authorization=f"Bearer {accounts.issue(work, timedelta(1), 't')}")

    def scan(self, *arguments, **options):
        folder = make_scan(self.data, *arguments, **options)
        assert self.archive.catch_up() == []
        return Slide(self.reviewer, folder.name)


@pytest.fixture
def lab(tmp_path, database):
    (tmp_path / "data").mkdir()
    database(tmp_path / "data")
    with open_archive(tmp_path / "data") as archive:
        yield Lab(archive)
