"""Records a batch: its worklist, the scan of each slide, and its two output files."""

import csv
import json
import logging
import uuid
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

from smearscope.analysis.tables import inert_text, write_table
from smearscope.atomic_files import private_folder, write_whole
from smearscope.errors import InputError
from smearscope.frozen import Frozen
from smearscope.scans.folder import read_manifest
from smearscope.scope.batch.worklist import Entry
from smearscope.scope.result import Result
from smearscope.text import identifier_key

_RECORD, _SUMMARY = "batch.json", "summary.csv"
_COLUMNS = (
    *("slide_id", "slot", "status", "grade", "scale", "afb_count", "standard_fields"),
    *("doubtful_objects", "flags", "reason", "started_at", "simulated", "report", "headline"),
)


class BatchRecord(Frozen):
    """What `batch.json` holds."""

    number: int  # counts the data folder's batches, since the clock may be set back
    name: str  # of the worklist
    assay: str
    started_at: datetime
    slides: dict[str, str | None]  # the latest scan of each slide, by the key of its ID
    finished: bool = False  # every slide has been read, and its result has been given


class Journal:
    """Keeps a batch's record on disk.

    A scan's ID is noted before it starts, and only the scan's own folder says that it finished. So
    a crash can never lose a result, or cause a slide to be read twice.
    """

    def __init__(self, folder: Path, record: BatchRecord) -> None:
        self.folder, self.record, self.batch_id = folder, record, folder.name
        self.summary = folder / _SUMMARY
        self._lines: dict[str, dict[str, Any]] = {}

    @classmethod
    def stored(cls, data: Path) -> Iterator[Self]:
        """Yield the data folder's batches, newest first. One that is damaged is passed over."""
        found = []
        for folder in data.glob("batches/*"):
            with suppress(OSError, ValueError, LookupError, InputError):
                found.append(cls(folder, _read_record(folder)))
        found.sort(key=lambda each: (each.record.number, each.record.started_at))
        return reversed(found)

    @classmethod
    def new(cls, data: Path, name: str, assay: str) -> Self:
        """Return the journal of a new batch, which is not yet on disk."""
        number = 1 + max((each.record.number for each in cls.stored(data)), default=0)
        now = datetime.now(UTC)
        record = BatchRecord(number=number, name=name, assay=assay, started_at=now, slides={})
        return cls(data / "batches" / f"{number:05}-{uuid.uuid4().hex[:8]}", record)

    def begin(self, name: str, entries: Sequence[Entry]) -> None:
        """Record the worklist. Slides that this batch has already scanned keep their scans."""
        keys = [identifier_key(entry.slide_id) for entry in entries]
        self._lines = {
            key: {"slide_id": entry.slide_id, "slot": entry.slot, "status": "not scanned"}
            for key, entry in zip(keys, entries, strict=True)
        }
        private_folder(self.folder.parent)
        self._save(name=name, slides=dict.fromkeys(keys) | self.record.slides, finished=False)

    def has_scanned(self, slide_id: str) -> bool:
        """Say whether this batch has started a scan of a slide."""
        return bool(self.record.slides.get(identifier_key(slide_id)))

    def result_of(self, slide_id: str) -> Result | None:
        """Return a slide's result, unless it is unread or its scan failed or was cancelled."""
        if scan_id := self.record.slides.get(identifier_key(slide_id)):
            with suppress(InputError):  # the scan never finished, or has been lost
                manifest = read_manifest(folder := self.folder.parents[1] / "scans" / scan_id)
                if manifest.status in ("complete", "inadequate"):
                    return Result(manifest, folder)
        return None

    def starting(self, slide_id: str, scan_id: str) -> None:
        """Note a scan's ID before the scan starts."""
        self._save(slides=self.record.slides | {identifier_key(slide_id): scan_id})

    def add(self, summary: dict[str, Any]) -> None:
        """Add a scan's summary to the outputs."""
        line = {key: value for key, value in summary.items() if key != "fields"}
        self._lines[identifier_key(summary["slide_id"])] = line

    def end(self) -> None:
        """Mark the batch as finished if every slide has a result."""
        statuses = {line["status"] for line in self._lines.values()}
        self._save(finished=statuses <= {"complete", "inadequate"})

    def write_outputs(self) -> None:
        """Write `results.jsonl` and `summary.csv`."""
        lines = self._lines.values()
        scanned = "".join(json.dumps(line) + "\n" for line in lines if "scan_id" in line)
        rows = ([_cell(line.get(column)) for column in _COLUMNS] for line in lines)
        try:
            write_whole(self.folder / "results.jsonl", scanned.encode())
            write_table(self.summary, _COLUMNS, rows, "utf-8-sig")  # which Excel recognises
        except OSError as error:  # Windows cannot replace a file that a spreadsheet has open
            logging.getLogger(__name__).warning("%s is not up to date: %s", self.summary, error)

    def _save(self, **changes: Any) -> None:
        self.record = self.record.model_copy(update=changes)
        write_whole(self.folder / _RECORD, self.record.model_dump_json().encode())


def _read_record(folder: Path) -> BatchRecord:
    if (folder / _RECORD).exists():
        return BatchRecord.model_validate_json((folder / _RECORD).read_bytes())
    # Releases up to 0.3.0 kept only the summary, and a file for each row with its scan's ID.
    rows = list(csv.DictReader((folder / _SUMMARY).read_text("utf-8-sig").splitlines()))
    notes = {int(file.name): file.read_text("ascii") for file in folder.glob("scans/[0-9]*")}
    first = read_manifest(folder.parents[1] / "scans" / notes[1])
    slides = {
        identifier_key(row["slide_id"].removeprefix("'")): notes.get(number)
        for number, row in enumerate(rows, 1)
    }
    finished = all(row["status"] in ("complete", "inadequate") for row in rows)
    record = BatchRecord(
        number=0,
        name="",
        assay=first.assay,
        started_at=first.started_at,
        slides=slides,
        finished=finished,
    )
    write_whole(folder / _RECORD, record.model_dump_json().encode())
    return record


def _cell(value: object) -> object:
    value = " ".join(value) if isinstance(value, list) else value
    return inert_text(value) if isinstance(value, str) else value
