from collections import Counter

import pytest

from smearscope.assays.afb.conclusion import conclude
from testkit.scans import make_manifest


@pytest.mark.parametrize(
    ("fault", "spoilt", "afb", "grade"),
    [
        ("too thick", 20, 0, "negative"),
        ("too thick", 30, 0, None),
        ("too thick", 30, 3, "scanty"),
        ("too thick", 150, 3, None),
        ("too thick", 150, 200, "2+"),
        ("wrong colour", 30, 0, None),
        ("empty", 150, 0, "negative"),
    ],
)
def test_a_spoilt_smear_supports_no_grade_however_many_fields_pass(fault, spoilt, afb, grade):
    findings = make_manifest(accepted=afb, fields=100 + spoilt).findings
    change = {"standard_fields": 0, "fault": fault}
    fields = *findings.fields[:100], *(f.model_copy(update=change) for f in findings.fields[100:])
    assert conclude(fields, findings.objects, Counter(), 100, 0.02, "").grade == grade
