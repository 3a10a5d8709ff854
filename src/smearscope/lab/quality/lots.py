"""Manage stain lots. A failed control holds its lot's results until a reviewer releases them."""

from typing import Any

from sqlalchemy import Connection, func, select, update

from smearscope.assays.catalogue import rules_of
from smearscope.errors import InputError, RefusedError
from smearscope.lab.archive.audit import now
from smearscope.lab.archive.tables import cases, lots
from smearscope.lab.records import Details
from smearscope.lab.session import Transaction
from smearscope.scans.manifest import Control, Manifest
from smearscope.scans.stain_lot import write_lot
from smearscope.text import identifier_key


def in_use(db: Connection, instrument: str = "") -> str | None:
    """Return the lot that was opened last for a microscope or, if it has none, for the station."""
    latest = select(lots.c.name).order_by(lots.c.serial.desc()).limit(1)
    own = instrument and db.scalar(latest.filter_by(instrument=instrument))
    return own or db.scalar(latest.filter_by(instrument=None))


def spellings(db: Connection, *names: str) -> list[str]:
    """Return the stored names of these lots. Older releases could store one lot in two ways."""
    keys = set(map(identifier_key, names))
    stored = db.scalars(select(lots.c.name).order_by(lots.c.serial.desc())) if keys else ()
    return [name for name in stored if identifier_key(name) in keys]


def find(db: Connection, name: str) -> str:
    """Return a lot's name as it is stored."""
    if not (found := spellings(db, name)):
        raise InputError(f"There is no stain lot {name}. A new one is opened on the Quality page.")
    return name if name in found else found[0]


def held_lots(db: Connection) -> set[str]:
    """Return the lots that have a failed control which nobody has released."""
    failed = db.scalars(select(cases.c.lot).filter_by(control_state="failed"))
    return set(spellings(db, *filter(None, failed)))


def is_result_held(db: Connection, details: Details) -> bool:
    """Say whether a slide's result is held. That of a control never is."""
    return bool(details.lot) and not details.control and details.lot in held_lots(db)


def control_state(control: Control | None, manifest: Manifest, result: str | None) -> str | None:
    """Say whether a control passed or failed. A scan that broke off says nothing of the stain."""
    if control is None or manifest.status in ("failed", "cancelled"):
        return None
    return "passed" if rules_of(manifest.assay).control_passes(control, result) else "failed"


def open_lot(tx: Transaction, name: str, instrument: str = "") -> None:
    """Put a lot, new or old, into use at a site. Its scans belong to that lot from now on."""
    serial = (tx.db.scalar(select(func.max(lots.c.serial))) or 0) + 1
    if known := spellings(tx.db, name):
        name = known[0]
        if (
            owner := tx.db.scalar(select(lots.c.instrument).filter_by(name=name)) or ""
        ) != instrument:
            raise RefusedError(
                f"Lot {name} belongs to {owner or 'the station'}. Each site tests its own stain, "
                "so give this one another number, such as one with the site's name in it."
            )
        tx.db.execute(update(lots).filter_by(name=name).values(opened_at=now(), serial=serial))
    else:
        tx.db.execute(
            lots.insert().values(
                name=name, opened_at=now(), serial=serial, instrument=instrument or None
            )
        )
    tx.audit("lot opened", lot=name, instrument=instrument or None)
    write_lot(tx.data, in_use(tx.db))


def of_new_scan(db: Connection, recorded: str | None, instrument: str) -> str | None:
    """Return the lot that a scan recorded at its start or, if it has none, the lot in use."""
    if recorded is None:
        return in_use(db, instrument)
    if not spellings(db, recorded):  # it was opened after the backup that has been restored
        serial = (db.scalar(select(func.min(lots.c.serial))) or 0) - 1
        db.execute(
            lots.insert().values(
                name=recorded, opened_at=now(), serial=serial, instrument=instrument or None
            )
        )
    return find(db, recorded)


def release(tx: Transaction, name: str, reason: str) -> None:
    """Set a lot's failed controls aside, so that its results can be signed and sent."""
    failed = cases.c.lot.in_(spellings(tx.db, name)), cases.c.control_state == "failed"
    if not tx.db.execute(update(cases).where(*failed).values(control_state="waived")).rowcount:
        raise RefusedError(f"Lot {name} is not held.")
    tx.audit("lot released", lot=name, reason=reason)


def overview(db: Connection) -> list[dict[str, Any]]:
    """Return every lot with its controls and its state, the latest first."""
    rows = db.execute(
        select(lots.c.name, lots.c.opened_at, lots.c.instrument).order_by(lots.c.serial.desc())
    )
    controls: dict[str, list[dict[str, Any]]] = {}
    columns = (cases.c[name] for name in ("scan_id", "lot", "day", "control", "control_state"))
    tested = cases.c.control_state.in_(["passed", "failed", "waived"]), cases.c.lot.is_not(None)
    for control in db.execute(select(*columns).where(*tested).order_by(cases.c.started_at)):
        controls.setdefault(identifier_key(control.lot), []).append(control._asdict())
    found = [
        {**row._asdict(), "controls": controls.get(identifier_key(row.name), [])} for row in rows
    ]
    latest = {lot["instrument"]: lot["name"] for lot in reversed(found)}.values()
    return [
        lot | {"state": _state(lot["controls"]), "in_use": lot["name"] in latest} for lot in found
    ]


def _state(controls: list[dict[str, Any]]) -> str:
    states = {each["control_state"] for each in controls}
    if states & {"failed", "waived"}:
        return "held" if "failed" in states else "released"
    return ("untested", "half tested", "passed")[len({each["control"] for each in controls})]
