"""Messages, as an independent parser and receiver see them."""

import json
import re
import shutil
import socket
import threading
from contextlib import contextmanager
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import time_machine
import truststore
from fhir.resources.R4B.diagnosticreport import DiagnosticReport
from hl7apy.consts import VALIDATION_LEVEL
from hl7apy.mllp import AbstractHandler, MLLPServer
from hl7apy.parser import parse_message

from smearscope.lab.archive import tables
from smearscope.lab.archive.store import open_archive
from smearscope.lab.messages.delivery import deliver
from smearscope.scans.manifest import Order
from testkit.station import Lab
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
    assert "no acknowledgement" in admin.get("/api/outbox").json()[0]["error"]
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


def patients(heard):
    return [re.search(r"PID\|1\|\|([^|]*)", each.to_er7())[1] for each in heard]


@on_both_databases
def test_a_result_sent_for_the_wrong_patient_or_for_a_control_is_retracted(lab, admin):
    admin.post("/api/lots", json={"name": "L1"})
    with receiver() as (port, heard):
        admin.put("/api/settings", json={"hl7_host": "127.0.0.1", "hl7_port": port})
        slide = lab.scan()
        slide.send("PUT", "/details", specimen={"patient_id": "never sent"})
        slide.sign()
        for change in ({"patient_id": "P1"}, {"family_name": "Same"}, {"patient_id": "P2"}):
            slide.amend(specimen=change)
            slide.sign()
            assert retry(lab, admin) == []
        admin.put("/api/settings", json={"hl7_host": ""})
        slide.amend(control="negative")
        slide.sign()
        admin.put("/api/settings", json={"hl7_host": "127.0.0.1", "hl7_port": port})
        assert retry(lab, admin) == []
    assert patients(heard) == ["P1", "P1", "P1", "P2", "P2"]
    assert [status for _, status in results(heard)] == ["C", "C", "W", "C", "W"]
    assert len({each.msh.msh_10.value for each in heard if each.validate()}) == 5


def test_a_refusal_is_shown_to_the_signer_and_never_holds_up_the_right_result(lab, admin):
    with receiver([("AE", None), ("AA", None), ("AR", None)]) as (port, heard):
        admin.put("/api/settings", json={"hl7_host": "127.0.0.1", "hl7_port": port})
        slide = signed(lab)
        retry(lab, admin)
        assert "was refused by the HL7 receiver" in lab.reviewer.get(f"/slides/{slide.id}").text
        assert "have not reached the laboratory system: 1" in lab.reviewer.get("/").text
        assert len(lab.register(undelivered=True)) == 1 and "Discard" in admin.get("/settings").text
        for patient in ("P2", "P3"):
            slide.amend(specimen={"patient_id": patient})
            slide.sign()
            left = retry(lab, admin)
    assert (patients(heard)[1:], left) == (["P2", "P2", "P3"], [(2, "abandoned")])
    (message,) = admin.get("/api/outbox").json()
    admin.put(f"/api/outbox/{message['id']}", json={"send": False}).raise_for_status()
    assert lab.register(undelivered=True) == []


def test_only_the_live_archive_sends_and_never_what_it_may_have_sent_before(
    lab, admin, command, tmp_path
):
    with receiver() as (port, heard):
        admin.put("/api/settings", json={"hl7_host": "127.0.0.1", "hl7_port": port})
        slide = signed(lab)
        command("backup", tmp_path / "backup", "--data", lab.data)
        shutil.copytree(lab.data, tmp_path / "copied")
        amend(slide)
        assert retry(lab, admin) == []
        command("restore", tmp_path / "backup", "--data", tmp_path / "restored")
        for name in ("restored", "copied"):
            with open_archive(tmp_path / name) as archive:
                copy = Lab(archive, "another")
                its_admin = copy.person("administrator", "its administrator")
                copy.scan("new").sign()
                retry(copy, its_admin)
                assert len(heard) == 2 and "is a copy" in copy.reviewer.get("/").text
        with open_archive(tmp_path / "copied") as archive:
            its_admin = (copy := Lab(archive, "a third")).person("administrator", "a fourth")
            its_admin.post("/api/archive/make-live").raise_for_status()
            assert retry(copy, its_admin) == [(1, "unconfirmed")] * 2
            newest = its_admin.get("/api/outbox").json()[-1]
            its_admin.put(f"/api/outbox/{newest['id']}", json={"send": True})
            assert retry(copy, its_admin) == [(1, "unconfirmed")]
    assert [status for _, status in results(heard)] == ["F", "C", "F"]
    assert "is a backup" in command("results", "--data", tmp_path / "backup")[1]


