from datetime import UTC, date, datetime, timedelta

import pytest
import time_machine

from smearscope.lab.quality.agreement import compare, error_class
from smearscope.scans.manifest import Order
from smearscope.scope.daemon.messages import Status
from testkit.rigs import SMALL, AutomaticOperator, read, simulated
from testkit.station import Slide
from tests.conftest import on_both_databases


@pytest.mark.parametrize(
    ("first", "reference", "error"),
    [
        *[("1+", "negative", "HFP"), ("negative", "3+", "HFN"), ("scanty", "negative", "LFP")],
        *[("negative", "scanty", "LFN"), ("scanty", "2+", "QE"), ("3+", "1+", "QE")],
        *[("scanty", "1+", None), ("negative", "negative", None)],
    ],
)
def test_error_classes(first, reference, error):
    assert error_class(first, reference) == error


def test_sensitivity_has_an_exact_interval():
    found = compare({("2+", "2+"): 9, ("negative", "1+"): 1}).sensitivity
    assert (found.hits, found.total) == (9, 10)
    assert found.interval_95 == pytest.approx((0.555, 0.997), abs=0.001)


@on_both_databases
def test_a_failed_control_holds_its_lot_until_it_is_released(lab):
    api, technician = lab.reviewer, lab.person("technician")
    api.post("/api/lots", json={"name": "L/1"}).raise_for_status()
    early, waiting, spoilt = lab.scan("A"), lab.scan("B"), lab.scan("C")
    early.sign()
    control = lab.scan("PC", order=Order(started_by="t", control="positive"))
    api.post("/api/lots", json={"name": "L2"})
    lab.scan("D").sign()
    assert "L/1 failed" in waiting.sign(409)["detail"]
    assert api.get(f"{early.url}/report.fhir").status_code == 409
    assert [row["held"] for row in api.get("/api/slides").json()] == [False] * 2 + [True] * 3
    control.send("PUT", "/details", 409, control=None)
    Slide(technician, waiting.id).send("PUT", "/details", 403, lot="L2")
    assert spoilt.sign(unfit=True, comment="Stain")["standing"]["result"] == "inadequate"
    assert "Release…" in api.get("/quality").text
    api.post("/api/lots/release", json={"name": "L/1", "reason": "Old control"}).raise_for_status()
    control.sign()
    waiting.sign()
    assert [lot["state"] for lot in api.get("/api/lots").json()] == ["untested", "released"]
    week = api.get("/api/quality?weeks=1").json()["weeks"][0]
    assert [week[key] for key in ("scanned", "signed", "positive", "inadequate")] == [4, 4, 0, 1]


@on_both_databases
def test_a_recheck_is_blind_and_a_third_reader_settles_it(lab):
    api, second, third = lab.reviewer, lab.person("administrator"), lab.person("reviewer", "third")
    slides = [lab.scan(name, accepted=1) for name in "AB"]
    for slide, verdict in zip(slides, ("accepted", "rejected"), strict=True):
        slide.judge(verdict, 0)
        slide.sign()
    draw = {"count": 5, "since": "2020-01-01", "until": str(date.today())}
    assert api.post("/api/rechecks", json=draw | {"controller": "reviewer"}).status_code == 409
    assert api.post("/api/rechecks", json=draw | {"controller": "administrator"}).json() == {
        "drawn": 2
    }
    for path in ("", "/objects", "/objects/0/crop", "/report.pdf", "/history", "/fields/1"):
        assert second.get(slides[0].url + path).status_code == 403
    for url in ("/api/slides", "/api/register.csv", "/api/audit", "/api/rechecks"):
        assert "scanty" not in second.get(url).text

    def read(person, slide, grade):
        return person.put(f"/api/rechecks/{slide.id}", json={"grade": grade}).status_code

    assert [read(third, slides[0], "1+"), read(second, slides[0], "1+")] == [403, 204]
    assert [read(second, slides[0], "2+"), read(second, slides[1], "2+")] == [409, 204]
    assert api.get("/api/quality").json()["signed_against_recheck"]["errors"]["HFN"] == 0
    assert ["Your reading" in each.get("/quality").text for each in (api, third)] == [False, True]
    assert [read(person, slides[1], "scanty") for person in (api, second, third)] == [403, 403, 204]
    figures = second.get("/api/quality").json()
    found = {
        name: [k for k, n in each["errors"].items() if n]
        for name, each in list(figures.items())[1:]
    }
    assert list(found.values()) == [["LFP"], ["LFN"], []]
    assert "LFN 1" in second.get("/quality").text
    for page in ("/quality", f"/slides/{slides[1].id}"):
        assert "false negative" in api.get(page).text.lower()
    slides[1].amend()
    slides[1].judge("accepted", 0)
    assert slides[1].sign()["recheck_grade"] is None


