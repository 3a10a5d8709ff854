import io
import json

import pytest
from pypdf import PdfReader

from smearscope.lab.quality.agreement import kappa, proportion
from smearscope.lab.validation.typed_results import result_of

RESULTS = """Slide ID;Reader;Xpert;Culture
a;3+;MTB detected, medium;POS
B;neg;MTB trace detected;1+
C;No AFB seen;MTB NOT DETECTED;no growth
D;scanty 4;invalid;contaminated
E;NEG;N;no growth
<i>F</i>;+ve;;negative
"""


@pytest.mark.parametrize(
    ("hits", "total", "interval"),
    [
        (81, 263, (0.2527, 0.3676)),
        (15, 148, (0.0578, 0.1617)),
        (0, 20, (0, 0.1684)),
        (1, 29, (0.0009, 0.1776)),
    ],
)
def test_intervals_are_the_exact_ones_of_newcombe_1998(hits, total, interval):
    assert proportion(hits, total).interval_95 == pytest.approx(interval, abs=6e-5)


def test_the_liver_scans_of_altman_and_bland_1994_give_the_published_figures(lab):
    counts = {"pos,pos": 231, "pos,neg": 32, "neg,pos": 27, "neg,neg": 54}
    rows = [f"{pair},{pair[0]}{pair[4]}{n}" for pair in counts for n in range(counts[pair])]
    table = "\n".join(["reader,culture,slide_id", *rows])
    found = lab.reviewer.post("/api/validation.json", content=table).json()["reader"]["culture"]
    figures = [found[name] for name in ("sensitivity", "specificity", "kappa")]
    assert figures == pytest.approx([0.8953, 0.6279, 0.5336], abs=6e-5)  # as R's caret prints them


def test_kappa_is_that_of_the_sas_printout_in_statsmodels():
    found = kappa([[0, 4, 1], [0, 8, 0], [0, 1, 5]])
    assert (found.value, *found.interval_95) == pytest.approx((0.4842, 0.2137, 0.7547), abs=6e-5)
    assert kappa([[0, 0], [0, 9]]) is None


@pytest.mark.parametrize(
    ("test", "result", "words"),
    [
        ("xpert", "positive", "POS|Trace|MTB DETECTED VERY LOW; Rif Resistance NOT DETECTED|RR"),
        ("xpert", "negative", "MTB not detected|not-detected|-ve|Négatif"),
        ("xpert", "no result", "Error 5007|INVALID|no result"),
        ("culture", "positive", "M. tuberculosis complex|2+|Positive (MTB)|7 colonies"),
        ("culture", "no result", "Contaminated|NTM"),
        ("culture", None, "|N/A|not done|Pending"),
        ("reader", "2+", "2+|++|AFB 2+|POS (2+)|BAAR 2+"),
        ("reader", "positive", "+2|+7|AFB seen"),
        ("reader", "negative", "No AFB seen|Aucun BAAR observé|absence de BAAR"),
        ("xpert", "positive", "MTB détecté, résistance à la rifampicine non détectée"),
        ("xpert", "negative", "MTB non détecté"),
        ("culture", "negative", "no growth|Pas de croissance"),
        ("reader", "scanty", "5/100|Scanty|3 AFB|sc 5"),
    ],
)
def test_results_are_read_as_people_type_them(test, result, words):
    assert {result_of(test, each) for each in words.split("|")} == {result}


@pytest.mark.parametrize("word", ["-", "?", ".", "2", "4+", "pos?", "not pos", "rif not detected"])
@pytest.mark.parametrize("test", ["reader", "xpert", "culture"])
def test_a_doubtful_word_is_never_guessed(test, word):
    with pytest.raises(KeyError):
        result_of(test, word)


def test_nd_may_be_either_not_done_or_not_detected():
    with pytest.raises(KeyError):
        result_of("xpert", "ND")


def test_each_test_is_compared_with_each_reference(lab, command, tmp_path):
    positive = lab.scan("A", accepted=40)
    positive.judge("accepted", 0)
    positive.sign()
    lab.scan("B", status="failed")
    lab.scan("B").sign()
    falsely_positive = lab.scan("C", accepted=1)
    falsely_positive.judge("rejected", 0)
    falsely_positive.sign()
    lab.scan("D")
    lab.scan("E", fields=5)
    figures = lab.reviewer.post("/api/validation.json", content=RESULTS).json()
    assert list(figures) == ["machine", "signed", "reader"]
    machine, signed, reader = (figures[test]["culture"] for test in figures)
    assert (machine["sensitivity"], machine["specificity"]) == (0.5, 0)
    assert (machine["left_out"], machine["failure_rate"]) == (2, 0.2)
    assert machine["discordant"] == ["B", "C"]
    assert (signed["sensitivity"], signed["specificity"]) == (0.5, 1)
    assert (reader["slides"], reader["specificity"]) == (5, 2 / 3)  # with the unscanned slide
    assert figures["machine"]["reader"]["grade_table"][2] == [0, 0, 0, 0, 1]
    page = lab.reviewer.post("/api/validation.html", content=RESULTS).text
    assert "&lt;i&gt;F" in page and "<i>F" not in page and "are simulated" in page

    (file := tmp_path / "results.csv").write_text(RESULTS)
    status, said = command(
        "validate", file, "--data", lab.data, "--json", "--pdf", tmp_path / "v.pdf"
    )
    assert (status, json.loads(said.splitlines()[0])) == (0, figures)
    printed = PdfReader(io.BytesIO((tmp_path / "v.pdf").read_bytes())).pages[0].extract_text()
    assert "50.0% (1 to 99), 1 of 2" in printed


def test_unknown_words_and_contradictions_are_named(command, tmp_path):
    (file := tmp_path / "r.csv").write_text(
        "slide_id,culture\nA1,maybe\nA2,maybe\nA3,pos\na3,neg\n"
    )
    status, said = command("validate", file, "--data", tmp_path / "none")
    assert status == 2
    assert "line 2: culture = 'maybe' is not a known result, here and in 1 more" in said
    assert "line 5: a3 is listed above with another culture" in said
