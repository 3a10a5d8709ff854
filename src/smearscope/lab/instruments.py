"""Manage the keys of microscopes on other computers, and receive the scans that they send."""

import secrets
import shutil
from pathlib import Path

from sqlalchemy import Connection, select, update

from smearscope.assays.catalogue import assay_named
from smearscope.atomic_files import private_folder, sync_files, sync_folder
from smearscope.errors import InputError, NotFoundError, RefusedError
from smearscope.lab.accounts import digest
from smearscope.lab.archive.store import Archive
from smearscope.lab.archive.tables import instruments
from smearscope.lab.filing import file_scan, record_storage
from smearscope.lab.session import Transaction
from smearscope.scans.checksums import Checksum
from smearscope.scans.folder import check_room, read_manifest
from smearscope.scans.transfer import Offer, Wanted
from smearscope.text import identifier_key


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
    """Return the files of an offered scan that are still wanted, and file it once none is.

    A scan that is here already is never replaced.
    """
    final = archive.data / "scans" / scan_id
    if not final.exists():
        draft, offsets = _draft(archive.data, instrument, scan_id), {}
        private_folder(draft)
        for name, facts in offer.files.items():
            size_bytes = file.stat().st_size if (file := draft / name).is_file() else -1
            if size_bytes < facts.size_bytes or Checksum.of_file(file) != facts:
                offsets[name] = max(size_bytes, 0) * (size_bytes < facts.size_bytes)
        if offsets:
            return Wanted(offsets=offsets)
        try:
            assay_named((manifest := read_manifest(draft)).assay)
            if manifest.scan_id != scan_id:
                raise InputError("The manifest is that of another scan.")
        except InputError:
            shutil.rmtree(draft)
            raise
        sync_files(draft)
        with archive.transaction(writing=True) as db:
            record_storage(db, scan_id, draft, instrument)
        private_folder(final.parent)
        draft.rename(final)
        sync_folder(final.parent)
    file_scan(archive, final)
    return Wanted(offsets={})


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
    return data / "arriving" / f"{scan_id}.{digest(instrument)[:12]}"
