"""Each assay's rules, by the name that its scans carry."""

from smearscope.errors import InputError
from smearscope.scope.assays.afb.rules import SputumRules
from smearscope.scope.assays.leukocytes.rules import LeukocyteRules
from smearscope.scope.assays.review import Rules
from smearscope.scope.assays.tissue.rules import TissueRules

_RULES: dict[str, Rules] = {
    "afb": SputumRules(),
    "tissue": TissueRules(),
    "leukocytes": LeukocyteRules(),
}


def rules_of(assay: str) -> Rules:
    if assay not in _RULES:
        raise InputError(f"This release has no assay {assay!r}; upgrade to open its scans.")
    return _RULES[assay]
