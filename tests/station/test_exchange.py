"""Messages, as an independent parser and receiver see them."""

import json
import socket
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from fhir.resources.R4B.diagnosticreport import DiagnosticReport
from hl7apy.consts import VALIDATION_LEVEL
from hl7apy.mllp import AbstractHandler, MLLPServer
from hl7apy.parser import parse_message

from smearscope.scope.archive.store import open_archive
from smearscope.scope.exchange.courier import deliver
from smearscope.scope.storage.manifest import Order
from tests.conftest import on_both_databases

SPECIMEN = {
    "patient_id": "P|1",
    "family_name": "O^Петрова~&\\",
    "given_name": "张\rOBX|9",
    "birth_date": "1980-02-29",
    "sex": "female",
    "order_number": "0042",
}


@contextmanager
def serving(server):
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    with server:
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


@contextmanager
def receiver(answers=(), port=0):
    """Gives its port and what it has parsed. Each answer is a code, and the ID that it names."""
    heard, answers = [], iter(answers)

    class Handler(AbstractHandler):
        def reply(self):
            message = parse_message(self.incoming_message, VALIDATION_LEVEL.STRICT)
            heard.append(message)
            code, named = next(answers, ("AA", None))
            named = named or message.msh.msh_10.value
            return f"\x0bMSH|^~\\&|||||||ACK|1|P|2.5\rMSA|{code}|{named}|Why\r\x1c\r"

    with serving(MLLPServer("127.0.0.1", port, {"ORU^R01^ORU_R01": (Handler,)})) as port:
        yield port, heard


@pytest.fixture
def admin(lab):
    return lab.person("administrator")


def signed(lab, **options):
    slide = lab.scan("S^1", accepted=1, **options)
    slide.send("PUT", "/details", specimen=SPECIMEN)
    slide.judge("accepted", 0)
    slide.sign()
    return slide


def amend(slide, **options):
    slide.send("POST", "/amendment", reason="Dirt")
    slide.judge("rejected", 0)
    slide.sign(**options)


def retry(lab, admin, channel="hl7"):
    admin.post("/api/outbox/retry")
    deliver(lab.archive, channel, 2)
    return [(row["revision"], row["state"]) for row in admin.get("/api/outbox").json()]


def results(heard):
    rows = [[line.split("|") for line in each.to_er7().split("\r")] for each in heard]
    return [next((f[5].split("^")[0], f[11]) for f in each if f[0] == "OBX") for each in rows]


@on_both_databases
def test_a_result_and_its_amendment_arrive_in_order_after_an_outage(lab, admin):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        port = silent.getsockname()[1]
        admin.put("/api/settings", json={"hl7_host": "127.0.0.1", "hl7_port": port})
        amend(signed(lab))
        deliver(lab.archive, "hl7", 0.05)
    assert "timed out" in admin.get("/api/outbox").json()[0]["error"]
    with receiver([("AA", "another")], port) as (_, heard):
        assert retry(lab, admin) == [(1, "waiting"), (2, "waiting")]
        admin.post("/api/outbox/retry")
        with open_archive(lab.data) as after_a_restart:
            deliver(after_a_restart, "hl7")
        assert retry(lab, admin) == []
    assert results(heard) == [("WHO/IUATLD scanty", "F")] * 2 + [("WHO/IUATLD negative", "C")]
    assert all(each.validate() for each in heard)
    assert heard[0].msh.msh_10.value == heard[1].msh.msh_10.value != heard[2].msh.msh_10.value
    patient = heard[0].oru_r01_patient_result.oru_r01_patient.pid
    assert patient.pid_5.value == "O\\S\\Петрова\\R\\\\T\\\\E\\^张 OBX\\F\\9"
    assert (heard[0].msh.msh_11.value, patient.pid_7.value) == ("T", "19800229")


@on_both_databases
def test_a_refused_or_held_result_gives_way_to_its_amendment(lab, admin):
    with receiver([("AE", None)]) as (port, heard):
        admin.put("/api/settings", json={"hl7_host": "127.0.0.1", "hl7_port": port})
        slide = signed(lab, simulated=False)
        assert retry(lab, admin) == [(1, "refused")]
        amend(slide)
        assert retry(lab, admin) == []
        admin.post("/api/lots", json={"name": "L1"})
        slide = signed(lab)
        lab.scan("PC", order=Order(started_by="t", control="positive")).sign()
        assert retry(lab, admin) == [(1, "held")]
        amend(slide, unfit=True, comment="Stain")
        assert retry(lab, admin) == []
    assert results(heard)[1:] == [("WHO/IUATLD negative", "C"), ("inadequate", "C")]
    assert heard[0].msh.msh_11.value == "P"


@on_both_databases
def test_fhir_reports_are_valid_and_are_put_until_accepted(lab, admin):
    heard = []

    class Handler(BaseHTTPRequestHandler):
        def do_PUT(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            heard.append((self.path, self.headers["Authorization"], DiagnosticReport(**body)))
            self.send_response(503 if len(heard) == 1 else 200)
            self.end_headers()

    assert "https" in admin.put("/api/settings", json={"fhir_url": "http://lis.example"}).text
    with serving(HTTPServer(("127.0.0.1", 0), Handler)) as port:
        settings = {"fhir_url": f"http://127.0.0.1:{port}/r4/", "fhir_token": "a-secret"}
        admin.put("/api/settings", json=settings).raise_for_status()
        amend(slide := signed(lab))
        assert (len(retry(lab, admin, "fhir")), retry(lab, admin, "fhir")) == (2, [])
    assert {each[:2] for each in heard} == {(f"/r4/DiagnosticReport/{slide.id}", "Bearer a-secret")}
    assert [report.status for _, _, report in heard] == ["final", "final", "corrected"]
    report = heard[0][2]
    assert (report.code.coding[0].code, report.contained[2].gender) == ("11477-7", "female")
    assert all(
        "a-secret" not in admin.get(url).text for url in ("/settings", "/api/settings", "/audit")
    )
    bare = lab.scan()
    bare.sign()
    assert DiagnosticReport(**admin.get(f"{bare.url}/report.fhir").json()).subject is None
    assert parse_message(
        admin.get(f"{bare.url}/report.hl7").text, VALIDATION_LEVEL.STRICT
    ).validate()
