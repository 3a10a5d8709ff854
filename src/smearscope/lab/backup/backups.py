"""Backing up and restoring a data folder, whether or not a station is using it."""

from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

from sqlalchemy import select

from smearscope.atomic_files import private_folder, write_whole
from smearscope.errors import InputError, RefusedError, StorageError
from smearscope.lab.archive import databases, identity, merging, moving, snapshots
from smearscope.lab.archive.audit import COMMAND_LINE, add_audit_entry
from smearscope.lab.archive.databases import ARCHIVE
from smearscope.lab.archive.identity import BACKUP_MARKER
from smearscope.lab.archive.store import Archive, open_archive, open_database
from smearscope.lab.archive.tables import cases, holdings, scans
from smearscope.lab.backup import pruning, retention, status
from smearscope.lab.backup.scan_copies import Comparison, copy_scan
from smearscope.lab.filing import Filer
from smearscope.lab.session import Transaction, command_line_session
from smearscope.lab.specimens import links
from smearscope.progress import Progress, tracked
from smearscope.scans.folder import MANIFEST, finished_scans
from smearscope.scans.transfer import is_arriving

_SMALL_FILES = (
    *("oiled/*", "seen/*", "batches/**/*", "last-slides.json", "*.calibration.json"),
    # Which rig is connected is left out, so that a restored copy moves nothing until it is told to.
    *("rigs/*.toml", "rigs/*.calibration.json"),
)
_VERIFIED_BYTES = 2 * 10**9  # of the scans that a backup holds already, read through in each run
_MOST_NAMED = 3
_SIGNED_TWO_WAYS = (
    "Slide {} was signed one way here and another way in the backup. The result here stays in "
    "force, and its history shows the other."
)


@dataclass
class Report:
    """What a backup or a restore did, and what it could not do."""

    new_scans: int = 0
    repaired_files: int = 0
    archive_changed: bool = False
    is_copy: bool = False  # the restored archive is a copy of one that may still be live
    warnings: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # what is still missing or damaged

    def add(self, found: Comparison, scan: "_Filed | None") -> None:
        """Add the outcome of copying one scan."""
        self.new_scans += found.is_new
        self.repaired_files += len(found.repaired)
        if scan and found.lost:
            # An image that is gone for good must not fail every later backup.
            lines = self.problems if MANIFEST in found.lost else self.warnings
            lines.append(_describe(scan, found.lost, "both here and in the backup"))


@dataclass(frozen=True)
class _Filed:
    slide_id: str
    is_pruned: bool
    fields_deleted: bool
    size_bytes: int

    def should_have(self, name: str) -> bool:
        """Say whether a file belongs to this scan, and has not been deleted on purpose."""
        if self.is_pruned:
            return name in pruning.KEPT
        return not (self.fields_deleted and retention.is_field_image(name))


def prepare_folder(data: Path, backup: Path) -> None:
    """Mark an empty folder as a backup, or refuse one that cannot be."""
    if backup.is_relative_to(data) or data.is_relative_to(backup):
        raise InputError(f"{backup}: a backup must lie outside the data folder")
    if not (backup / BACKUP_MARKER).exists() and backup.exists() and any(backup.iterdir()):
        raise InputError(f"{backup}: holds other files; name an empty folder or an earlier backup")
    (private_folder(backup) / BACKUP_MARKER).touch()


