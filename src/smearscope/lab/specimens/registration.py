"""Register specimens, correct them, and attach the results of Xpert and culture."""

import re
import uuid
from datetime import date
from typing import Literal

from sqlalchemy import Connection, Row, func, select, update

from smearscope.errors import ForbiddenError, InputError, NotFoundError, RefusedError
from smearscope.frozen import Frozen
from smearscope.lab.archive.audit import now
from smearscope.lab.archive.tables import specimens
from smearscope.lab.quality import rechecks
from smearscope.lab.records import Specimen
from smearscope.lab.review.case import Case
from smearscope.lab.review.details import check_dates
from smearscope.lab.session import Transaction
from smearscope.lab.specimens import links
from smearscope.text import OptionalIdentifier, Remark

Xpert = Literal[
    "MTB not detected",
    "MTB detected, trace",
    "MTB detected, rifampicin resistance not detected",
    "MTB detected, rifampicin resistance detected",
    "MTB detected, rifampicin resistance indeterminate",
    "invalid",
]
Culture = Literal["no growth", "MTB isolated", "NTM", "contaminated"]


class NewSpecimen(Frozen):
    """A specimen as it arrives. Without a number, it gets the year's next one."""

    number: OptionalIdentifier = ""
    specimen: Specimen = Specimen()
    rejection: Remark = ""  # why it cannot be examined


class SpecimenChange(Frozen):
    """A change to a specimen. Whatever is not given stays as it is."""

    version: int
    specimen: Specimen = Specimen()
    rejection: Remark = ""
    xpert: Xpert | None = None
    culture: Culture | None = None


def find(tx: Transaction, specimen_id: str) -> Row:
    """Return a specimen's row, unless the current person has yet to recheck one of its slides."""
    if (row := links.row_of(tx.db, specimen_id)) is None:
        raise NotFoundError("There is no such specimen.")
    if {each.slide_key for each in links.slides_of(tx.db, specimen_id)} & rechecks.hidden_from(tx):
        raise ForbiddenError("You are to recheck this specimen, so it is hidden until you have.")
    return row


def register(tx: Transaction, new: NewSpecimen) -> str:
    """Enter a specimen in the register, and return its ID."""
    earlier = links.latest_registered(tx.db, new.number)
    if earlier and (
        earlier.day.year == date.today().year
        or links.awaiting_scan(tx.db, new.number, date.today())
    ):
        raise RefusedError(f"The number {new.number} was given to a specimen on {earlier.day}.")
    return add(tx, new)


def add(tx: Transaction, new: NewSpecimen) -> str:
    """Store a specimen whose number has been checked, and return its ID."""
    if not new.specimen.has_patient:
        raise InputError("Give the patient's ID or name.")
    check_dates(Specimen(), new.specimen)
    specimen_id, number = str(uuid.uuid4()), new.number or next_number(tx.db)
    values = links.columns_for(number, new.specimen) | {"received_at": now(), "day": date.today()}
    values |= {"registered_by": tx.user.name, "rejection": new.rejection or None, "version": 0}
    tx.db.execute(specimens.insert().values(specimen_id=specimen_id, **values))
    given = new.specimen.stored() | {"rejection": new.rejection or None}
    tx.audit("specimen registered", specimen_id=specimen_id, number=number, **given)
    return specimen_id


def next_number(db: Connection) -> str:
    """Return the next free number of this year, such as 2027-0142."""
    key, year = specimens.c.number_key, date.today().year
    used = select(key).where(links.REGISTERED, key.startswith(f"{year}-"))
    highest_first = db.scalars(used.order_by(func.length(key).desc(), key.desc()))
    serial = next((int(e[5:]) for e in highest_first if re.fullmatch(r"[0-9]{4,7}", e[5:])), 0) + 1
    highest_first.close()
    while db.scalar(select(key).filter_by(number_key=f"{year}-{serial:04}").limit(1)):
        serial += 1
    return f"{year}-{serial:04}"


def begin_change(tx: Transaction, specimen_id: str, version: int) -> Row:
    """Begin a change, which must name the version that its author saw."""
    if (row := find(tx, specimen_id)).version != version:
        raise RefusedError("This specimen has been changed since you opened it. Reload it.")
    tx.db.execute(update(specimens).filter_by(specimen_id=specimen_id).values(version=version + 1))
    return row


def change(tx: Transaction, specimen_id: str, given: SpecimenChange) -> None:
    """Change a specimen. Xpert and culture are no part of a signature, and need no amendment."""
    row = begin_change(tx, specimen_id, given.version)
    old = Specimen.from_stored(row.details)
    new = old.model_copy(update=given.specimen.model_dump(exclude_unset=True))
    if new != old:
        if any(each.revision for each in links.slides_of(tx.db, specimen_id)):
            raise RefusedError("These details have been signed. A reviewer can amend the slide.")
        check_dates(old, new)
        links.set_details(tx, row, new)
    names = given.model_fields_set & {"rejection", "xpert", "culture"}
    values = {name: getattr(given, name) or None for name in sorted(names)}
    if values.get("rejection") and row.result:
        raise RefusedError("This specimen has a signed result, so it cannot be rejected.")
    if values:
        tx.db.execute(update(specimens).filter_by(specimen_id=specimen_id).values(values))
    shown = {name: value or "none" for name, value in values.items()}
    shown |= new.stored() if new != old else {}
    tx.audit("specimen changed", specimen_id=specimen_id, number=row.number, **shown)


def assign_slide(case: Case, version: int, number: str) -> None:
    """Put an unsigned slide under the registered specimen with this number, or under none."""
    case.begin_change(version, "to review", "no result")
    if not case.rules.has_controls or case.row["control"]:
        raise RefusedError("Only a patient's sputum slide belongs to a registered specimen.")
    found = links.latest_registered(case.tx.db, number)
    if number and found is None:
        raise InputError(f"No specimen has been registered under the number {number}.")
    case.row["specimen_id"] = found and find(case.tx, found.specimen_id).specimen_id
    links.move_slide(case.tx.db, case.scan_id, case.row["specimen_id"])
    specimen = Specimen.from_stored(found.details if found else {})
    case.put_in_force(case.in_force.model_copy(update={"specimen": specimen}))
    case.tx.audit("specimen assigned", case.scan_id, number=number or "none", **specimen.stored())
