"""A blast must reach a reviewer, and then the clinician, whatever else happens to its slide."""

import shutil
import uuid

import numpy as np
import pytest
from fhir.resources.R4B.diagnosticreport import DiagnosticReport

from smearscope.analysis.cells.classifier import (
    UNCLASSIFIED,
    CellModel,
    classify,
    shipped_classifier,
)
from smearscope.analysis.cells.kinds import BLASTS, KINDS, NORMAL
from smearscope.analysis.cells.retrained import ADOPTED_FILE, classifier_in_use
from smearscope.analysis.cells.segmentation import cells_in
from smearscope.analysis.images import find_images
from smearscope.analysis.training.cells.retraining import retrain
from smearscope.lab.cell_model.adoption import write_adopted_file
from testkit.cells import blood_scan
from testkit.station import Slide, text_of


@pytest.mark.parametrize(
    ("probabilities", "label"),
    [
        ((0.3, 0.25, 0.45), "blast"),
        ((0.1, 0.5, 0.4), "promyelocyte"),
        ((0.15, 0.1, 0.75), UNCLASSIFIED),
        ((0.02, 0.01, 0.97), "monocyte"),
    ],
)
def test_a_cell_that_may_be_a_blast_gets_no_normal_name(probabilities, label):
    model = CellModel(
        method="network",
        classes=(*BLASTS, "monocyte"),
        of_cases=False,
        weights=np.eye(3),
        biases=np.zeros(3),
    )
    assert classify(model, np.log([probabilities])).label == label


def test_another_laboratorys_blasts_are_found_even_after_retraining_without_any(real_data):
    files = find_images(real_data / "blood-cells-munich" / "blast")[::6]
    rows = np.array([shipped_classifier().features(*cells_in(f, False, None)) for f in files])
    said = np.array([classify(shipped_classifier().model, row[None]).label for row in rows])
    assert set(shipped_classifier().model.classes) == set(KINDS)
    assert np.isin(said, BLASTS).mean() >= 0.5 and np.isin(said, NORMAL).mean() <= 0.2
    misled = retrain(rows, ["monocyte"] * len(rows)).model()
    found = rows[np.isin(said, BLASTS)]
    assert not {classify(misled, row[None]).label for row in found} & set(NORMAL)


def test_blasts_must_be_judged_and_are_flagged_even_on_an_inadequate_slide(lab):
    # No blast is small enough for this gate.
    manifest, _ = blood_scan(
        lab.data, 10, True, "lymphgate", blast_share=0.5, leukocytes_per_mm2=500
    )
    lab.file_new_scans()
    scan = Slide(lab.reviewer, manifest.scan_id)
    cells = dict(enumerate(manifest.findings.objects))
    blasts = [number for number, each in cells.items() if each.kind in BLASTS]
    assert len(blasts) >= 3 and {cells[number].state for number in blasts} == {"doubtful"}
    assert "suspects blasts" in manifest.findings.advice[0]
    assert scan.look()["wording"].startswith("Blasts suspected. Differential of")
    assert "every suspect" in scan.sign(409)["detail"]

    others = [number for number in cells if number not in blasts[:2]]
    assert scan.judge("rejected", *others)["result"] == "inadequate"
    assert "2 to go" in scan.sign(409)["detail"]
    scan.judge("accepted", *blasts[:2])
    assert scan.sign()["wording"] == "Blasts seen. Inadequate; repeat the smear"
    assert "repeat the smear^L|||A|" in lab.reviewer.get(f"{scan.url}/report.hl7").text

    scan.amend()
    for number, label in zip(others, ["smudge", *["lymphocyte"] * 8], strict=False):
        scan.send("PUT", f"/objects/{number}", verdict="accepted", label=label)
    for number in others[9:]:
        scan.judge("rejected", number)
    signed = scan.sign()
    total = sum(signed["standing"]["cells"].values())
    assert signed["standing"]["other_cells"] == {"smudge": 1}
    assert f"Blasts seen. Differential of {total}" in text_of(
        lab.reviewer.get(f"{scan.url}/report.pdf")
    )
    hl7 = lab.reviewer.get(f"{scan.url}/report.hl7").text
    assert f"|BLAST^Blast^L||{round(200 / total, 1)}|%||A|" in hl7
    result = DiagnosticReport(**lab.reviewer.get(f"{scan.url}/report.fhir").json()).contained[0]
    assert result.interpretation[0].coding[0].code == "A"
    assert [each.code.text for each in result.component if each.interpretation] == ["Blast"]

    scan.amend()
    for number in blasts[:2]:
        scan.send("PUT", f"/objects/{number}", verdict="accepted", label="monocyte")
    signed = scan.sign()
    assert (signed["wording"][:12], signed["interpretation"]) == ("Differential", None)


def test_signed_corrections_retrain_the_model_once_an_administrator_adopts_them(lab, admin):
    assert "of 3 patients" in lab.reviewer.post("/api/cell-model").json()["detail"]
    manifest, _ = blood_scan(lab.data.parent, 10, True, leukocytes_per_mm2=1000)
    for patient in ("P1", "P2", "P3"):  # copies of one scan, since each takes seconds to make
        copy = manifest.model_copy(update={"scan_id": str(uuid.uuid4()), "slide_id": patient})
        folder = lab.data / "scans" / copy.scan_id
        shutil.copytree(lab.data.parent / "scans" / manifest.scan_id, folder)
        (folder / "checksums.json").unlink()
        (folder / "manifest.json").write_text(copy.model_dump_json(), "utf-8")
        lab.file_new_scans()
        scan = Slide(lab.reviewer, copy.scan_id)
        for number, each in enumerate(manifest.findings.objects):
            label = "ig" if each.kind in ("neutrophil", UNCLASSIFIED) else each.kind
            scan.send("PUT", f"/objects/{number}", verdict="accepted", label=label)
        scan.sign()
    summary = lab.reviewer.post("/api/cell-model").json()
    ig = next(each for each in summary["named_rightly"] if each["name"] == "ig")
    assert ig["before"] == 0 and ig["after"] > ig["cells"] / 2
    assert "Adopt" in admin.get("/cell-model").text
    assert classifier_in_use(lab.data) is shipped_classifier()

    assert admin.put("/api/cell-model", json={"id": "old", "adopted": True}).status_code == 409
    assert admin.put("/api/cell-model", json={"id": summary["id"], "adopted": True}).is_success
    (lab.data / ADOPTED_FILE).unlink()  # as in a data folder that was restored from a backup
    with lab.archive.transaction() as db:
        write_adopted_file(db, lab.data)
    findings = blood_scan(lab.data, 10, True, seed=3, leukocytes_per_mm2=1000)[0].findings
    assert "ig" in {each.kind for each in findings.objects}
    assert findings.model != shipped_classifier().version
    assert admin.delete("/api/cell-model").is_success
    assert classifier_in_use(lab.data) is shipped_classifier()
