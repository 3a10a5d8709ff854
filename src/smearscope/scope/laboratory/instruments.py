"""Microscopes on other computers: their keys, and the scans that they deliver."""

import secrets
import shutil
from pathlib import Path

from sqlalchemy import Connection, select, update

from smearscope.errors import InputError, NotFoundError, RefusedError
from smearscope.scope.archive.store import Archive, hold
from smearscope.scope.archive.tables import instruments
from smearscope.scope.assays.catalogue import rules_of
from smearscope.scope.laboratory.accounts import digest
from smearscope.scope.laboratory.desk import Work
from smearscope.scope.storage.durable import sync_files, sync_folder
from smearscope.scope.storage.folder import check_room, read_manifest
from smearscope.scope.uplink.wire import FileFacts, Offer, Wanted


def register(work: Work, name: str) -> str:
    """Gives its key, which replaces any earlier one."""
    key = secrets.token_urlsafe(32)
    if not work.db.execute(
        update(instruments).filter_by(name=name).values(digest=digest(key))
    ).rowcount:
        work.db.execute(instruments.insert().values(name=name, digest=digest(key)))
    work.note("instrument registered", instrument=name)
    return key


def revoke(work: Work, name: str) -> None:
    if not work.db.execute(update(instruments).filter_by(name=name).values(digest=None)).rowcount:
        raise NotFoundError(f"There is no instrument {name}.")
    work.note("instrument revoked", instrument=name)


def names(db: Connection) -> list[str]:
    return sorted(db.scalars(select(instruments.c.name).where(instruments.c.digest.is_not(None))))


def holder(archive: Archive, key: str) -> str | None:
    with archive.transaction() as db:
        return db.scalar(select(instruments.c.name).filter_by(digest=digest(key)))


def consider(archive: Archive, instrument: str, scan_id: str, offer: Offer) -> Wanted:
    """A scan takes its name only once every file is whole. One that is here is never replaced."""
    final = archive.data / "scans" / scan_id
    if not final.exists():
        draft, offsets = _draft(archive.data, instrument, scan_id), {}
        draft.mkdir(parents=True, exist_ok=True)
        for name, facts in offer.files.items():
            size_bytes = file.stat().st_size if (file := draft / name).is_file() else -1
            if size_bytes < facts.size_bytes or FileFacts.of(file) != facts:
                offsets[name] = max(size_bytes, 0) * (size_bytes < facts.size_bytes)
        if offsets:
            return Wanted(offsets=offsets)
        try:
            rules_of((manifest := read_manifest(draft)).assay)
            if manifest.scan_id != scan_id:
                raise InputError("The manifest is that of another scan.")
        except InputError:
            shutil.rmtree(draft)
            raise
        sync_files(draft)
        with archive.transaction(writing=True) as db:
            hold(db, scan_id, draft, instrument)
        final.parent.mkdir(exist_ok=True)
        draft.rename(final)
        sync_folder(final.parent)
    archive.ingest(final)
    return Wanted(offsets={})


def receive(
    data: Path, instrument: str, scan_id: str, name: str, offset: int, chunk: bytes
) -> None:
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