def test_a_moved_folder_goes_on_sending_even_with_the_clock_set_back(tmp_path):
    (tmp_path / "before").mkdir()
    with receiver() as (port, heard):
        with open_archive(tmp_path / "before") as archive:
            admin = (lab := Lab(archive)).person("administrator")
            admin.put("/api/settings", json={"hl7_host": "127.0.0.1", "hl7_port": port})
            signed(lab)
        with (
            time_machine.travel(datetime(2020, 1, 1, tzinfo=UTC)),
            open_archive((tmp_path / "before").rename(tmp_path / "after")) as archive,
        ):
            deliver(archive, "hl7")
    assert len(heard) == 1


def test_a_doubtful_result_is_sent_as_indeterminate_in_valid_messages(lab, admin):
    admin.put("/api/settings", json={"scale": "CDC", "name": "National Reference Laboratory"})
    slide = lab.scan(accepted=1)
    slide.send("PUT", "/details", specimen={"patient_id": "P1"})
    slide.judge("accepted", 0)
    slide.sign()
    message = parse_message(
        text := admin.get(f"{slide.url}/report.hl7").text, VALIDATION_LEVEL.STRICT
    )
    segments = {line[:3]: line.split("|") for line in reversed(text.split("\r"))}
    assert message.validate() and segments["OBR"][7] and segments["OBX"][8] == "IND"
    assert "National Reference Laboratory" in text
    observation, _, patient = DiagnosticReport(
        **admin.get(f"{slide.url}/report.fhir").json()
    ).contained
    assert observation.interpretation[0].coding[0].code == "IND"
    assert observation.valueCodeableConcept.coding[0].code == "CDC doubtful"
    assert patient.identifier[0].system.startswith("urn:uuid:")


def test_settings_change_only_as_they_are_told_and_explain_themselves(lab, admin):
    def put(**settings):
        return admin.put("/api/settings", json=settings)

    def has_token():
        return 'placeholder="Unchanged"' in admin.get("/settings").text

    put(fhir_url="https://lis.example/r3", fhir_token="secret", hl7_host="lis.example")
    assert put(fhir_url="https://lis.example/r4").is_success and has_token()
    assert "Type the token again" in put(fhir_url="https://other.example").text and has_token()
    assert put(fhir_url=None, remove_fhir_token=True).is_success and not has_token()
    for host in ("lis example", "lis.example:2575", "http://lis"):
        assert (reply := put(hl7_host=host)).status_code == 422 and "[" not in reply.text
    assert put(name="\u095b" * 80).status_code == 422  # which is twice as long once normalised
    assert admin.get("/api/settings").json()["hl7_host"] == "lis.example"


def test_a_name_that_an_older_release_stored_too_long_stops_nothing(lab, admin):
    with lab.archive.transaction(writing=True) as db:
        db.execute(tables.settings.insert().values(name="laboratory", value={"name": "x" * 160}))
    assert lab.scan().sign()["signatures"][0]["laboratory"] == "x" * 160
    assert admin.get("/settings").is_success


def test_a_fhir_server_is_trusted_by_the_systems_own_certificates(lab, admin, monkeypatch):
    used = []
    monkeypatch.setattr(httpx, "put", lambda *_, **o: used.append(o) or httpx.Response(200))
    admin.put("/api/settings", json={"fhir_url": "https://127.0.0.1/r4"})
    signed(lab)
    deliver(lab.archive, "fhir")
    assert isinstance(used[0].get("verify"), truststore.SSLContext)
