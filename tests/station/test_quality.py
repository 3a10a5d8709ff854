from datetime import date

import pytest

from smearscope.analysis.agreement import compare, error_class
from smearscope.scope.storage.manifest import Order
from tests.conftest import on_both_databases
from tests.station.conftest import Slide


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
    assert api.get("/api/quality").json()["signed_against_recheck"]["errors"]["HFN"] == 1
    assert [read(person, slides[1], "scanty") for person in (api, second, third)] == [403, 403, 204]
    figures = second.get("/api/quality").json()
    found = {
        name: [k for k, n in each["errors"].items() if n]
        for name, each in list(figures.items())[1:]
    }
    assert list(found.values()) == [["LFP"], ["LFN"], []]
    assert "LFN 1" in second.get("/quality").text
