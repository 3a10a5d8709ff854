"""Propose, approve and withdraw atlas entries. Only approved ones are found or trained on."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from sqlalchemy import func, select

from smearscope.analysis.cells.classifier import UNCLASSIFIED
from smearscope.errors import InputError, NotFoundError, RefusedError
from smearscope.frozen import Frozen
from smearscope.lab.archive.audit import now
from smearscope.lab.archive.tables import atlas
from smearscope.lab.atlas import samples
from smearscope.lab.quality import rechecks
from smearscope.lab.review.atlas_states import set_state
from smearscope.lab.review.case import Case
from smearscope.lab.session import Transaction, UserSession
from smearscope.text import Name, Remark, Words, identifier_key

SHOWN = [
    atlas.c[name] for name in ("id", "label", "diagnosis", "case_data", "case_name", "scan_id")
]
_MOST_BACILLI = 20  # of each verdict, from one slide


class Annotation(Frozen):
    """What a person states about an entry: its class, and what is known of its case."""

    label: Name
    diagnosis: Words = ""
    case_data: Remark = ""  # such as the immunophenotype


def propose(
    tx: Transaction,
    sample: samples.Sample,
    annotation: Annotation,
    case_name: str,
    origin: tuple[str, int] | None = None,
) -> int:
    """Add an entry that awaits approval, and return its ID.

    `origin` is a scan's ID and an object's number. That object's earlier entry is withdrawn.
    """
    if identifier_key(annotation.label) == UNCLASSIFIED:
        raise InputError("Give the cell a class first.")
    scan_id, number = origin or (None, None)
    if origin:
        set_state(tx, "withdrawn", atlas.c.scan_id == scan_id, atlas.c.number == number)
    vectors = {key: getattr(sample, key) for key in ("embedding", "signature")}
    values = vars(sample) | {
        k: v if v is None else v.astype("<f4").tobytes() for k, v in vectors.items()
    }
    values |= annotation.model_dump() | {
        "label": _known_class(tx, annotation.label) or annotation.label
    }
    values |= {"case_name": case_name, "scan_id": scan_id, "number": number}
    entry = atlas.insert().values(
        **values, digest=_digest(sample), state="proposed", serial=0, user=tx.user.name, at=now()
    )
    return tx.db.execute(entry.returning(atlas.c.id)).scalar_one()


def approve_cell(
    case: Case, number: int, sample: samples.Sample, annotation: Annotation, is_new_class: bool
) -> int:
    """Add a scanned cell to the atlas. Its class must be known, or be said to be new."""
    tx, own_classes = case.tx, case.manifest.findings.classes
    if sample.outline is None:
        raise RefusedError("Bacilli enter the atlas when their slide is signed.")
    if not ((item := case.item(number)).counts or item.undecided):
        raise RefusedError("This cell has been rejected, and so cannot enter the atlas.")
    if not ((label := _known_class(tx, annotation.label, own_classes)) or is_new_class):
        raise InputError(
            f"The atlas has no class {annotation.label}. Choose one it has, or tick “New class”."
        )
    annotation = annotation.model_copy(update={"label": label or annotation.label})
    entry = propose(tx, sample, annotation, case.row["slide_id"], (case.scan_id, number))
    decide(tx, [entry], approved=True)
    return entry


def classes(tx: Transaction) -> list[str]:
    """Return the classes of cell that the atlas has."""
    query = select(atlas.c.label).filter_by(kind="cell").where(atlas.c.state != "withdrawn")
    return sorted(tx.db.scalars(query.distinct()))


def _known_class(tx: Transaction, typed: str, others: Sequence[str] = ()) -> str | None:
    """Return a class as it is already spelt, so that one class never becomes two."""
    known = (*others, *classes(tx))
    return next((each for each in known if identifier_key(each) == identifier_key(typed)), None)


def contains(tx: Transaction, sample: samples.Sample) -> bool:
    """Say whether the atlas has this very picture already."""
    same = select(atlas.c.id).filter_by(digest=_digest(sample)).where(atlas.c.state != "withdrawn")
    return tx.db.scalar(same) is not None


def decide(tx: Transaction, ids: Sequence[int], approved: bool) -> None:
    """Approve the labels and outlines of these entries, or withdraw them."""
    tx.user.require("reviewer")
    state, open_states = (
        ("approved", ["proposed"]) if approved else ("withdrawn", ["proposed", "approved"])
    )
    if set_state(tx, state, atlas.c.id.in_(ids), atlas.c.state.in_(open_states)) < len(set(ids)):
        raise RefusedError("Someone has decided on one of these already. Reload the page.")
    tx.audit(f"atlas entries {state}", ids=list(ids))


def add_signed_bacilli(session: UserSession, scan_id: str) -> None:
    """Add to the atlas the hardest of the bacilli that a signer accepted and rejected."""
    with session.transaction() as tx:
        case, found = Case(tx, scan_id), []
        if case.rules.atlas_kind != "bacillus":
            return
        items = case.items()
        for verdict, label in (("accepted", "bacillus"), ("rejected", "not a bacillus")):
            judged = [item for item in items if item.verdict == verdict and item.machine]
            for item in sorted(judged, key=lambda each: abs((each.score or 0) - 0.5))[
                :_MOST_BACILLI
            ]:
                with suppress(InputError):  # its picture is gone
                    found.append((samples.of_object(case, item.number), label, item.number))
    with session.transaction(writing=True) as tx:
        latest = Case(tx, scan_id)
        if latest.row["state"] == "signed" and latest.items() == items:
            set_state(tx, "withdrawn", atlas.c.scan_id == scan_id)
            name = case.row["slide_id"]
            ids = [
                propose(tx, each, Annotation(label=label), name, (scan_id, n))
                for each, label, n in found
            ]
            set_state(tx, "approved", atlas.c.id.in_(ids))


def listing(
    tx: Transaction, state: str, label: str | None = None, limit: int = 200
) -> list[dict[str, Any]]:
    """Return the newest cells in a state."""
    query = (
        select(*SHOWN).filter_by(kind="cell", state=state).order_by(atlas.c.id.desc()).limit(limit)
    )
    return list(
        map(dict, tx.db.execute(query.filter_by(label=label) if label else query).mappings())
    )


def count_by_class(tx: Transaction) -> list[dict[str, Any]]:
    """Return the number of entries of each kind, state and class."""
    keys = atlas.c.kind, atlas.c.state, atlas.c.label
    query = select(*keys, func.count().label("entries")).where(atlas.c.state != "withdrawn")
    return list(map(dict, tx.db.execute(query.group_by(*keys).order_by(*keys)).mappings()))


def picture(tx: Transaction, entry: int) -> bytes:
    """Return an entry's picture as a JPEG, with its outline drawn."""
    query = select(atlas.c.picture, atlas.c.outline, atlas.c.case_name).filter_by(id=entry)
    row = tx.db.execute(query).first()
    if row is None or identifier_key(row.case_name) in rechecks.hidden_from(tx):
        raise NotFoundError("The atlas has no such entry.")
    return samples.with_outline(row.picture, row.outline)


def _digest(sample: samples.Sample) -> str:
    return hashlib.sha256(sample.picture).hexdigest()