def back_up(data: Path, backup: Path, progress: Progress, user: str = COMMAND_LINE) -> Report:
    """Make a backup, or bring an earlier one up to date. The data folder may be read-only."""
    prepare_folder(data, backup)
    report = Report()
    with suppress(StorageError, OSError), open_archive(data) as live:  # it may be full or read-only
        report.warnings += Filer(live).file_new_scans()
        with live.transaction(writing=True) as db:
            add_audit_entry(db, user, "backup begun", to=str(backup))
    # The archive is copied first and put in place last, so it never names a scan that is missing.
    with snapshots.scratch_folder(backup) as scratch:
        with snapshots.snapshot(data, scratch / "new", progress) as draft:
            _check_contains_backup(draft, data, backup, private_folder(scratch / "old"))
            with draft.transaction(writing=True) as db:
                identity.mark_as_backup(db)
            filed = _filed_scans(draft)
        _back_up_scans(data, backup, filed, report, progress)
        _copy_small_files(data, backup, overwrite=True)
        if not snapshots.is_sound(scratch / "new" / ARCHIVE, scratch):
            raise StorageError(
                f"The archive was damaged as it was copied to {backup}. Check that disk."
            )
        snapshots.put_in_place(scratch / "new", backup)
    with (
        suppress(StorageError, OSError),
        open_archive(data) as live,
        live.transaction(writing=True) as db,
    ):
        status.record_backup(db, report.problems, report.warnings)
    return report


def restore(backup: Path, data: Path, station_is_running: bool, progress: Progress) -> Report:
    """Bring back whatever the data folder lacks. Its own work is never overwritten."""
    if not ((backup / BACKUP_MARKER).exists() and (backup / ARCHIVE).exists()):
        raise InputError(f"{backup}: not a finished backup")
    identity.refuse_backup(data)
    report = Report()
    with (
        snapshots.scratch_folder(data) as scratch,
        snapshots.snapshot(backup, scratch, progress) as source,
    ):
        _restore_archive(source, data, station_is_running, report, progress)
    with open_archive(data) as archive:
        filed, home = _filed_scans(archive), private_folder(data / "scans")
        names = sorted(filed.keys() | {each.name for each in finished_scans(backup)})
        for name in tracked(progress, "Restoring scans", names):
            wanted = filed[name].should_have if name in filed else None
            report.add(
                copy_scan(backup / "scans" / name, home / name, True, wanted), filed.get(name)
            )
        _copy_small_files(backup, data, overwrite=False)
        report.warnings += _file_unknown_scans(archive)
        with archive.transaction(writing=True) as db:
            changed = report.archive_changed
            add_audit_entry(
                db, COMMAND_LINE, "backup restored", source=str(backup), archive=changed
            )
            report.is_copy = not identity.is_live(db, data)
    return report


def adopt(data: Path) -> None:
    """Make a data folder's archive the live one, or start a new one if it has no sound one."""
    identity.refuse_backup(data)
    url = databases.url_of(data)
    with snapshots.scratch_folder(data) as scratch:
        if databases.is_sqlite(url) and not snapshots.is_sound(data / ARCHIVE, scratch):
            moving.set_aside(data)
    with open_database(data, url) as archive:
        with archive.transaction(writing=True) as db:
            identity.make_live(db, data, COMMAND_LINE)
        _file_unknown_scans(archive)


def _file_unknown_scans(archive: Archive) -> list[str]:
    """File the scans that an archive lacks, and return why any could not be.

    They may have been signed in the archive that was lost, so their age for pruning starts now.
    """
    with archive.transaction() as db:
        known = set(db.scalars(select(cases.c.scan_id)))
    problems = Filer(archive).file_new_scans()
    with archive.transaction(writing=True) as db:
        for scan_id in set(db.scalars(select(cases.c.scan_id))) - known:
            db.execute(cases.update().filter_by(scan_id=scan_id).values(aged_from=date.today()))
    return problems


