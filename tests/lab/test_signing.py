"""A signed result is what its signer saw and meant, and stays with its patient."""

import csv
import re
import unicodedata
from datetime import date, timedelta

import pytest

from smearscope.scans.manifest import Order
from testkit.station import Slide, text_of
from tests.conftest import on_both_databases


def exported(lab):
    return list(csv.DictReader(lab.reviewer.get("/api/register.csv").text[1:].splitlines()))


@on_both_databases
def test_an_unfit_slide_stays_unfit_through_an_amendment(lab):
    slide = lab.scan()
    slide.sign(unfit=True, comment="Saliva")
    assert slide.amend(specimen={"family_name": "Corrected"})["standing"]["result"] == "inadequate"
    signature = slide.sign()["signatures"][-1]
    assert (signature["symbol"], signature["comment"]) == ("inadequate", "Saliva")
    slide.amend()
    signature = slide.sign(unfit=False)["signatures"][-1]
    assert (signature["symbol"], signature["comment"]) == ("negative", "")


def test_an_unfit_slide_needs_no_verdicts_and_keeps_what_a_person_confirmed(lab):
    plain, confirmed = lab.scan(accepted=152), lab.scan(accepted=152)
    confirmed.judge("accepted", 0)
    signed = [each.sign(unfit=True, comment="Deposit")["standing"] for each in (plain, confirmed)]
    found = [(each["result"], each["afb_count"]) for each in signed]
    assert found == [("inadequate", 0), ("AFB seen, not graded", 1)]


def test_a_result_other_than_the_one_seen_is_not_signed(lab, admin):
    slide = lab.scan(accepted=1)
    slide.judge("accepted", 0)
    seen = slide.look()["wording"]
    admin.put("/api/settings", json={"scale": "CDC"})
    assert "is now “Doubtful" in slide.sign(409, wording=seen)["detail"]


@pytest.mark.parametrize(
    ("scan", "grade", "figures"),
    [
        ({"accepted": 30, "area": 1.002}, "1+", (30, 300)),
        ({"accepted": 30, "outside": 1}, "scanty", (29, 300)),
        ({"accepted": 505, "fields": 50, "area": 1.012}, "3+", (505, 50)),
        ({"accepted": 505, "fields": 50, "outside": 9}, "2+", (496, 50)),
    ],
)
def test_every_form_of_a_result_gives_the_figures_of_its_grade(lab, scan, grade, figures):
    slide = lab.scan(**scan)
    slide.judge("accepted", 0)
    signed, (row,) = slide.sign(), exported(lab)
    pdf = text_of(lab.reviewer.get(f"{slide.url}/report.pdf"))
    hl7 = lab.reviewer.get(f"{slide.url}/report.hl7").text
    printed = (
        re.match(r"(\d+) AFB in (\d+) fields", signed["tally"]).groups(),
        re.search(r"AFB counted (\d+)\s+Standard fields read (\d+)", pdf).groups(),
        re.findall(r"\^L\|\|(\d+)\|", hl7)[:2],
        (row["graded_afb"], row["standard_fields"]),
    )
    assert {tuple(map(int, each)) for each in printed} == {figures}
    assert (signed["standing"]["result"], row["wording"]) == (grade, signed["wording"])
    assert ("9.6 per 100 fields" in pdf) == (grade == "scanty")


def test_a_negative_whose_images_are_gone_cannot_be_signed(lab):
    negative, positive = lab.scan(), lab.scan(accepted=300)
    for image in lab.data.glob("scans/*/fields/*"):
        image.write_bytes(b"")
    assert "missing or damaged" in negative.sign(409)["detail"]
    positive.judge("accepted", 0)
    assert positive.sign()["standing"]["result"] == "2+"
    assert "AFB 2+" in text_of(lab.reviewer.get(f"{positive.url}/report.pdf"))


