import io
import os
import shutil
from contextlib import contextmanager, suppress
from datetime import timedelta
from urllib.parse import urlsplit

import psutil
import pytest
from fastapi.testclient import TestClient
from playwright.sync_api import expect, sync_playwright
from pypdf import PdfReader

from smearscope.scope.archive.store import open_archive
from smearscope.scope.laboratory import accounts
from smearscope.scope.laboratory.desk import Desk, at_the_machine
from smearscope.scope.laboratory.filing import Filer
from smearscope.scope.station.app import make_app
from smearscope.scope.station.context import Station
from smearscope.scope.station.link import Link
from tests.rigs import BRIEF, SMALL, rig_table, slide, write_rig
from tests.scans import make_scan
from tests.station.browser import daemons

ORIGIN = "http://127.0.0.1:8470"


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

    def amend(self, **details):
        """Begins an amendment, and changes these details in it."""
        self.send("POST", "/amendment", reason="A correction")
        return details and self.send("PUT", "/details", **details)

    def sign(self, status=None, **body):
        return self.send("POST", "/signature", status, **body)


class Lab:
    """A station with no microscope."""

    def __init__(self, archive, reviewer="reviewer"):
        self.archive, self.data = archive, archive.data
        self.filer = Filer(archive)
        self.station = Station(archive, Link(archive.data))
        self.app = make_app(self.station)
        self.reviewer = self.person("reviewer", reviewer)

    def stranger(self, **headers):
        return TestClient(self.app, ORIGIN, follow_redirects=False, headers=headers)

    def person(self, role, name=None, password=None):
        name = name or role
        account = accounts.Account(name=name, full_name=name.title(), role=role, password=password)
        with at_the_machine(self.archive)(writing=True) as work:
            user = accounts.save(work, account, new=True)
        with Desk(self.archive, user)(writing=True) as work:
            return self.stranger(
                Authorization=f"Bearer {accounts.issue(work, timedelta(9999), 't')}"
            )

    def catch_up(self):
        return self.filer.catch_up()

    def register(self, **query):
        return self.reviewer.get("/api/slides", params=query).json()

    def scan(self, *arguments, **options):
        folder = make_scan(self.data, *arguments, **options)
        assert self.catch_up() == []
        return Slide(self.reviewer, folder.name)


def text_of(pdf_reply):
    (page,) = PdfReader(io.BytesIO(pdf_reply.content)).pages
    return page.extract_text()


@pytest.fixture
def admin(lab):
    return lab.person("administrator")


@pytest.fixture
def lab(tmp_path, database):
    (tmp_path / "data").mkdir()
    database(tmp_path / "data")
    with open_archive(tmp_path / "data") as archive:
        yield Lab(archive)


@pytest.fixture
def page():
    """Any request that leaves the station, and any error in a script, fails the test."""
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")
    hosts, errors = set(), []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program)
        page = browser.new_page(viewport={"width": 1280, "height": 720})
        page.set_default_timeout(60_000)
        expect.set_options(timeout=60_000)
        page.on(
            "request",
            lambda request: hosts.add(urlsplit(request.url.removeprefix("blob:")).hostname),
        )
        page.on("pageerror", errors.append)
        page.on("console", lambda line: "Security Policy" in line.text and errors.append(line.text))
        yield page
        browser.close()
    assert (hosts - {None}, errors) == ({"127.0.0.1"}, [])


@pytest.fixture
def serve(cli, tmp_path):
    write_rig(tmp_path / "rig.toml", rig_table(SMALL, slide(afb_per_field=8)))
    write_rig(tmp_path / "protocol.toml", BRIEF)

    @contextmanager
    def running(*command):
        with cli(*command, "--data", "data", wait=False) as process:
            try:
                yield process
            finally:
                process.terminate()

    yield running
    for each in daemons(tmp_path):
        with suppress(psutil.NoSuchProcess):
            each.kill()
