"""Manage the keys of microscopes on other computers, and receive the scans that they send."""

import secrets
import shutil
from collections.abc import Container
from pathlib import Path

from sqlalchemy import Connection, select, update

from smearscope.assays.catalogue import assay_named
from smearscope.atomic_files import make_private, private_folder, sync_file, sync_folder
from smearscope.errors import InputError, NotFoundError, RefusedError
from smearscope.lab.accounts import digest
from smearscope.lab.archive.store import Archive
from smearscope.lab.archive.tables import holdings, instruments
from smearscope.lab.filing import file_scan, record_storage
from smearscope.lab.session import Transaction
from smearscope.scans.checksums import Checksum
from smearscope.scans.folder import MANIFEST, check_room, read_manifest
from smearscope.scans.transfer import ARRIVING, Offer, Wanted, needed_to_begin_review
from smearscope.text import identifier_key

_WHOLE = ".whole"  # within a draft, the checked files of a scan that is not yet filed


def register(tx: Transaction, name: str, replace: bool) -> str:
    """Return a new key for a microscope, which ends any key that it had."""
    known = {identifier_key(each): each for each in names(tx.db)}
    if (name := known.get(identifier_key(name), name)) in known.values() and not replace:
        raise RefusedError(f"{name} has a key already. To make another, choose “Replace key”.")
    key = secrets.token_urlsafe(32)
    if not tx.db.execute(
        update(instruments).filter_by(name=name).values(digest=digest(key))
    ).rowcount:
        tx.db.execute(instruments.insert().values(name=name, digest=digest(key)))
    tx.audit("instrument registered", instrument=name)
    return key


def revoke(tx: Transaction, name: str) -> None:
    """Cancel a microscope's key."""
    if not tx.db.execute(update(instruments).filter_by(name=name).values(digest=None)).rowcount:
        raise NotFoundError(f"There is no instrument {name}.")
    tx.audit("instrument revoked", instrument=name)


def names(db: Connection) -> list[str]:
    """Return the names of the microscopes that have a key."""
    return sorted(db.scalars(select(instruments.c.name).where(instruments.c.digest.is_not(None))))


def name_of_key(archive: Archive, key: str) -> str | None:
    """Return the name of the microscope that this key belongs to, or None."""
    with archive.transaction() as db:
        return db.scalar(select(instruments.c.name).filter_by(digest=digest(key)))


def check_offer(archive: Archive, instrument: str, scan_id: str, offer: Offer) -> Wanted:
    """Return the files of an offered scan that are still wanted, and take those that are whole.

    The scan is filed as soon as its review can begin, and its other files join it as they arrive.
    A file that is here already is never replaced.
    """
    final, draft = archive.data / "scans" / scan_id, _draft(archive.data, instrument, scan_id)
    offsets = {}
    if not final.exists():
        offsets = _take_whole_files(private_folder(draft), home := draft / _WHOLE, offer)
        if not _can_be_reviewed(home, scan_id, offsets):
            return Wanted(offsets=offsets)
        with archive.transaction(writing=True) as db:
            record_storage(db, scan_id, home, instrument)
        private_folder(final.parent)
        home.rename(final)
        sync_folder(final.parent)
    elif draft.exists() and _delivered_by(archive, scan_id) == instrument:
        offsets = _take_whole_files(draft, final, offer)
        with archive.transaction(writing=True) as db:
            record_storage(db, scan_id, final)
    if not offsets and draft.exists():
        shutil.rmtree(draft)
    file_scan(archive, final)
    return Wanted(offsets=offsets)


def receive_chunk(
    data: Path, instrument: str, scan_id: str, name: str, offset: int, chunk: bytes
) -> None:
    """Write one piece of a file of an offered scan."""
    file = (draft := _draft(data, instrument, scan_id)) / name
    if not draft.exists() or offset > (file.stat().st_size if file.exists() else 0):
        raise RefusedError(
            "Offer the scan first, and send each file from the byte that is asked for."
        )
    check_room(data)
    file.parent.mkdir(exist_ok=True)
    with file.open("r+b" if offset else "wb") as stream:
        stream.seek(offset)
        stream.write(chunk)
        stream.truncate()


def _draft(data: Path, instrument: str, scan_id: str) -> Path:
    return data / ARRIVING / f"{scan_id}.{digest(instrument)[:12]}"


def _take_whole_files(draft: Path, home: Path, offer: Offer) -> dict[str, int]:
    """Move the files that match their checksums to `home`, and return where the rest go on."""
    offsets, changed = {}, set[Path]()
    for name, facts in offer.files.items():
        if (target := home / name).exists():
            continue
        size_bytes = file.stat().st_size if (file := draft / name).is_file() else -1
        if size_bytes < facts.size_bytes or Checksum.of_file(file) != facts:
            offsets[name] = max(size_bytes, 0) * (size_bytes < facts.size_bytes)
            continue
        make_private(file)
        sync_file(file)
        changed |= {private_folder(home), private_folder(target.parent)}
        file.rename(target)
    for folder in changed:
        sync_folder(folder)
    return offsets


def _can_be_reviewed(home: Path, scan_id: str, wanted: Container[str]) -> bool:
    """Say whether enough of a scan is here. One whose manifest is unfit is deleted and refused."""
    if MANIFEST in wanted:
        return False
    try:
        assay_named((manifest := read_manifest(home)).assay)
        if manifest.scan_id != scan_id:
            raise InputError("The manifest is that of another scan.")
    except InputError:
        shutil.rmtree(home.parent)
        raise
    return not any(name in wanted for name in needed_to_begin_review(manifest))


def _delivered_by(archive: Archive, scan_id: str) -> str | None:
    with archive.transaction() as db:
        return db.scalar(select(holdings.c.instrument).filter_by(scan_id=scan_id))