def _restore_archive(
    source: Archive, data: Path, station_is_running: bool, report: Report, progress: Progress
) -> None:
    url = databases.url_of(data)
    if databases.is_sqlite(url) and not snapshots.is_sound(data / ARCHIVE, source.data):
        if station_is_running:
            raise RefusedError("The archive is missing or damaged. Stop the station first.")
        if (aside := moving.set_aside(data)).exists():
            report.warnings.append(f"The damaged archive is kept as {aside}.")
    with open_database(data, url) as target:
        with target.transaction() as db:
            is_empty = moving.is_empty(db)
        if is_empty:
            with source.transaction(writing=True) as db:
                identity.suspend_messages(db)
            moving.copy_archive(source, target, progress)
        with source.transaction() as old, target.transaction(writing=True) as db:
            report.archive_changed = is_empty or not merging.contains(db, old)
            if report.archive_changed and not is_empty:
                report.problems += [
                    _SIGNED_TWO_WAYS.format(each) for each in merging.merge(old, db)
                ]
                links.reconcile(Transaction(db, data, command_line_session(target).user))
            identity.mark_folder(db, data)


def _back_up_scans(
    data: Path, backup: Path, filed: dict[str, _Filed], report: Report, progress: Progress
) -> None:
    """Copy what is new or differs. Each run also reads through the next of the older scans."""
    marker, home = backup / BACKUP_MARKER, private_folder(backup / "scans")
    names = sorted(filed.keys() | {each.name for each in finished_scans(data)})
    last_verified, left_bytes = marker.read_text("ascii", "replace"), _VERIFIED_BYTES
    names.sort(key=lambda name: name <= last_verified)
    for name in tracked(progress, "Copying scans", names):
        scan, thorough = filed.get(name), left_bytes > 0
        wanted = scan.should_have if scan else None
        is_whole = not is_arriving(data, name)  # or else what it lacks is not lost
        found = copy_scan(data / "scans" / name, home / name, thorough, wanted)
        report.add(found, scan if is_whole else None)
        if thorough:
            last_verified, left_bytes = name, left_bytes - (scan.size_bytes if scan else 0)
        if scan and found.bad_in_source:
            where = "here, but sound in the backup; run `smearscope restore`"
            report.problems.append(_describe(scan, found.bad_in_source, where))
    write_whole(marker, last_verified.encode("ascii", "replace"))


def _check_contains_backup(draft: Archive, data: Path, backup: Path, scratch: Path) -> None:
    """Refuse to replace a backup's archive with one that lacks any of its work."""
    if not snapshots.is_sound(backup / ARCHIVE, scratch):
        moving.set_aside(backup)
        return
    with (
        snapshots.snapshot(backup, scratch, lambda *_: None) as old,
        old.transaction() as theirs,
        draft.transaction() as db,
    ):
        if not merging.contains(db, theirs):
            raise InputError(
                f"{backup}: holds work that {data} lacks, such as signed results that it never "
                "had. Restore from it first, or name another folder."
            )


def _filed_scans(archive: Archive) -> dict[str, _Filed]:
    """Return the archive's scans by the names of their folders."""
    query = select(
        scans.c.folder,
        scans.c.slide_id,
        cases.c.state,
        cases.c.fields_deleted,
        holdings.c.size_bytes,
    )
    query = query.select_from(
        scans.join(cases).outerjoin(holdings, holdings.c.scan_id == scans.c.scan_id)
    )
    with archive.transaction() as db:
        return {
            Path(folder).name: _Filed(slide_id, state == "pruned", fields_deleted, size_bytes or 0)
            for folder, slide_id, state, fields_deleted, size_bytes in db.execute(query)
        }


def _copy_small_files(source: Path, target: Path, overwrite: bool) -> None:
    for file in (file for pattern in _SMALL_FILES for file in source.glob(pattern)):
        copy = target / file.relative_to(source)
        if file.is_file() and not file.name.startswith("."):
            content = file.read_bytes()
            if not copy.exists() or (overwrite and copy.read_bytes() != content):
                write_whole(copy, content)


def _describe(scan: _Filed, names: list[str], where: str) -> str:
    more = f" and {len(names) - _MOST_NAMED} more" if names[_MOST_NAMED:] else ""
    files = ", ".join(names[:_MOST_NAMED]) + more
    return f"Slide {scan.slide_id}: {files}: missing or damaged {where}."
