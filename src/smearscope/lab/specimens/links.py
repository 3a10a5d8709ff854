"""Keep each sputum slide and its specimen in step.

A slide has its own copy of the specimen's details, because a signature fixes them. These functions
see to it that all the slides of a specimen name the same patient, and that the specimen carries
their result. A slide that was never registered gets a specimen of its own.
"""

import uuid
from collections import defaultdict
from collections.abc import Mapping
from datetime import date, datetime, timedelta
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, delete, select, update

from smearscope.assays.catalogue import assays_with_quality_control, positive_results
from smearscope.assays.rules import INADEQUATE
from smearscope.lab.archive.tables import cases, scans, signatures, specimens
from smearscope.lab.quality.agreement import GRADES
from smearscope.lab.records import Specimen
from smearscope.lab.session import Transaction
from smearscope.text import identifier_key

OPEN_DAYS = 14  # for which a scan finds a registered specimen by its number
REGISTERED = specimens.c.registered_by.is_not(None)


def row_of(db: Connection, specimen_id: str | None) -> Row | None:
    """Return a specimen's row, if there is one with this ID."""
    return db.execute(select(specimens).filter_by(specimen_id=specimen_id)).first()


def latest_registered(db: Connection, number: str, until: date = date.max) -> Row | None:
    """Return the specimen that was last registered under a number."""
    query = select(specimens).filter_by(number_key=identifier_key(number))
    query = query.where(REGISTERED, specimens.c.day <= until)
    return db.execute(query.order_by(specimens.c.received_at.desc()).limit(1)).first()


def awaiting_scan(db: Connection, slide_id: str, day: date) -> Row | None:
    """Return the registered specimen to which a scan of this ID, on this day, belongs.

    Laboratories use numbers again, so an old specimen, or one with a finished scan, is not it.
    """
    found = latest_registered(db, slide_id, day)
    if found is None or found.day < day - timedelta(OPEN_DAYS):
        return None
    finished = select(cases.c.scan_id).filter_by(specimen_id=found.specimen_id)
    finished = finished.where(
        cases.c.revision > 0, cases.c.result.in_(GRADES), cases.c.reading.is_(None)
    )
    return None if db.scalar(finished) else found


def weight(result: str) -> tuple[bool, bool, int]:
    """Order signed results, so that the heaviest of a specimen's is the one in force.

    A negative slide must never hide a positive one, nor an inadequate slide a negative one.
    """
    grade = GRADES.index(result) if result in GRADES else 0
    return result in positive_results(), result != INADEQUATE, grade


def columns_for(number: str, details: Specimen) -> dict[str, Any]:
    """Return the columns of a specimen's row that follow from its number and its details."""
    return {
        "number": number,
        "number_key": identifier_key(number),
        "details": details.stored(),
        "purpose": details.purpose,
        "patient_key": identifier_key(details.patient_id),
        "search": details.search_text(number),
    }


def follow_slide(tx: Transaction, slide: Mapping[str, Any]) -> str | None:
    """Bring a specimen into line with a slide's details in force, and return the specimen's ID."""
    db, details = tx.db, Specimen.from_stored(slide["specimen"])
    own = row_of(db, slide["specimen_id"])
    signed = [
        each for each in slides_of(db, slide["specimen_id"], slide["scan_id"]) if each.revision
    ]
    is_anothers = any(not details.same_patient(Specimen.from_stored(e.specimen)) for e in signed)
    if own and (is_anothers or (slide["control"] and own.registered_by is None)):
        move_slide(db, slide["scan_id"], None)
        own = None
    if own is None:
        return _open_specimen(db, slide, details)
    if slide["revision"] or not signed:  # what was signed is changed only by a signature
        set_details(tx, own, details)
    refresh_results(db, specimens.c.specimen_id == own.specimen_id)
    return own.specimen_id


def slides_of(db: Connection, specimen_id: str | None, without: str = "") -> list[Row]:
    """Return the cases of a specimen, each with its slide ID."""
    query = select(cases, scans.c.slide_id).join(scans)
    query = query.where(cases.c.specimen_id == specimen_id, cases.c.scan_id != without)
    return list(db.execute(query)) if specimen_id else []


