"""Record a reviewer's verdicts on the objects of a scan."""

import math

from sqlalchemy import delete

from smearscope.assays.rules import Mark, Verdict
from smearscope.errors import InputError, RefusedError
from smearscope.lab.archive.tables import marks
from smearscope.lab.review import atlas_states
from smearscope.lab.review.case import OPEN, Case

_SAME_OBJECT_UM = 0.7
_MOST_ADDED = 1000


def can_be_judged(case: Case) -> bool:
    """Say whether a scan takes verdicts. A replaced read does, while they still count."""
    if case.row["state"] in OPEN:
        return True
    still_counts = not (case.row["revision"] or case.is_included_later)
    return still_counts and any(each.row["state"] in OPEN for each in case.later_reads())


def judge(
    case: Case, version: int, number: int, verdict: Verdict | None, label: str | None = None
) -> None:
    """Accept or reject an object. None takes a verdict back; an added object is then rejected."""
    _begin_change(case, version)
    item, classes = case.item(number), case.manifest.findings.classes
    if verdict == "accepted" and classes:
        if (label := label or item.label or item.kind) not in classes:
            raise InputError(f"Give it a class: {', '.join(classes)}.")
    elif label:
        raise InputError("Only an accepted cell has a class.")
    mark = Mark(verdict=verdict, label=label) if verdict else None
    if item.machine is None:
        change = {"verdict": verdict or "rejected", "label": label}
        mark = case.marks[number].model_copy(update=change)
    set_marks(case, {number: mark})
    case.tx.audit(f"object {verdict or 'reopened'}", case.scan_id, number=number, label=label)


def add(case: Case, version: int, field: int, x_px: float, y_px: float) -> int:
    """Add a missed bacillus, and return its number. A click on a listed object accepts that."""
    if case.manifest.findings.classes:
        raise RefusedError("A cell that a person picks out would bias the count.")
    (width, height), items = case.manifest.frame_px, case.items()
    if not (0 <= x_px < width and 0 <= y_px < height):
        raise InputError("That point lies outside the field.")
    for each in items:
        distance_um = math.dist((each.x_px, each.y_px), (x_px, y_px)) * case.manifest.um_per_px
        if each.field == field and distance_um < _SAME_OBJECT_UM:
            judge(case, version, each.number, "accepted")
            return each.number
    if len(items) - len(case.manifest.findings.objects) >= _MOST_ADDED:
        raise InputError(f"At most {_MOST_ADDED} objects can be added to a scan.")
    _begin_change(case, version)
    place = {"field": case.field(field).number, "x_px": x_px, "y_px": y_px}
    set_marks(case, {len(items): Mark.model_validate(place | {"verdict": "accepted"})})
    case.tx.audit("object added", case.scan_id, number=len(items), **place)
    return len(items)


def set_marks(case: Case, changes: dict[int, Mark | None]) -> None:
    """Store marks, or remove those given as None, and update all that follows from them."""
    before = case.items()
    for number, mark in changes.items():
        key = {"scan_id": case.scan_id, "number": number}
        case.marks.pop(number, None)
        case.tx.db.execute(delete(marks).filter_by(**key))
        if mark:
            case.marks[number] = mark
            case.tx.db.execute(marks.insert().values(key | mark.model_dump()))
    after = case.items()
    for number in changes:
        if number < len(case.manifest.findings.objects):
            atlas_states.withdraw_if_corrected(case, before[number], after[number])
    case.refresh_result()


def _begin_change(case: Case, version: int) -> None:
    case.begin_change(version, *([case.row["state"]] if can_be_judged(case) else OPEN))
