import io
import shutil
from datetime import date, timedelta

import pytest
import time_machine
import zxingcpp
from pypdf import PdfReader

from smearscope.errors import InputError
from smearscope.lab.archive.store import open_archive
from smearscope.lab.backup import backups
from smearscope.lab.session import command_line_session
from smearscope.lab.specimens import listing, worklists
from testkit.station import Lab, Slide, text_of
from tests.conftest import on_both_databases

AMINA = {"patient_id": "P-1", "family_name": "Okello", "given_name": "Amina", "sex": "female"}


class Specimen:
    def __init__(self, lab, number="", **details):
        body = {"number": number, "specimen": AMINA | details}
        self.client, made = lab.reviewer, lab.reviewer.post("/api/specimens", json=body)
        self.id, self.number = made.raise_for_status().json()["specimen_id"], made.json()["number"]
        self.url = f"/api/specimens/{self.id}"

    def look(self):
        return self.client.get(self.url).json()

    def change(self, **body):
        return self.client.put(self.url, json={"version": self.look()["version"]} | body)

    def read(self, grade, afb_count=None):
        body = {
            "version": self.look()["version"],
            "reading": {"grade": grade, "afb_count": afb_count},
        }
        reply = self.client.post(f"{self.url}/readings", json=body).raise_for_status()
        return Slide(self.client, reply.json()["scan_id"])


@on_both_databases
def test_a_specimen_from_registration_to_culture(lab):
    specimen = Specimen(lab, purpose="follow-up", follow_up_month=2)
    assert (specimen.number, Specimen(lab).number[5:]) == (f"{date.today().year}-0001", "0002")
    for size in ("cup", "slide"):
        labels = lab.reviewer.get(
            "/api/specimens/labels.pdf", params={"id": specimen.id, "size": size}
        )
        (barcode,) = PdfReader(io.BytesIO(labels.content)).pages[0].images
        assert zxingcpp.read_barcode(barcode.image).text == specimen.number
        assert ("Okello" in text_of(labels)) == (size == "cup")
    slide = lab.scan(specimen.number)
    specimen.change(specimen={"patient_id": "P-7"}).raise_for_status()
    slide.sign(409)  # its signer has not seen the new patient
    assert slide.look()["specimen"]["follow_up_month"] == 2
    assert slide.sign()["signatures"][0]["specimen"]["patient_id"] == "P-7"
    assert specimen.change(specimen={"patient_id": "P-8"}).status_code == 409
    assert specimen.change(rejection="Leaked").status_code == 409
    specimen.change(xpert="MTB detected, trace", culture="MTB isolated").raise_for_status()
    assert len(slide.look()["signatures"]) == 1
    history = lab.reviewer.get("/patient?id=p-7").text
    assert "No AFB seen" in history and "MTB isolated" in history
    period = {"since": date.today(), "until": date.today()}
    figures = lab.reviewer.get("/api/validation.json", params=period).json()
    assert [figures["signed"][each]["false_negatives"] for each in ("xpert", "culture")] == [1, 1]


def test_a_reading_by_eye_is_signed_amended_and_never_hidden_by_a_negative(lab):
    specimen = Specimen(lab)
    by_eye = specimen.read("scanty", 4)
    assert by_eye.sign()["wording"] == "Scanty: 4 AFB in 100 fields (WHO/IUATLD)"
    assert "Read by eye, by Reviewer" in text_of(lab.reviewer.get(f"{by_eye.url}/report.pdf"))
    assert "WHO/IUATLD scanty" in lab.reviewer.get(f"{by_eye.url}/report.hl7").text
    lab.scan(specimen.number).sign()
    assert specimen.look()["in_force"]["result"] == "scanty"
    by_eye.amend(reading={"grade": "2+"})
    assert specimen.look()["in_force"]["result"] == "scanty"
    assert by_eye.sign(unfit=True, comment="Faded")["wording"] == "AFB seen, not graded"
    by_eye.amend(specimen={"patient_id": "P-2"})
    assert by_eye.sign(unfit=False)["specimen_id"] != specimen.id  # the other is signed for P-1
    assert specimen.look()["in_force"]["result"] == "negative"
    (theirs,) = lab.reviewer.get("/api/specimens?patient_id=P-2").json()
    assert theirs["in_force"]["wording"] == "AFB 2+ (WHO/IUATLD)"


