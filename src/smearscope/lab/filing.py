"""Filing finished scan folders in the archive, where each becomes a case."""

import logging
from contextlib import suppress
from datetime import UTC, date, timedelta
from pathlib import Path

from sqlalchemy import Connection, Row, func, select

from smearscope.assays.catalogue import BY_EYE, rules_of
from smearscope.assays.rules import Review, machine_objects
from smearscope.atomic_files import make_private
from smearscope.errors import InputError, NotFoundError, SmearscopeError
from smearscope.lab.archive.audit import add_audit_entry, now
from smearscope.lab.archive.store import Archive
from smearscope.lab.archive.tables import audit, cases, holdings, marks, scans
from smearscope.lab.quality import lots
from smearscope.lab.quality.lots import control_state
from smearscope.lab.records import Details, Specimen
from smearscope.lab.review.case import RULES_VERSION, Case
from smearscope.lab.session import Transaction, program_session
from smearscope.lab.specimens import links
from smearscope.scans.checksums import scan_files
from smearscope.scans.folder import MANIFEST, read_manifest
from smearscope.scans.manifest import Manifest
from smearscope.scans.stain_lot import write_lot
from smearscope.text import identifier_key


class Filer:
    """Files whatever is new in a data folder, as often as it is asked to."""

    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        self._filed: set[str] | None = None

    def file_new_scans(self) -> list[str]:
        """File every finished scan that is not yet filed, and say why any could not be."""
        if self._filed is None:
            self._filed = self._begin()
        home, problems = self._archive.data / "scans", []
        names = {each.name for each in home.iterdir()} if home.exists() else set()
        manifests = (home / name / MANIFEST for name in names - self._filed if "." not in name)
        for manifest in sorted(
            filter(Path.exists, manifests), key=lambda file: file.stat().st_mtime
        ):
            try:
                file_scan(self._archive, manifest.parent)
                self._filed.add(manifest.parent.name)
            except InputError as error:
                problems.append(str(error))
        return problems

    def _begin(self) -> set[str]:
        """Tidy up after an upgrade, and return the folders that are filed already."""
        data = self._archive.data
        for name in ("scans", "batches"):
            make_private(data / name)
        with program_session(self._archive).transaction(writing=True) as tx:
            with suppress(OSError):  # a scan then takes the lot in use when it is filed
                write_lot(data, lots.in_use(tx.db))
            outdated = cases.c.state == "to review", cases.c.rules_version < RULES_VERSION
            for scan_id in tx.db.scalars(select(cases.c.scan_id).where(*outdated)).all():
                with suppress(InputError):  # its page will say what is wrong with it
                    Case(tx, scan_id).refresh_result()
            filed = select(scans.c.folder).join(cases)
            folders = tx.db.scalars(filed.where(scans.c.scan_id.in_(select(holdings.c.scan_id))))
            return {folder.removeprefix("scans/") for folder in folders}


def file_scan(archive: Archive, folder: Path) -> None:
    """File one scan. Filing it again changes nothing."""
    manifest = read_manifest(folder)
    findings, key = manifest.findings, {"scan_id": manifest.scan_id}
    try:
        with program_session(archive).transaction(writing=True) as tx:
            db = tx.db
            if not db.scalar(select(scans.c.scan_id).filter_by(**key)):
                known = (
                    vars(manifest)
                    | vars(findings)
                    | {"figures": rules_of(manifest.assay).figures(findings)}
                )
                known["folder"] = folder.relative_to(archive.data).as_posix()
                known["started_at"] = manifest.started_at.astimezone(UTC).replace(tzinfo=None)
                db.execute(scans.insert().values({each.name: known[each.name] for each in scans.c}))
            if not db.scalar(select(holdings.c.scan_id).filter_by(**key)):
                record_storage(db, manifest.scan_id, folder)
            if not db.scalar(select(cases.c.scan_id).filter_by(**key)):
                _open_case(tx, manifest)
    except SmearscopeError:
        raise
    except Exception as error:  # whatever is wrong with this scan must not stop the others
        logging.getLogger(__name__).debug("Could not file %s", folder, exc_info=error)
        raise InputError(f"{folder / MANIFEST}: damaged, and cannot be filed") from error


def record_storage(
    db: Connection, scan_id: str, folder: Path, instrument: str | None = None
) -> None:
    """Record what a scan's folder now holds, and which instrument first delivered it."""
    files = scan_files(folder).values()
    images = sum(file.suffix in (".jpg", ".png", ".tif") for file in files)
    sizes = {"images": images, "size_bytes": sum(file.stat().st_size for file in files)}
    if not db.execute(holdings.update().filter_by(scan_id=scan_id).values(sizes)).rowcount:
        db.execute(holdings.insert().values(scan_id=scan_id, instrument=instrument, **sizes))


