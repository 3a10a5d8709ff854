"""Signatures and amendments. A signed result stands until another is signed in its place."""

from datetime import UTC, datetime

import smearscope
from smearscope.errors import InputError, NotFoundError, RefusedError
from smearscope.scope.archive.tables import signatures
from smearscope.scope.assays.afb.rules import control_state
from smearscope.scope.laboratory import outbox, settings
from smearscope.scope.laboratory.case import Case
from smearscope.scope.laboratory.records import Signature


def sign(case: Case, version: int, comment: str = "", unfit: bool = False) -> Signature:
    """`unfit` says that the smear deserves no grade, whatever the area read."""
    case.claim(version)
    work, row, manifest, standing = case.work, case.row, case.manifest, case.standing(unfit)
    if standing.obstacle:
        raise RefusedError(standing.obstacle)
    if unfit and not comment:
        raise InputError("Say in the comment why this slide can have no result.")
    lab = settings.load(work.db)
    symbol, scale = case.rules.on_scale(standing, lab.scale == "CDC")
    signature = Signature(
        scan_id=case.scan_id,
        slide_id=manifest.slide_id,
        assay=manifest.assay,
        revision=row["revision"] + 1,
        amendment=row["amendment"],
        signed_at=datetime.now(UTC),
        signer=work.user.full_name,
        laboratory=lab.name,
        standing=standing,
        symbol=symbol,
        scale=scale,
        comment=comment,
        specimen=case.specimen,
        lot=row["lot"],
        control=row["control"],
        marks=case.marks,
        scanned_at=manifest.started_at,
        standard_field_mm2=manifest.findings.standard_field_mm2,
        flags=manifest.flags,
        simulated=manifest.simulated,
        model=manifest.findings.model,
        software=smearscope.__version__,
    )
    record = signature.model_dump(mode="json")
    key = {"scan_id": case.scan_id, "revision": signature.revision}
    work.db.execute(signatures.insert().values(**key, user=work.user.name, record=record))
    state = control_state(row["control"], manifest, standing.result)
    if state == "failed" and row["control_state"] == "waived":
        state = "waived"
    case.change(
        state="signed",
        result=standing.result,
        revision=signature.revision,
        amendment=None,
        control_state=state,
    )
    outbox.post(work.db, signature, lab.channels)
    work.note("signed", case.scan_id, revision=signature.revision, result=standing.result)
    return signature


def begin_amendment(case: Case, version: int, reason: str) -> None:
    case.claim(version, "signed")
    case.change(state="amending", amendment=reason)
    case.work.note("amendment begun", case.scan_id, reason=reason)


def drop_amendment(case: Case, version: int) -> None:
    case.claim(version, "amending")
    signed = signature_of(case)
    case.set_marks(signed.marks)
    case.set_specimen(signed.specimen)
    if (signed.lot, signed.control) != (case.row["lot"], case.row["control"]):
        state = control_state(signed.control, case.manifest, signed.standing.result)
        case.change(lot=signed.lot, control=signed.control, control_state=state)
    case.change(state="signed", amendment=None)
    case.work.note("amendment dropped", case.scan_id)


def signature_of(case: Case, revision: int | None = None) -> Signature:
    """By default, the one in force."""
    for signature in reversed(case.signatures()):
        if revision in (None, signature.revision):
            return signature
    raise NotFoundError("There is no such signed result.")


def released(case: Case, revision: int | None = None) -> Signature:
    """For a laboratory system, which cannot be shown a warning."""
    signature = signature_of(case, revision)
    if case.held and signature.standing.conclusive:
        raise RefusedError("A control of this stain lot failed, so its results are held.")
    return signature
