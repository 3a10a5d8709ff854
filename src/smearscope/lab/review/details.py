"""Entering a slide's details: its specimen, its stain lot, and whether it is a control."""

from datetime import date

from smearscope.assays.rules import EyeReading
from smearscope.errors import InputError, RefusedError
from smearscope.frozen import Frozen
from smearscope.lab.quality import lots
from smearscope.lab.quality.lots import control_state
from smearscope.lab.records import Details, Specimen
from smearscope.lab.review.case import OPEN, Case
from smearscope.lab.specimens import links
from smearscope.scans.manifest import Control
from smearscope.text import OptionalIdentifier, Remark


class DetailsChange(Frozen):
    """A change to a slide's details. Whatever is not given stays as it is."""

    specimen: Specimen = Specimen()
    lot: OptionalIdentifier | None = None
    control: Control | None = None
    reading: EyeReading | None = None  # corrects that of a slide that was read by eye
    reason: Remark = ""  # for changing a control that has failed


def edit(case: Case, version: int, change: DetailsChange) -> None:
    """Change the details. Those of a signed slide stay in force until its amendment is signed."""
    case.begin_change(version, *OPEN, "no result")
    old, given = case.details, change.model_fields_set
    specimen = old.specimen.model_copy(update=change.specimen.model_dump(exclude_unset=True))
    check_dates(old.specimen, specimen)
    _check_patient(case, old.specimen, specimen)
    new = Details(
        reading=_corrected_reading(case, old.reading, change.reading),
        specimen=specimen,
        lot=(change.lot and lots.find(case.tx.db, change.lot)) or None
        if "lot" in given
        else old.lot,
        control=change.control if "control" in given else old.control,
    )
    if is_reassigned := (new.lot, new.control) != (old.lot, old.control):
        _check_lot_and_control(case, old, new, change.reason)
    elif new.control and new.reading != old.reading:  # which may lift the hold of its lot
        case.tx.user.require("reviewer")
        is_reassigned = True
    if case.row["revision"]:
        case.change(draft=new.model_dump(mode="json"))
    else:
        case.put_in_force(new)
        if new.reading != old.reading:
            case.refresh_result()
        if is_reassigned or not case.row["control_state"]:
            # A patient's slide may be marked by mistake, so it tests a lot only once signed.
            control = None if specimen.has_patient else new.control
            case.change(control_state=control_state(control, case.manifest, case.row["result"]))
    shown = specimen.stored() | (new.reading.model_dump() if new.reading else {})
    facts = {"lot": new.lot, "control": new.control, "reason": change.reason or None}
    case.tx.audit("details changed", case.scan_id, **facts, **shown)


def _check_patient(case: Case, old: Specimen, new: Specimen) -> None:
    """Refuse to give a registered specimen to another patient through its unsigned slide."""
    if case.row["revision"] or new.same_patient(old):
        return
    if (own := links.row_of(case.tx.db, case.row["specimen_id"])) and own.registered_by:
        raise RefusedError(
            f"This slide belongs to specimen {own.number}. If the patient was mistyped, correct "
            "that specimen. If it is another patient's slide, choose “Change specimen”."
        )


def _corrected_reading(
    case: Case, old: EyeReading | None, new: EyeReading | None
) -> EyeReading | None:
    if new is None or (old and (old.grade, old.afb_count) == (new.grade, new.afb_count)):
        return old
    if old is None:
        raise InputError("This slide was scanned. A reading by eye is entered on its specimen.")
    return new.model_copy(update={"reader": case.tx.user.full_name})


def check_dates(old: Specimen, new: Specimen) -> None:
    """Refuse new dates that lie in the future, or in the wrong order."""
    born, collected = new.birth_date, new.collected_on
    if (born, collected) == (old.birth_date, old.collected_on):
        return
    for name, day in (("birth", born), ("collection", collected)):
        if day and day > date.today():
            raise InputError(f"The date of {name}, {day}, lies in the future.")
    if born and collected and collected < born:
        raise InputError(f"The date of collection, {collected}, is before the date of birth.")


def _check_lot_and_control(case: Case, old: Details, new: Details, reason: str) -> None:
    if not case.rules.has_controls:
        raise InputError("This assay has no stain lots and no controls.")
    if new.control and not new.lot:
        raise InputError("A control needs a stain lot. A new one is opened on the Quality page.")
    order = case.manifest.order
    undoes_a_mistake = new.lot == old.lot and not new.control and not (order and order.control)
    if case.row["control_state"] == "failed" and not (
        undoes_a_mistake and not case.row["revision"]
    ):
        if not (reason or case.row["amendment"]):
            raise RefusedError(
                "This control failed, so its lot is held. If it was not a control of that lot, a "
                "reviewer can change it by giving a reason."
            )
        case.tx.user.require("reviewer")
    if lots.is_result_held(case.tx.db, old):
        case.tx.user.require("reviewer")
