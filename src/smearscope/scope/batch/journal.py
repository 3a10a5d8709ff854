"""Which slides of a batch are finished, and its two output files."""

import hashlib
import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from smearscope.analysis.tables import inert_text, write_table
from smearscope.scope.batch.worklist import Entry
from smearscope.scope.result import Result
from smearscope.scope.storage.durable import write_whole
from smearscope.scope.storage.folder import read_manifest

_COLUMNS = (
    *("slide_id", "slot", "status", "grade", "scale", "afb_count", "standard_fields"),
    *("doubtful_objects", "flags", "reason", "started_at", "simulated", "report", "headline"),
)


class Journal:
    """A scan's ID is noted before it starts. Only the scan's own folder says that it finished.

    So no moment exists at which a crash could lose a result, or make it be taken twice.
    """

    def __init__(self, data: Path, name: str, entries: Sequence[Entry], afresh: bool) -> None:
        """A worklist is known by its name and its IDs: another day's may share either."""
        self._rows = {entry.slide_id: row for row, entry in enumerate(entries, 1)}
        key = hashlib.sha256(json.dumps([name, *self._rows]).encode()).hexdigest()[:16]
        endings = (each.name.removeprefix(f"{key}-") for each in data.glob(f"batches/{key}-*"))
        latest = max((int(each) for each in endings if each.isdigit()), default=0)
        self.batch_id = f"{key}-{max(latest + afresh, 1)}"
        self.folder = data / "batches" / self.batch_id
        self.summary = self.folder / "summary.csv"
        self._data = data
        self._lines = {
            entry.slide_id: {"slot": entry.slot, "status": "not scanned"} for entry in entries
        }
        (self.folder / "scans").mkdir(parents=True, exist_ok=True)

    def finished(self, entry: Entry) -> Result | None:
        """A slide that failed, was held or was cancelled is not finished."""
        note = self._note(entry)
        folder = self._data / "scans" / note.read_text("ascii") if note.exists() else None
        if folder is None or not folder.exists():
            return None
        manifest = read_manifest(folder)
        return Result(manifest, folder) if manifest.status in ("complete", "inadequate") else None

    def starting(self, entry: Entry, scan_id: str) -> None:
        write_whole(self._note(entry), scan_id.encode())

    def add(self, summary: dict[str, Any]) -> None:
        self._lines[summary["slide_id"]] = {k: v for k, v in summary.items() if k != "fields"}

    def write(self) -> None:
        lines = [{"slide_id": slide_id} | line for slide_id, line in self._lines.items()]
        scanned = "".join(json.dumps(line) + "\n" for line in lines if "scan_id" in line)
        rows = ([_cell(line.get(column)) for column in _COLUMNS] for line in lines)
        try:
            write_whole(self.folder / "results.jsonl", scanned.encode())
            write_table(self.summary, _COLUMNS, rows, "utf-8-sig")  # which Excel recognises
        except OSError as error:  # Windows cannot replace a file that a spreadsheet has open
            logging.getLogger(__name__).warning("%s is not up to date: %s", self.summary, error)

    def _note(self, entry: Entry) -> Path:
        return self.folder / "scans" / str(self._rows[entry.slide_id])


def _cell(value: object) -> object:
    value = " ".join(value) if isinstance(value, list) else value
    return inert_text(value) if isinstance(value, str) else value
