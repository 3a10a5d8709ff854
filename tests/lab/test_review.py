import csv
import unicodedata
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy.exc import IntegrityError

from smearscope.assays.afb.rules import SputumRules
from smearscope.assays.rules import Mark, Review, machine_objects, with_verdicts
from testkit.scans import make_manifest
from testkit.station import Slide, text_of
from tests.conftest import on_both_databases


def assess(manifest, marks):
    items = with_verdicts(manifest, machine_objects(manifest), marks)
    return SputumRules().assess(manifest, Review(items))


@given(
    st.integers(0, 40),
    st.integers(0, 3),
    st.sampled_from([1, 20, 50, 100, 299, 300]),
    st.sampled_from([{}, {}, {"status": "failed"}, {"status": "cancelled"}]),
    st.data(),
)
def test_no_review_makes_an_unsafe_result_signable(accepted, doubtful, fields, ending, data):
    manifest = make_manifest("A", accepted, doubtful, fields, **ending)
    choices = data.draw(st.sets(st.sampled_from(["accepted", "rejected", None]), min_size=1))
    verdicts = [
        data.draw(st.sampled_from(sorted(choices, key=str))) for _ in manifest.findings.objects
    ]
    marks = {n: Mark(verdict=each) for n, each in enumerate(verdicts) if each}
    assessment = assess(manifest, marks)
    if assessment.obstacle is None:
        assert (assessment.result in SputumRules.positive_results) == ("accepted" in verdicts)
        if assessment.result == "negative":
            assert (fields, ending) == (300, {}) and set(verdicts) <= {"rejected"}
        if assessment.result == "scanty":
            assert fields >= 100 and None not in verdicts[accepted:]


def test_a_misstained_smear_cannot_be_reviewed_into_a_negative():
    manifest = make_manifest("A", accepted=400, fault="wrong colour")
    marks = dict.fromkeys(range(400), Mark(verdict="rejected"))
    assert assess(manifest, marks).result == "inadequate"


@on_both_databases
def test_the_grade_follows_the_review_and_signing_waits_for_it(lab):
    slide = lab.scan(accepted=1, doubtful=2)
    assert "2 to go" in slide.sign(409)["detail"]
    slide.judge("rejected", 1, 2)
    assert "at least one" in slide.sign(409)["detail"]
    assert slide.judge("rejected", 0)["result"] == "negative"
    assert slide.judge(None, 0)["result"] == "scanty"
    for _ in range(2):  # the second click is on the same bacillus
        added = slide.send("POST", "/objects", field=9, x_px=300, y_px=200)
    assert (added["number"], added["standing"]["afb_count"]) == (3, 2)
    slide.send("POST", "/objects", 422, field=9, x_px=700, y_px=200)
    assert lab.reviewer.get(f"{slide.url}/objects/3/crop").content[1:4] == b"PNG"
    (signature,) = slide.sign()["signatures"]
    assert (signature["signer"], signature["symbol"]) == ("Reviewer", "scanty")


@on_both_databases
def test_a_signed_result_changes_only_by_an_amendment_that_keeps_it(lab):
    slide = lab.scan(accepted=1)
    slide.judge("rejected", 0)
    original = slide.sign()["signatures"]
    slide.send("PUT", "/objects/0", 409, verdict="accepted")
    slide.send("PUT", "/details", 409)
    slide.send("POST", "/amendment", 422, reason=" ")
    for keep in (False, True):
        slide.send("POST", "/amendment", reason="Seen again")
        slide.judge("accepted", 0)
        assert lab.reviewer.get("/api/slides").json()[0]["result"] == "negative"
        if not keep:
            lab.reviewer.delete(f"{slide.url}/amendment?version={slide.version}")
            assert slide.look()["standing"]["result"] == "negative"
    first, second = slide.sign()["signatures"]
    assert ([first], second["symbol"], second["amendment"]) == (original, "scanty", "Seen again")
    actions = [each["action"] for each in lab.reviewer.get(f"{slide.url}/history").json()]
    assert (actions.count("signed"), actions[-1], len(actions)) == (2, "scan filed", 9)
    assert "Replaced by a later" in text_of(lab.reviewer.get(f"{slide.url}/report.pdf?revision=1"))
    for table in ("signatures", "audit"):
        for change in (f"DELETE FROM {table}", f"UPDATE {table} SET scan_id = scan_id"):
            with (
                pytest.raises(IntegrityError, match="append-only"),
                lab.archive.transaction(True) as db,
            ):
                db.exec_driver_sql(change)