def set_details(tx: Transaction, specimen: Row, details: Specimen) -> None:
    """Give a specimen and its unsigned slides these details."""
    stored = details.stored()
    if stored != specimen.details:
        values = columns_for(specimen.number, details) | {"version": specimens.c.version + 1}
        tx.db.execute(update(specimens).filter_by(specimen_id=specimen.specimen_id).values(values))
    for slide in slides_of(tx.db, specimen.specimen_id):
        if not slide.revision and slide.specimen != stored:
            values = {"specimen": stored, "search": details.search_text(slide.slide_id)}
            values |= {"version": slide.version + 1, "changed_by": tx.user.name}
            tx.db.execute(update(cases).filter_by(scan_id=slide.scan_id).values(values))
            tx.audit("details changed with the specimen's", slide.scan_id, **stored)


def move_slide(db: Connection, scan_id: str, specimen_id: str | None) -> None:
    """Put a slide under another specimen, or under none, and update both."""
    before = db.scalar(select(cases.c.specimen_id).filter_by(scan_id=scan_id))
    db.execute(update(cases).filter_by(scan_id=scan_id).values(specimen_id=specimen_id))
    refresh_results(db, specimens.c.specimen_id.in_({before, specimen_id} - {None}))


def refresh_results(db: Connection, *which: ColumnElement[bool]) -> None:
    """Store each specimen's result in force, and delete unregistered ones that have nothing."""
    first = (signatures.c.scan_id == cases.c.scan_id) & (signatures.c.revision == 1)
    query = select(cases.c.specimen_id, cases.c.result, cases.c.control, scans.c.simulated)
    query = query.add_columns(signatures.c.record["signed_at"].label("signed_at"))
    query = query.select_from(cases.join(scans).outerjoin(signatures, first))
    query = query.where(cases.c.specimen_id.in_(select(specimens.c.specimen_id).where(*which)))
    slides = defaultdict(list)
    for slide in db.execute(query):
        slides[slide.specimen_id].append(slide)
    for row in db.execute(select(specimens).where(*which)).all():
        key, own = {"specimen_id": row.specimen_id}, slides[row.specimen_id]
        signed = [each for each in own if each.signed_at and not each.control]
        times = (datetime.fromisoformat(each.signed_at).replace(tzinfo=None) for each in signed)
        values = {
            "result": max((each.result for each in signed), key=weight, default=None),
            "reported_at": min(times, default=None),
            "simulated": any(each.simulated for each in own),
        }
        if not (own or row.registered_by is not None or row.xpert or row.culture):
            db.execute(delete(specimens).filter_by(**key))
        elif any(getattr(row, name) != value for name, value in values.items()):
            db.execute(update(specimens).filter_by(**key).values(values))


def reconcile(tx: Transaction) -> None:
    """Put slides and specimens in step again, after a backup has been merged into the archive."""
    query = select(cases.c.scan_id, cases.c.specimen, specimens.c.details)
    query = query.join_from(cases, specimens, cases.c.specimen_id == specimens.c.specimen_id)
    rows = tx.db.execute(query.order_by(cases.c.revision.desc()))
    for scan_id in [row.scan_id for row in rows if row.specimen != row.details]:
        one = select(cases, scans.c.slide_id).join(scans).where(cases.c.scan_id == scan_id)
        slide = dict(tx.db.execute(one).mappings().one())
        own, details = row_of(tx.db, slide["specimen_id"]), Specimen.from_stored(slide["specimen"])
        # An unsigned slide must not overwrite the patient that a specimen was registered for.
        if own and not slide["revision"]:
            if details.same_patient(Specimen.from_stored(own.details)):
                continue
            move_slide(tx.db, scan_id, None)
            slide["specimen_id"] = None
        follow_slide(tx, slide)
    refresh_results(tx.db)


def _open_specimen(db: Connection, slide: Mapping[str, Any], details: Specimen) -> str | None:
    is_sputum = slide["assay"] in assays_with_quality_control() and not slide["control"]
    if not (is_sputum and slide["state"] in ("to review", "signed", "amending")):
        return None
    # The scan's own ID, so that two copies of an archive that file one scan agree on its specimen.
    specimen_id = str(uuid.uuid4()) if row_of(db, slide["scan_id"]) else slide["scan_id"]
    times = {"received_at": slide["started_at"], "day": slide["day"]}
    values = columns_for(slide["slide_id"], details) | times
    db.execute(specimens.insert().values(specimen_id=specimen_id, version=0, **values))
    move_slide(db, slide["scan_id"], specimen_id)
    return specimen_id
