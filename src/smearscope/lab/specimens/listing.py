"""Search the specimens, and gather each one's slides and result."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import Field
from sqlalchemy import Row, select

from smearscope.frozen import Frozen
from smearscope.lab import register
from smearscope.lab.archive.tables import cases, specimens
from smearscope.lab.quality import rechecks
from smearscope.lab.records import Specimen
from smearscope.lab.session import Transaction
from smearscope.lab.specimens import links, registration
from smearscope.text import OptionalIdentifier, identifier_key, search_key

AWAITING = specimens.c.result.is_(None), specimens.c.rejection.is_(None)


class Search(Frozen):
    """The conditions of a search of the specimens."""

    q: str = Field(default="", max_length=200, description="Words in a number, an ID or a name")
    patient_id: OptionalIdentifier = ""
    awaiting: bool = Field(default=False, description="Only those with no signed result")
    limit: int = Field(default=50, ge=1, le=1000)
    offset: int = Field(default=0, ge=0, le=10**9)


class Entry(Frozen):
    """One line of the register of specimens."""

    specimen_id: str
    number: str
    version: int
    received_at: datetime
    registered_by: str | None  # None if it is known only from a slide
    specimen: Specimen
    state: Literal["registered", "to review", "signed", "rejected"]
    rejection: str | None
    xpert: str | None
    culture: str | None
    in_force: dict[str, Any] | None  # the one of its slides whose result is the specimen's
    slides: list[dict[str, Any]]  # as in the register of slides, newest first


def search(tx: Transaction, wanted: Search) -> list[Entry]:
    """Return one page of the specimens that match, newest first."""
    words = search_key(wanted.q).split()
    tests: list[Any] = [specimens.c.search.contains(word, autoescape=True) for word in words]
    tests += [*not_hidden(tx), *(AWAITING if wanted.awaiting else ())]
    if wanted.patient_id:
        tests.append(specimens.c.patient_key == identifier_key(wanted.patient_id))
    newest_first = specimens.c.received_at.desc()
    chosen = select(specimens.c.specimen_id).where(*tests).order_by(newest_first)
    chosen = chosen.limit(wanted.limit).offset(wanted.offset)
    query = select(specimens).where(specimens.c.specimen_id.in_(chosen)).order_by(newest_first)
    return _entries(tx, tx.db.execute(query).all())


def entry(tx: Transaction, specimen_id: str) -> Entry:
    """Return one specimen with its slides."""
    return _entries(tx, [registration.find(tx, specimen_id)])[0]


def not_hidden(tx: Transaction) -> list[Any]:
    """Return the conditions, if any, that leave out specimens which this person is to recheck."""
    hidden = select(cases.c.specimen_id).where(
        cases.c.slide_key.in_(keys := rechecks.hidden_from(tx)), cases.c.specimen_id.is_not(None)
    )
    return [specimens.c.specimen_id.not_in(hidden)] if keys else []


def _entries(tx: Transaction, rows: Sequence[Row]) -> list[Entry]:
    slides = defaultdict(list)
    theirs = cases.c.specimen_id.in_([row.specimen_id for row in rows])
    for slide in register.rows_of(tx, select(cases.c.scan_id).where(theirs), None):
        slides[slide["specimen_id"]].append(slide)
    return [_entry(row, slides[row.specimen_id]) for row in rows]


def _entry(row: Row, slides: list[dict[str, Any]]) -> Entry:
    signed = (each for each in slides if each["revision"] and not each["control"])
    in_force = max(signed, key=lambda each: links.weight(each["result"]), default=None)
    # A slide that awaits review may be positive, so a signed one must not make it look finished.
    waits = any(each["state"] == "to review" for each in slides)
    states = {"to review": waits, "signed": in_force, "rejected": row.rejection, "registered": True}
    return Entry.model_validate(
        {name: value for name, value in row._asdict().items() if name in Entry.model_fields}
        | {
            "received_at": row.received_at.replace(tzinfo=UTC),
            "specimen": Specimen.from_stored(row.details),
            "state": next(state for state, applies in states.items() if applies),
            "in_force": in_force,
            "slides": slides,
        },
        context={"stored": True},
    )