@on_both_databases
def test_two_reviewers_cannot_overwrite_each_other(lab):
    slide = lab.scan(accepted=1)
    people = [lab.person("reviewer", f"reader {n}") for n in range(6)]
    body = {"version": 0, "verdict": "accepted"}
    with ThreadPoolExecutor(6) as pool:
        replies = list(pool.map(lambda p: p.put(f"{slide.url}/objects/0", json=body), people))
    assert sorted(reply.status_code for reply in replies) == [200] + [409] * 5
    assert "changed by reader" in slide.sign(409)["detail"]


@on_both_databases
def test_the_report_prints_four_scripts_on_one_page(lab):
    slide = lab.scan("W" * 120, accepted=9, flags=("A flag. " * 20,) * 3)
    names = {"family_name": "Müller Петрова", "given_name": "张伟 कमल"}
    long = dict.fromkeys(("patient_id", "facility", "order_number"), "W" * 80)
    slide.send("PUT", "/details", specimen=names | long | {"remarks": "W" * 300})
    slide.judge("accepted", *range(9))
    slide.sign(comment="W" * 300)
    text = text_of(lab.reviewer.get(f"{slide.url}/report.pdf"))
    letters = "".join(filter(str.isalnum, unicodedata.normalize("NFC", text)))
    assert all(each in letters for each in ("Müller", "Петрова", "张伟", "कमल", "9AFB", "model"))


@on_both_databases
def test_the_register_searches_filters_and_exports_text_as_text(lab):
    awkward = "=1+1 <b>100%_</b>"
    lab.scan("007", status="failed", fields=1)
    slide = lab.scan(awkward, accepted=2)
    slide.send("PUT", "/details", specimen={"family_name": "ПЕТРОВА", "facility": "@home"})
    slide.judge("accepted", 0)
    slide.sign()

    def found(**query):
        return [row["slide_id"] for row in lab.reviewer.get("/api/slides", params=query).json()]

    assert found() == found(state="", since="2020-01-01") == [awkward, "007"]
    assert found(q="петрова HOME") == found(q="%") == found(result="positive") == [awkward]
    assert (found(state="no result"), found(until="2020-01-01"), found(offset=1)) == (
        ["007"],
        [],
        ["007"],
    )
    for page in ("/register", f"/slides/{slide.id}"):
        assert "&lt;b&gt;100%_" in (html := lab.reviewer.get(page).text) and "<b>100" not in html
    exported = lab.reviewer.get("/api/register.csv?scale=CDC&state=signed").content.decode(
        "utf-8-sig"
    )
    (row,) = csv.DictReader(exported.splitlines())
    assert (row["slide_id"], row["facility"]) == (f"'{awkward}", "'@home")
    assert (row["result"], row["symbol"], row["scale"]) == ("scanty", "doubtful", "CDC")


@on_both_databases
def test_a_technician_enters_details_and_bad_ones_are_named(lab):
    slide = Slide(lab.person("technician"), lab.scan().id)
    assert (
        "birth date"
        in slide.send("PUT", "/details", 422, specimen={"birth_date": "1/2/3"})["detail"]
    )
    assert (
        slide.send("PUT", "/details", specimen={"remarks": " a\r\nb "})["specimen"]["remarks"]
        == "a b"
    )