def test_the_scan_page_hides_what_is_to_be_rechecked_and_a_recheck_can_be_passed_on(lab, admin):
    first, second = lab.person("technician", "first"), lab.person("technician", "second")
    slide = lab.scan("A", accepted=300)
    slide.judge("accepted", 0)
    slide.sign()
    line = {"slide_id": "A", "scan_id": slide.id, "status": "complete", "grade": "2+"}
    lab.station.link.status = Status(slide_id="A", result=line, slides=[line], note="300 AFB")
    lab.station.link.store_picture("frame", b"bacilli")
    draw = {"count": 1, "since": "2020-01-01", "until": str(date.today()), "controller": "first"}
    lab.reviewer.post("/api/rechecks", json=draw).raise_for_status()

    def sees(person):
        scene, frame = (person.get(f"/api/microscope{each}") for each in ("", "/frame.jpg"))
        return {"2+" in scene.text, "300 AFB" in scene.text, frame.is_success}

    assert (sees(first), sees(second)) == ({False}, {True})
    disabled = {"name": "first", "full_name": "First", "role": "technician", "active": False}
    admin.put("/api/users", json=disabled).raise_for_status()
    for name, status in (("reviewer", 409), ("second", 200)):
        change = {"controller": "first", "to": name}
        assert lab.reviewer.post("/api/rechecks/reassign", json=change).status_code == status
    assert sees(second) == {False}
    assert second.put(f"/api/rechecks/{slide.id}", json={"grade": "2+"}).is_success


def test_no_spelling_and_no_clock_escapes_a_hold(lab):
    started_at = datetime.now(UTC)
    lab.reviewer.post("/api/lots", json={"name": "L-1"})
    lab.scan("PC", order=Order(started_by="t", control="positive"))
    for name in ("L-1", "l-1", "L\u2013\u200b1"):
        lab.reviewer.post("/api/lots", json={"name": name}).raise_for_status()
        for when in (started_at, started_at - timedelta(400)):
            assert "held" in lab.scan(started_at=when).sign(409)["detail"]
    with time_machine.travel(started_at - timedelta(minutes=30)):
        lab.reviewer.post("/api/lots", json={"name": "L-2"})
    assert [lot["name"] for lot in lab.reviewer.get("/api/lots").json()] == ["L-2", "L-1"]


def test_a_scan_belongs_to_the_lot_that_was_in_use_when_it_started(lab):
    def open_another(step, done):
        if (step, done) == ("Finding focus", 0):
            lab.reviewer.post("/api/lots", json={"name": "new"})

    lab.reviewer.post("/api/lots", json={"name": "old"})
    with simulated(SMALL) as (microscope, _):
        read(microscope, lab.data, AutomaticOperator(open_another), fields=1)
    lab.file_new_scans()
    assert [row["lot"] for row in lab.register()] == ["old"]


def test_marking_a_slide_as_a_control_by_mistake_can_be_undone(lab):
    lab.reviewer.post("/api/lots", json={"name": "L1"})
    other, technician = lab.scan("other"), lab.person("technician")
    for specimen, holds_at_once in (({"patient_id": "P1"}, False), ({}, True)):
        slide = Slide(technician, lab.scan().id)
        slide.send("PUT", "/details", specimen=specimen, control="positive")
        assert other.look()["held"] == holds_at_once
        slide.send("PUT", "/details", control=None)
        assert not other.look()["held"]
    ordered = lab.scan(order=Order(started_by="t", control="positive"))
    Slide(technician, ordered.id).send("PUT", "/details", 403, control=None, reason="A slip")
    ordered.send("PUT", "/details", control=None, reason="A slip")
    assert not other.look()["held"]