def _open_case(tx: Transaction, manifest: Manifest) -> None:
    order, rules, items = manifest.order, rules_of(manifest.assay), machine_objects(manifest)
    broke_off = manifest.status in ("failed", "cancelled")
    has_result = not broke_off or any(each.machine != "rejected" for each in items)
    state = "re-analysis" if manifest.reanalysis_of else "to review" if has_result else "no result"
    earlier = _latest_read(tx, order.continues) if order and order.continues else None
    day = manifest.started_at.astimezone().date()
    registered = None if earlier else _registered_specimen(tx.db, manifest, day)
    tx.db.execute(
        cases.insert().values(
            scan_id=manifest.scan_id,
            slide_key=identifier_key(manifest.slide_id),
            started_at=manifest.started_at.astimezone(UTC).replace(tzinfo=None),
            day=day,
            aged_from=_earliest_possible_day(tx.db, day),
            assay=manifest.assay,
            state=state,
            result=rules.assess(manifest, Review(items)).result if has_result else None,
            continues=earlier and earlier.scan_id,
            specimen_id=earlier.row["specimen_id"]
            if earlier
            else registered and registered.specimen_id,
            version=int(bool(registered)),  # taking its details is a change, which a merge keeps
            revision=0,
            specimen={},
            search="",
        )
    )
    is_from_elsewhere = (manifest.source and not order) or manifest.reanalysis_of
    stained_here = rules.has_controls and not is_from_elsewhere
    case = Case(tx, manifest.scan_id)
    lot = lots.of_new_scan(tx.db, manifest.lot, case.instrument) if stained_here else None
    details = Details(
        specimen=Specimen.from_stored(registered.details if registered else {}),
        lot=lot,
        control=order.control if order else None,
        reading=manifest.protocol["reading"] if manifest.assay == BY_EYE else None,
    )
    case.put_in_force(earlier.in_force if earlier else details)
    if earlier and case.includes(earlier):
        _carry_verdicts(earlier, case)
    case.refresh_result()
    if earlier is None:
        case.change(control_state=control_state(case.row["control"], manifest, case.row["result"]))
    elif manifest.status == "complete" or case.includes(earlier):
        _supersede_earlier_reads(case)
    started_by = order.started_by if order else ""
    add_audit_entry(tx.db, started_by, "scan filed", manifest.scan_id, status=manifest.status)


def _registered_specimen(db: Connection, manifest: Manifest, day: date) -> Row | None:
    """Return the specimen whose details a new scan takes, if there is one."""
    if manifest.assay == BY_EYE:
        return links.row_of(db, manifest.protocol["specimen_id"])
    is_control = manifest.order and manifest.order.control
    if is_control or manifest.reanalysis_of or not rules_of(manifest.assay).has_controls:
        return None
    return links.awaiting_scan(db, manifest.slide_id, day)


def _latest_read(tx: Transaction, scan_id: str) -> Case | None:
    """Return the last read of a slide, so that what any of its reads saw is carried on."""
    with suppress(NotFoundError):
        first = Case(tx, scan_id)
        return [first, *first.later_reads()][-1]
    return None


def _carry_verdicts(earlier: Case, case: Case) -> None:
    """Copy verdicts to a read that begins with the same objects. Added ones are numbered last."""
    before, after = (len(each.manifest.findings.objects) for each in (earlier, case))
    for number, mark in earlier.marks.items():
        key = {"scan_id": case.scan_id, "number": number + (after - before) * (number >= before)}
        case.tx.db.execute(marks.insert().values(key | mark.model_dump()))


def _supersede_earlier_reads(case: Case) -> None:
    """Put a full read in the place of the unsigned reads that it continues."""
    tested_its_lot = False
    for earlier in case.earlier_reads():
        if earlier.row["state"] == "to review":
            tested_its_lot |= bool(earlier.row["control_state"])
            earlier.increment_version()
            earlier.change(state="superseded", control_state=None)
    if tested_its_lot:
        state = control_state(case.row["control"], case.manifest, case.row["result"])
        case.change(control_state=state)


def _earliest_possible_day(db: Connection, day: date) -> date | None:
    """Return the day that it must at least be, if the clock is behind the audit trail."""
    behind = (db.scalar(select(func.max(audit.c.at))) or now()) - now()
    return day + timedelta(behind.days + 1) if behind.days > 0 else None
