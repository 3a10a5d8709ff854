"""Sign and amend results. A signed result stands until another is signed in its place."""

from datetime import UTC, datetime

from smearscope.errors import ForbiddenError, InputError, RefusedError
from smearscope.frozen import Frozen
from smearscope.lab import settings
from smearscope.lab.archive.tables import signatures
from smearscope.lab.messages import outbox
from smearscope.lab.quality.lots import control_state
from smearscope.lab.records import Signature
from smearscope.lab.review import judging
from smearscope.lab.review.case import Case
from smearscope.scans.checksums import Checksum
from smearscope.scans.folder import MANIFEST
from smearscope.text import Remark
from smearscope.version import VERSION


class Signing(Frozen):
    """What a signer chooses. In an amendment, whatever is not given stays as last signed."""

    unfit: bool | None = None  # the slide or its stain supports no result
    comment: Remark | None = None
    wording: str | None = None  # of the result that the signer saw; any other is refused


def sign(case: Case, version: int, signing: Signing) -> Signature:
    """Sign a slide's result as the current person, and queue its messages."""
    case.begin_change(version)
    tx, row, manifest, details = case.tx, case.row, case.manifest, case.details
    unfit = case.was_signed_unfit if signing.unfit is None else signing.unfit
    if (comment := signing.comment) is None:
        comment = (
            case.signature().comment if row["revision"] and unfit == case.was_signed_unfit else ""
        )
    outcome, lab = case.outcome(unfit), settings.load(tx.db)
    if signing.wording not in (None, outcome.wording):
        raise RefusedError(f"The result is now “{outcome.wording}”. Reload, and look at it again.")
    if outcome.assessment.obstacle:
        raise RefusedError(outcome.assessment.obstacle)
    if unfit and not comment:
        raise InputError("Say in the comment why this slide can have no result.")
    signature = Signature(
        **dict(outcome),
        **dict(details),
        scan_id=case.scan_id,
        slide_id=manifest.slide_id,
        assay=manifest.assay,
        revision=row["revision"] + 1,
        amendment=row["amendment"],
        signed_at=datetime.now(UTC),
        signer=tx.user.full_name,
        laboratory=lab.name,
        comment=comment,
        marks=case.marks,
        unfit=unfit,
        earlier=case.as_reviewed().earlier,
        manifest_sha256=Checksum.of_file(case.folder / MANIFEST).sha256,
        scanned_at=manifest.started_at,
        standard_field_mm2=manifest.findings.standard_field_mm2,
        flags=manifest.flags,
        simulated=manifest.simulated,
        model=manifest.findings.model,
        software=VERSION,
    )
    key, result = (
        {"scan_id": case.scan_id, "revision": signature.revision},
        outcome.assessment.result,
    )
    record = signature.model_dump(mode="json")
    tx.db.execute(signatures.insert().values(**key, user=tx.user.name, record=record))
    state = control_state(details.control, manifest, result)
    if state == "failed" and row["control_state"] == "waived" and details.lot == row["lot"]:
        state = "waived"
    case.change(result=result, revision=signature.revision, control_state=state)
    case.put_in_force(details)
    _close(case)
    outbox.queue_result(tx.db, signature, lab.channels)
    tx.audit("signed", case.scan_id, revision=signature.revision, result=result)
    return signature


def begin_amendment(case: Case, version: int, reason: str) -> None:
    """Reopen a signed slide. Its result stays in force until the next signature."""
    case.begin_change(version, "signed")
    case.change(state="amending", amendment=reason, amended_by=case.tx.user.name)
    case.tx.audit("amendment begun", case.scan_id, reason=reason)


def may_drop_amendment(case: Case) -> bool:
    """Say whether the current person began this amendment, or is an administrator."""
    user = case.tx.user
    return case.row["amended_by"] == user.name or user.has("administrator")


def drop_amendment(case: Case, version: int) -> None:
    """Put the verdicts and the details back as they were signed."""
    case.begin_change(version, "amending")
    if not may_drop_amendment(case):
        raise ForbiddenError(
            f"This amendment was begun by {case.row['amended_by']}. Only they or an "
            "administrator can drop it."
        )
    signed = case.signature().marks
    changed = (n for n in case.marks.keys() | signed.keys() if case.marks.get(n) != signed.get(n))
    judging.set_marks(case, {number: signed.get(number) for number in changed})
    case.tx.audit("amendment dropped", case.scan_id, reason=case.row["amendment"])
    _close(case)


def result_to_send(case: Case, revision: int | None = None) -> Signature:
    """Return a signed result for a laboratory system, or refuse if its stain lot is held."""
    signature = case.signature(revision)
    if case.is_held and signature.is_conclusive:
        raise RefusedError("A control of this stain lot failed, so its results are held.")
    return signature


def _close(case: Case) -> None:
    case.change(state="signed", amendment=None, amended_by=None, draft=None)
    case.refresh_result()
