"""Gather the blood cells of signed slides, each with the class that it was signed with."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice, zip_longest
from typing import NamedTuple

from sqlalchemy import select

from smearscope.analysis.cells.kinds import KINDS
from smearscope.assays.catalogue import installed_assays
from smearscope.errors import ForbiddenError, InputError
from smearscope.lab.archive.tables import cases
from smearscope.lab.review.case import Case
from smearscope.lab.session import Transaction
from smearscope.text import identifier_key

MOST_SLIDES, MOST_OF_A_CLASS = 200, 100


class SignedCell(NamedTuple):
    """One cell of a signed slide."""

    case: Case
    number: int
    name: str  # of its class
    patient: str  # the slide's ID, if it has no patient
    is_judged: bool  # a person gave or confirmed its class, and did not merely leave it


def signed_cells(tx: Transaction) -> list[SignedCell]:
    """Return cells of the newest signed blood smears, up to `MOST_OF_A_CLASS` of each class.

    Judged cells are taken first, and from each patient in turn. Simulated slides are used only
    where there is no real one.
    """
    assays = [name for name, each in installed_assays().items() if each.rules.atlas_kind == "cell"]
    newest = select(cases.c.scan_id).where(cases.c.state == "signed", cases.c.assay.in_(assays))
    found = list[SignedCell]()
    for scan_id in tx.db.scalars(
        newest.order_by(cases.c.started_at.desc()).limit(MOST_SLIDES)
    ).all():
        with suppress(ForbiddenError, InputError):  # it awaits a recheck, or its folder is lost
            found += _cells_of(Case(tx, scan_id))
    found = [each for each in found if not each.case.manifest.simulated] or found
    return [cell for name in KINDS for cell in _fair_share([e for e in found if e.name == name])]


def _cells_of(case: Case) -> Iterator[SignedCell]:
    if case.was_signed_unfit:
        return
    patient = identifier_key(case.specimen.patient_id or case.row["slide_id"])
    # A model that knew no blasts gave them other names, so only its judged cells can be trusted.
    knew_all_kinds = set(KINDS) <= set(case.manifest.findings.classes)
    for item in case.items():
        if item.counts and (item.verdict or knew_all_kinds):
            name = (item.label or item.kind or "").casefold()
            yield SignedCell(case, item.number, name, patient, bool(item.verdict))


def _fair_share(cells: list[SignedCell]) -> Iterator[SignedCell]:
    """Yield cells from each patient in turn, each patient's judged ones first."""
    by_patient = defaultdict[str, list[SignedCell]](list)
    for cell in sorted(cells, key=lambda each: not each.is_judged):
        by_patient[cell.patient].append(cell)
    return islice(filter(None, chain(*zip_longest(*by_patient.values()))), MOST_OF_A_CLASS)
