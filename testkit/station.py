"""Runs a station without a microscope, for use through its HTTP API."""

import io
from datetime import timedelta

from fastapi.testclient import TestClient
from pypdf import PdfReader

from smearscope.lab import accounts
from smearscope.lab.filing import Filer
from smearscope.lab.session import UserSession, command_line_session
from smearscope.station.app import make_app
from smearscope.station.context import Station
from smearscope.station.link import Link
from testkit.scans import make_scan

ORIGIN = "http://127.0.0.1:8470"


class Slide:
    """Reviews one scan through the API, and sends the last version seen with each change."""

    def __init__(self, client, scan_id):
        self.client, self.id, self.url = client, scan_id, f"/api/slides/{scan_id}"
        self.look()

    def look(self):
        """Fetch the scan's current state."""
        seen = self.client.get(self.url).json()
        self.version = seen["version"]
        return seen

    def send(self, method, path, status=None, **body):
        """Send a change, check the reply's status, and return its JSON."""
        reply = self.client.request(method, self.url + path, json={"version": self.version} | body)
        assert reply.status_code == status if status else reply.is_success, reply.text
        self.version = reply.json().get("version", self.version)
        return reply.json()

    def judge(self, verdict, *numbers):
        """Give these objects a verdict, and return the result that then follows."""
        return [self.send("PUT", f"/objects/{n}", verdict=verdict) for n in numbers][-1]["standing"]

    def amend(self, **details):
        """Begin an amendment, and change these details in it."""
        self.send("POST", "/amendment", reason="A correction")
        return details and self.send("PUT", "/details", **details)

    def sign(self, status=None, **body):
        return self.send("POST", "/signature", status, **body)


class Lab:
    """A station with no microscope, and a client that is signed in as a reviewer."""

    def __init__(self, archive, reviewer="reviewer"):
        self.archive, self.data = archive, archive.data
        self.filer = Filer(archive)
        self.station = Station(archive, Link(archive.data))
        self.app = make_app(self.station)
        self.reviewer = self.person("reviewer", reviewer)

    def stranger(self, **headers):
        """Return a client that is not signed in, unless the headers sign it in."""
        return TestClient(self.app, ORIGIN, follow_redirects=False, headers=headers)

    def person(self, role, name=None, password=None):
        """Make an account with a role, and return a client that is signed in to it."""
        name = name or role
        account = accounts.Account(name=name, full_name=name.title(), role=role, password=password)
        with command_line_session(self.archive).transaction(writing=True) as tx:
            user = accounts.save(tx, account, new=True)
        with UserSession(self.archive, user).transaction(writing=True) as tx:
            return self.stranger(
                Authorization=f"Bearer {accounts.issue_token(tx, timedelta(9999), 't')}"
            )

    def file_new_scans(self):
        return self.filer.file_new_scans()

    def register(self, **query):
        """Return the register's answer to a query."""
        return self.reviewer.get("/api/slides", params=query).json()

    def scan(self, *arguments, **options):
        """Make and file a scan, and return it ready for review."""
        folder = make_scan(self.data, *arguments, **options)
        assert self.file_new_scans() == []
        return Slide(self.reviewer, folder.name)


def text_of(pdf_reply):
    """Return the text of a one-page PDF reply."""
    (page,) = PdfReader(io.BytesIO(pdf_reply.content)).pages
    return page.extract_text()
