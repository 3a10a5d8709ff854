import io
import json
import shutil

from fhir.resources.R4B.diagnosticreport import DiagnosticReport
from pypdf import PdfReader

from smearscope.analysis.images import encode
from testkit.fields import UM_PER_PX, Scene
from testkit.sections import make_section
from testkit.station import Slide


def test_a_section_is_imported_signed_and_analysed_again(lab, cli, tmp_path):
    planted = [(300, 300), (1030, 600), (1700, 500)]
    make_section(tmp_path / "a.ome.tif", (2000, 1000), planted, lambda x, y: x < 1280)
    done = cli("import", "a.ome.tif", "--slide-id", "T-1", "--data", lab.data, "--json")
    summary = json.loads(done.stdout)
    assert (done.returncode, summary["assay"], summary["grade"], summary["afb_count"]) == (
        0,
        "tissue",
        None,
        2,
    )
    (tmp_path / "a.ome.tif").unlink()

    slide = Slide(lab.reviewer, summary["scan_id"])
    objects = lab.reviewer.get(f"{slide.url}/objects").json()
    (stray,) = (each["number"] for each in objects if "contaminant" in (each["note"] or ""))
    inside = [each["number"] for each in objects if each["machine"] == "accepted"]
    assert "doubtful" in slide.judge("rejected", *inside)["obstacle"]
    slide.judge("rejected", stray)
    slide.judge("accepted", *inside)
    assert slide.sign()["wording"] == "2 AFB in 0.08 mm² of tissue"
    for part in ("/heat-map", "/overview", "/fields/1", f"/objects/{stray}/crop"):
        assert lab.reviewer.get(slide.url + part).headers["content-type"].startswith("image/")
    text = (
        PdfReader(io.BytesIO(lab.reviewer.get(f"{slide.url}/report.pdf").content))
        .pages[0]
        .extract_text()
    )
    assert "Tissue section" in text and "WHO" not in text
    assert "TISS^Tissue" in lab.reviewer.get(f"{slide.url}/report.hl7").text
    assert (
        DiagnosticReport(**lab.reviewer.get(f"{slide.url}/report.fhir").json()).code.coding[0].code
        == "11479-3"
    )

    signed = slide.look()
    again = json.loads(
        cli("reanalyse", "t-1", "--method", "tbai", "--data", lab.data, "--json").stdout
    )
    assert (again["afb_count"], again["result_before"], again["reanalysis_of"]) == (
        2,
        "AFB in tissue",
        slide.id,
    )
    assert again["model"] != summary["model"] and slide.look() == signed
    second = Slide(lab.reviewer, again["scan_id"])
    assert "cannot be changed or signed" in second.sign(409)["detail"]
    assert lab.reviewer.get(f"{second.url}/fields/1").is_success
    assert lab.reviewer.get(f"/slides/{second.id}").is_success
    assert (
        "Nothing is left"
        in cli("reanalyse", "--all", "--method", "tbai", "--data", lab.data).stdout
    )
    assert sum(week["scanned"] for week in lab.reviewer.get("/api/quality").json()["weeks"]) == 0


def test_copies_and_blurred_fields_add_no_area(lab, cli, tmp_path):
    (fields := tmp_path / "fields").mkdir()
    scene = Scene(artefacts_per_field=0)
    for number, defocus_um in enumerate([0, 0, 3]):
        frame = scene.frame((20000 + 200 * number, 10000), defocus_um)
        (fields / f"{number}.png").write_bytes(encode(frame, ".png"))
    shutil.copy(fields / "0.png", fields / "0 copy.png")
    command = (
        "import",
        fields,
        "--slide-id",
        "F",
        "--um-per-px",
        UM_PER_PX,
        "--data",
        lab.data,
        "--json",
    )
    summary = json.loads(cli(*command).stdout)
    assert (summary["status"], round(summary["standard_fields"])) == ("inadequate", 2)
    assert Slide(lab.reviewer, summary["scan_id"]).look()["standing"]["result"] == "inadequate"

    (fields / "3.png").write_bytes(encode(frame, ".png")[:9000])
    assert cli(*command).returncode == 2
    assert len(list((lab.data / "scans").iterdir())) == 1
