import io
from datetime import UTC, datetime, timedelta

import time_machine
from openpyxl import load_workbook
from pypdf import PdfReader

from tests.conftest import on_both_databases
from tests.lab.test_specimens import Specimen


@on_both_databases
def test_a_quarter_counts_each_patient_once_for_each_purpose(lab):
    with time_machine.travel(datetime(2025, 3, 30, 9, tzinfo=UTC), tick=False) as clock:
        diagnosis = {"purpose": "diagnosis", "birth_date": "2010-06-01"}  # who is still 14
        first, second = Specimen(lab, **diagnosis), Specimen(lab, **diagnosis)
        later = Specimen(lab, follow_up_month=2, age_years=15)
        Specimen(lab, patient_id="P-2", purpose="diagnosis", sex="male", age_years=0).read(
            "negative"
        ).sign()
        Specimen(lab, patient_id="P-3").change(rejection="Leaked")
        Specimen(lab, patient_id="P-4").read("3+")  # which is never signed
        lab.scan(Specimen(lab, patient_id="P-5").number).sign()  # which is simulated
        first.read("negative").sign()
        clock.shift(timedelta(hours=30))
        second.read("scanty", 2).sign()
        later.read("negative").sign()
        clock.shift(timedelta(2))
        Specimen(lab, patient_id="P-6", purpose="diagnosis").read("3+").sign()
    reply = lab.reviewer.get("/api/quarterly.xlsx?year=2025&quarter=1")
    rows = [
        tuple(c for c in row if c is not None)
        for row in load_workbook(io.BytesIO(reply.content)).active.values
    ]
    for wanted in (
        ("Diagnosis", 2, 1, 50),
        ("Follow-up", 1, 0, 0),
        ("0-4", 0, 0, 1, 0, 0, 0),
        ("5-14", 1, 1, 0, 0, 0, 0),
        ("15-24", 1, 0, 0, 0, 0, 0),
        ("2025-03", 3, 1, 33.3),
        ("Median, hours", 15),
        ("Signed within 24 hours, %", 50),
        ("Specimens received", 6),
        ("Specimens rejected", 1),
        ("Readings by eye", 5),
        ("Specimens that still have no signed result: 1.",),
        ("Simulated specimens are left out. There are 1.",),
    ):
        assert wanted in rows
    pdf = lab.reviewer.get("/api/quarterly.pdf?year=2025&quarter=2").content
    assert "Diagnosis 1 1 100.0" in PdfReader(io.BytesIO(pdf)).pages[0].extract_text()
    assert "2025-03: 33%" in lab.reviewer.get("/quarterly?year=2025&quarter=2").text
