"""Make the daily backup and apply the retention rule, with no terminal."""

import math
import time
from datetime import timedelta
from pathlib import Path

from smearscope.errors import InputError, RefusedError, SmearscopeError
from smearscope.lab import settings
from smearscope.lab.archive import identity
from smearscope.lab.archive.audit import now
from smearscope.lab.archive.store import Archive
from smearscope.lab.backup import backups, retention, status
from smearscope.lab.session import Transaction, program_session

_BACKUP_EVERY = timedelta(hours=23)  # so that it does not drift past the end of the working day
_CHECK_S, _RETRY_S = 60, 1800


def save_plan(tx: Transaction, change: status.UpkeepPlan) -> bool:
    """Change whichever choices are given, and say whether a new backup folder was prepared."""
    old = status.plan(tx.db)
    new = old.model_copy(update=change.model_dump(exclude_unset=True))
    # Windows puts quotation marks around a path that is copied.
    new = new.model_copy(update={"backup_folder": new.backup_folder.strip(' "')})
    if is_new_folder := new.backup_folder not in ("", old.backup_folder):
        if not ((folder := Path(new.backup_folder)).is_absolute() and folder.parent.is_dir()):
            raise InputError(
                f"{folder}: give the whole path of a folder, on a disk that is connected to the "
                "station's computer."
            )
        try:
            backups.prepare_folder(tx.data, folder.resolve())
        except OSError as error:
            raise InputError(f"{folder}: the station cannot write there.") from error
    settings.write_value(tx.db, status.PLAN_KEY, new.model_dump())
    tx.audit("upkeep changed", **new.model_dump())
    return is_new_folder


class Upkeep:
    """The station's background job. Each call does whatever is due."""

    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        self.progress: str | None = None  # while a backup is asked for or under way
        self._is_asked, self._next_check_s, self._next_retention_s = False, -math.inf, -math.inf

    def back_up_next(self) -> None:
        """Have the next call make a backup, whether or not one is due."""
        self._is_asked, self.progress = True, self.progress or "Starting"

    def ask_for_backup(self, tx: Transaction) -> None:
        """Take a person's request for a backup, or say why there can be none."""
        if not status.plan(tx.db).backup_folder:
            raise RefusedError("Choose a folder for the backup first.")
        if not identity.is_live(tx.db, tx.data):
            raise RefusedError("This is a copy of the archive, and must not replace its backup.")
        self.back_up_next()
        tx.audit("backup asked for")

    def __call__(self) -> None:
        if not self._is_asked and time.monotonic() < self._next_check_s:
            return
        is_asked, self._is_asked = self._is_asked, False
        self._next_check_s = time.monotonic() + _CHECK_S
        try:
            self._do_what_is_due(is_asked)
        finally:
            self.progress = None

    def _do_what_is_due(self, is_asked: bool) -> None:
        with self._archive.transaction() as db:
            plan, last = status.plan(db), status.last_backup(db)
            if not identity.is_live(db, self._archive.data):
                return
        is_old = not last.succeeded_at or abs(now() - last.succeeded_at) > _BACKUP_EVERY
        if plan.backup_folder and (is_asked or is_old or last.problems):
            self._back_up(Path(plan.backup_folder))
        if plan.keep_negatives_days and time.monotonic() > self._next_retention_s:
            self._next_retention_s = time.monotonic() + _BACKUP_EVERY.total_seconds()
            retention.delete_old_fields(program_session(self._archive), plan.keep_negatives_days)

    def _back_up(self, folder: Path) -> None:
        try:
            # Otherwise the folder of an unplugged disk would be made anew, on the station's own.
            if not identity.is_backup(folder):
                raise InputError(f"The backup folder {folder} is not there. Connect its disk.")
            problems = backups.back_up(
                self._archive.data, folder.resolve(), self._show, ""
            ).problems
        except (SmearscopeError, OSError) as error:
            with self._archive.transaction(writing=True) as db:
                status.record_backup(db, problems := [str(error)], [])
        if problems:
            self._next_check_s = time.monotonic() + _RETRY_S

    def _show(self, step: str, done: float, total: float | None, note: str = "") -> None:
        self.progress = f"{step}: {done:.0f} of {total:.0f}" if total else step