def test_a_number_that_is_used_again_takes_no_earlier_patient(lab):
    finished, _ = Specimen(lab, "1"), Specimen(lab, "2")
    assert (
        lab.reviewer.post("/api/specimens", json={"number": "1", "specimen": AMINA}).status_code
        == 409
    )
    lab.scan("1", fields=5).sign()  # inadequate, so a new smear is expected
    assert lab.scan("1").sign()["specimen_id"] == finished.id
    assert not lab.scan("1").look()["specimen"]["patient_id"]
    with time_machine.travel(timedelta(15)):
        assert not lab.scan("2").look()["specimen"]["patient_id"]


def test_a_slide_under_the_wrong_specimen_leaves_that_patient_alone(lab):
    wrong, right = Specimen(lab), Specimen(lab, patient_id="P-2")
    slide = lab.scan(wrong.number)
    assert (
        "Change specimen"
        in slide.send("PUT", "/details", 409, specimen={"patient_id": "P-2"})["detail"]
    )
    assert slide.send("PUT", "/specimen", number=right.number)["specimen"]["patient_id"] == "P-2"
    assert (wrong.look()["slides"], wrong.look()["specimen"]["patient_id"]) == ([], "P-1")


def test_a_specimen_is_hidden_from_the_person_who_is_to_recheck_it(lab):
    specimen, second = Specimen(lab), lab.person("technician")
    specimen.read("3+").sign()
    days = dict.fromkeys(("since", "until"), str(date.today()))
    lab.reviewer.post("/api/rechecks", json={"controller": "technician", "count": 1} | days)
    assert second.get(specimen.url).status_code == 403
    assert second.get("/api/specimens?patient_id=P-1").json() == []
    assert second.get("/api/validation.json", params=days).json() == {}


def test_a_restore_merges_specimens_and_keeps_later_work(lab, tmp_path):
    first, second = Specimen(lab), Specimen(lab, patient_id="P-2")
    backups.back_up(lab.data, tmp_path / "backup", print)
    backups.restore(tmp_path / "backup", other := tmp_path / "other", False, print)
    first.change(culture="no growth", specimen={"patient_id": "P-3"})
    first.read("1+").sign()
    second.change(xpert="invalid")
    Specimen(lab, patient_id="P-4")
    shutil.copytree(lab.data / "scans", other / "scans", dirs_exist_ok=True)
    with open_archive(other) as archive:
        (there := Lab(archive, "another")).file_new_scans()
        second.client = there.reviewer
        second.change(culture="NTM", specimen={"patient_id": "P-5"})
    backups.back_up(lab.data, tmp_path / "backup", print)
    assert backups.restore(tmp_path / "backup", other, False, print).problems == []
    with open_archive(other) as archive, command_line_session(archive).transaction() as tx:
        found = listing.search(tx, listing.Search())
        waiting = listing.search(tx, listing.Search(awaiting=True))
    assert [(e.specimen.patient_id, e.state, e.xpert, e.culture) for e in found] == [
        ("P-4", "registered", None, None),
        ("P-5", "registered", "invalid", "NTM"),
        ("P-3", "signed", None, "no growth"),
    ]
    assert waiting == found[:2]


def test_a_worklists_patients_are_registered_once(lab, tmp_path):
    def upload(text):
        (file := tmp_path / "list.csv").write_text(text, "utf-8")
        with command_line_session(lab.archive).transaction(writing=True) as tx:
            worklists.register_all(tx, worklists.read_specimens(file, "afb", notes.append))

    notes, header = [], "Slide ID;Patient ID;Surname;Sex;DOB;Ward\n"
    for _ in range(2):
        upload(f"{header}A1;007;Müller;F;01/02/1990;3\nA2;8;Ng;m;25/12/1980;\nA3;;;;;\n")
    assert "not stored: ward" in notes[0] and len(lab.reviewer.get("/api/specimens").json()) == 2
    details = lab.scan("a1").look()["specimen"]
    assert [details[key] for key in ("patient_id", "sex", "birth_date")] == [
        "007",
        "female",
        "1990-02-01",
    ]
    for row, cause in {
        "A2;9;Other;;;": "for another patient",
        "A4;9;X;;01/02/1990;": "could be read in two ways",
        "A4;1.23E+11;X;;;": "has turned the patient_id",
        "A4;9;X;w;;": "sex = 'w'",
    }.items():
        with pytest.raises(InputError, match=cause):
            upload(f"{header}{row}\n")