@on_both_databases
def test_reading_again_forgets_no_bacillus_of_any_earlier_read(lab):
    def read_again(**scan):
        return lab.scan("A", order=Order(started_by="reviewer", continues=first.id), **scan)

    first = lab.scan("A", accepted=50, fields=50)
    first.send("PUT", "/details", specimen={"patient_id": "P7"})
    assert first.judge("rejected", 0)["fields_needed"] == 300
    cancelled, second = read_again(accepted=1, fields=9, status="cancelled"), read_again()
    assert "earlier read" in second.sign(409)["detail"]
    assert [row["result"] for row in lab.register(state="to review")] == ["AFB seen, not graded"]
    assert (first.look()["state"], second.look()["specimen"]["patient_id"]) == ("superseded", "P7")
    first.judge("rejected", *range(1, 50))
    assert second.look()["standing"]["result"] == "scanty"
    cancelled.look()
    cancelled.judge("accepted", 0)
    assert "changed by reviewer" in second.sign(409)["detail"]
    second.look()
    assert second.sign()["standing"]["result"] == "scanty"
    cancelled.send("PUT", "/objects/0", 409, verdict="rejected")


def test_details_that_are_not_given_stay_as_they_are(lab):
    lab.reviewer.post("/api/lots", json={"name": "L1"})
    slide = lab.scan()
    slide.send("PUT", "/details", specimen={"patient_id": "P1", "sex": "male", "facility": "X"})
    slide.send("PUT", "/details", lot="l1")
    seen = slide.send("PUT", "/details", specimen={"remarks": "Late", "sex": None, "facility": ""})
    given = {key: value for key, value in seen["specimen"].items() if value}
    assert (given, seen["lot"]) == ({"patient_id": "P1", "remarks": "Late"}, "L1")


@on_both_databases
def test_the_register_keeps_the_signed_patient_until_an_amendment_is_signed(lab):
    slide = lab.scan()
    slide.send("PUT", "/details", specimen={"patient_id": "FIRST"})
    slide.sign()
    slide.amend(specimen={"patient_id": "SECOND"})
    for patient in ("FIRST", "SECOND"):
        assert [row["patient_id"] for row in exported(lab)] == [patient]
        assert [len(lab.register(q=each)) for each in ("first", "second")].count(1) == 1
        assert lab.register(q=patient)[0]["specimen"]["patient_id"] == patient
        slide.sign(201 if patient == "FIRST" else 409)


def test_an_amendment_is_dropped_only_by_its_author_and_a_clash_names_who_changed_it(lab, admin):
    slide, other = lab.scan(), lab.person("reviewer", "other")
    slide.sign()
    stale = Slide(other, slide.id)
    slide.amend(specimen={"patient_id": "P1"})
    admin.get(f"{slide.url}/report.pdf")
    assert "changed by reviewer" in stale.sign(409)["detail"]
    drop = f"{slide.url}/amendment?version={slide.version}"
    assert [each.delete(drop).status_code for each in (other, admin)] == [403, 200]
    assert slide.look()["specimen"]["patient_id"] == ""


@pytest.mark.parametrize("name", ["রহমান", "ተስፋዬ", "கமல்", "ពិសិដ្ឋ", "{nb}"])
def test_the_report_prints_every_letter_of_a_name(lab, name):
    slide = lab.scan()
    slide.send("PUT", "/details", specimen={"family_name": name, "facility": "\u13a0"})
    slide.sign()
    text = text_of(lab.reviewer.get(f"{slide.url}/report.pdf"))
    assert set(name) <= set(unicodedata.normalize("NFC", text)) and "[U+13A0]" in text


def test_impossible_dates_are_refused_and_a_search_ignores_accents(lab):
    slide, tomorrow = lab.scan(), str(date.today() + timedelta(1))
    for dates in (
        {"birth_date": tomorrow},
        {"collected_on": tomorrow},
        {"birth_date": "2001-01-01", "collected_on": "2000-01-01"},
    ):
        assert "The date of" in slide.send("PUT", "/details", 422, specimen=dates)["detail"]
    slide.send("PUT", "/details", specimen={"family_name": "Müller", "given_name": "Đặng Søren"})
    assert [len(lab.register(q=each)) for each in ("Muller", "dang soren", "Miller")] == [1, 1, 0]
