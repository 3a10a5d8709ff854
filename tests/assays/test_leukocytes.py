import numpy as np
import pytest
from fhir.resources.R4B.diagnosticreport import DiagnosticReport
from scipy.spatial.distance import cdist

from smearscope.analysis.images import encode
from smearscope.lab.atlas.search import vote
from smearscope.simulators.blood import practice_cells
from testkit.cells import blood_scan
from testkit.rigs import SMALL
from testkit.station import Slide
from tests.conftest import on_both_databases


@pytest.mark.parametrize("oiled", [False, True])
def test_each_leukocyte_is_counted_once_and_named(tmp_path, oiled):
    manifest, bench = blood_scan(tmp_path, oiled=oiled, leukocytes_per_mm2=100)
    cells = [each for each in manifest.findings.objects if each.state != "rejected"]
    truth = bench.slide.leukocytes_in(SMALL["slide"]["search_area_um"])
    seen_um = np.array([(each.x_um, each.y_um) for each in cells]) + bench.lenses[-1].offset_um[:2]
    apart_um = cdist(seen_um, [each[:2] for each in truth])
    assert manifest.status == "complete" and len(set(apart_um.argmin(axis=1))) == len(cells) >= 20
    assert apart_um.min(axis=1).max() < 12
    assert (
        np.mean(
            [
                each.kind == truth[n][2]
                for each, n in zip(cells, apart_um.argmin(axis=1), strict=True)
            ]
        )
        > 0.8
    )
    if not oiled:
        assert np.median([np.hypot(each.x_px - 320, each.y_px - 224) * 0.186 for each in cells]) < 6


def test_lymphgate_passes_only_small_round_cells_and_too_few_are_inadequate(tmp_path):
    manifest, _ = blood_scan(tmp_path, gate="lymphgate", leukocytes_per_mm2=2)
    passed = [each.kind for each in manifest.findings.objects if each.state != "rejected"]
    assert 0 < len(passed) < len(manifest.findings.objects) and "monocyte" not in passed
    assert (manifest.status, manifest.findings.headline) == ("inadequate", None)


def test_a_differential_is_corrected_signed_and_sent(lab):
    manifest, _ = blood_scan(lab.data, cells=10)
    lab.file_new_scans()
    scan = Slide(lab.reviewer, manifest.scan_id)
    assert (
        "Give it a class"
        in scan.send("PUT", "/objects/0", 422, verdict="accepted", label="cat")["detail"]
    )
    for number in range(len(manifest.findings.objects)):
        label = {0: "erythroblast", 1: "monocyte"}.get(number, "neutrophil")
        scan.send(
            "PUT",
            f"/objects/{number}",
            verdict="accepted" if number < 10 else "rejected",
            label=label if number < 10 else None,
        )
    assert scan.judge("rejected", 2, 3)["result"] == "inadequate"
    assert "%" not in scan.look()["tally"]
    scan.send("PUT", "/objects/2", verdict="accepted", label="neutrophil")
    assert scan.sign()["tally"] == "neutrophil 88%, monocyte 12%; also 1 erythroblast"
    assert "|MONOCYTE^Monocyte^L||12.5|%|" in lab.reviewer.get(f"{scan.url}/report.hl7").text
    report = DiagnosticReport(**lab.reviewer.get(f"{scan.url}/report.fhir").json())
    assert report.contained[0].interpretation is None and report.category[0].coding[0].code == "HM"
    assert "Differential of 8" in lab.reviewer.get("/register").text
    assert "neutrophil 88%" in lab.reviewer.get("/api/register.csv").text

    def add(number, label, **more):
        return lab.reviewer.post(f"{scan.url}/objects/{number}/atlas", json={"label": label} | more)

    def atlas():
        return sorted(each["label"] for each in lab.reviewer.get("/api/atlas").json())

    assert [add(1, "monocite").status_code, add(3, "monocyte").status_code] == [422, 409]
    add(1, "Monocyte"), add(2, "neutrophil"), add(4, "hairy cell", new_class=True)
    assert atlas() == ["hairy cell", "monocyte", "neutrophil"]
    scan.amend()
    scan.send("PUT", "/objects/1", verdict="accepted", label="lymphocyte")
    scan.send("PUT", "/objects/4", verdict="accepted")
    scan.judge("rejected", 2)
    assert atlas() == ["hairy cell"]


def test_one_near_match_outvotes_several_far_ones():
    matches = [{"label": "near", "distance": 0.1}, *[{"label": "far", "distance": 0.9}] * 7]
    assert vote(matches, "label") == "near"


@on_both_databases
def test_only_approved_cells_of_other_cases_are_found(lab, cli, tmp_path):
    cells = [each for each in practice_cells(40, 9) if each.name in ("neutrophil", "lymphocyte")][
        :13
    ]
    for number, cell in enumerate(cells[1:]):
        (folder := tmp_path / "ours" / cell.name / f"P{number % 2}").mkdir(
            parents=True, exist_ok=True
        )
        (folder / f"{number}.png").write_bytes(encode(cell.pixels, ".png"))
    (tmp_path / "cases.csv").write_text("Case;Diagnosis;Case data\np0;CLL/SLL;CD5+\nP1;benign;\n")
    propose = "cells", "propose", "ours", "--cases", "cases.csv", "--data", lab.data
    assert "12 cells await" in cli(*propose).stdout

    def like(cell, **query):
        return lab.reviewer.post(
            "/api/atlas/search", params=query, content=encode(cell.pixels, ".png")
        ).json()

    assert like(cells[0])["matches"] == []
    ids = [each["id"] for each in lab.reviewer.get("/api/atlas?state=proposed").json()]
    assert lab.reviewer.get("/atlas").text.count("/picture") == 12
    assert lab.reviewer.put("/api/atlas", json={"ids": ids, "approved": True}).is_success
    for by in ("embedding", "pathminer"):
        assert len((found := like(cells[0], by=by))["matches"]) == 8
        assert found["matches"][0]["label"] == cells[0].name
    assert {each["case_data"] for each in like(cells[0], case="p1")["matches"]} == {"CD5+"}
    assert {each["case_name"] for each in like(cells[1])["matches"]} == {"P1"}
    assert lab.reviewer.put("/api/atlas", json={"ids": ids[1:10], "approved": False}).is_success
    assert {each["id"] for each in like(cells[0])["matches"]} == {ids[0], *ids[10:]}
    assert "not a JPEG" in lab.reviewer.post("/api/atlas/search", content=b"no").text

    cli("cells", "export", "out", "--by", "diagnosis", "--data", lab.data)
    assert {file.parts[-3] for file in tmp_path.glob("out/*/*/*.png")} == {"CLL-SLL", "benign"}


def test_a_doubtful_bacillus_is_compared_with_other_patients_signed_ones(lab):
    scans = [lab.scan(name, accepted=3, doubtful=2) for name in "ABC"]
    for scan, patient in zip(scans, ("P1", "P1", "P2"), strict=True):
        scan.send("PUT", "/details", specimen={"patient_id": patient})
    scans[0].judge("accepted", 0)
    scans[0].judge("rejected", 3, 4)
    scans[0].sign()
    same, other = (lab.reviewer.get(f"{scan.url}/objects/1/similar").json() for scan in scans[1:])
    assert (
        same["matches"] == []
        and other["likeliest"] == "not a bacillus"
        and len(other["matches"]) == 3
    )
