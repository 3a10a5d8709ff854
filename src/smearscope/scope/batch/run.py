"""Runs a batch. A bad slide is recorded and skipped, but a broken rig or a cancel stops it."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from smearscope.acquisition import handling
from smearscope.acquisition.early_stop import HeldError, explain
from smearscope.acquisition.operator import CancelledError, Operator
from smearscope.analysis.images import read_rgb
from smearscope.analysis.same_smear import same_smear
from smearscope.errors import InputError, SmearscopeError
from smearscope.scans.manifest import Order
from smearscope.scans.slides import OilRecord, ScanHistory
from smearscope.scans.stain_lot import read_lot
from smearscope.scope.batch.loads import plan_loads
from smearscope.scope.batch.repeats import Repeat, journal_for
from smearscope.scope.batch.worklist import Entry
from smearscope.scope.instrument import Instrument
from smearscope.scope.protocol import ScanProtocol
from smearscope.scope.result import Result
from smearscope.scope.simulation import Sample
from smearscope.scope.slide_job import ScanRequest, SlideJob, ask_for_slides, ask_for_wipe

_MOST_DEFECTS_IN_A_ROW = 3
_MOST_NAMED = 12
_RESUME = "Run the batch again to go on."


@dataclass(frozen=True)
class BatchRequest:
    """The slides of a batch, and how to read them."""

    name: str  # of the worklist
    entries: Sequence[Entry]
    protocol: ScanProtocol
    fields: int | None = None
    repeat: Repeat | None = None  # what to do with slides that an earlier batch has read
    oiled: bool | None = None  # overrules what the data folder records for these IDs
    order: Order | None = None


class Batch:
    """One run of a worklist."""

    def __init__(self, instrument: Instrument, request: BatchRequest, operator: Operator) -> None:
        """Check the whole worklist, and move nothing."""
        self._instrument, self._request, self._operator = instrument, request, operator
        request.protocol.plan_scan(request.fields)
        rig, entries = instrument.file.rig, request.entries
        if request.oiled:
            entries = [entry.model_copy(update={"oiled": True}) for entry in entries]
        # Only a loader has to be asked for its size. Connecting may home a stage.
        slots = len(rig.slide.slots_um)
        if rig.devices.loader:
            slots = instrument.microscope(operator).loader_slots
        self._loads = plan_loads(entries, slots, rig.objectives.detail.immersion == "oil")
        self._entries = [entry for load in self._loads for entry in load]
        self._by_hand = slots == 1 and not rig.devices.loader
        self._in_holder = len(rig.slide.slots_um) > 1
        for entry in entries:
            instrument.check_sample(self._sample(entry))
        self.journal = journal_for(
            instrument.data, request.name, request.protocol.assay, entries, request.repeat
        )
        self._microscope = instrument.microscope(operator)
        self._lot = read_lot(instrument.data)  # its slides were all stained before it began
        self._last_map: tuple[str, np.ndarray] | None = None
        self._defects = 0

    def presumed_oiled(self) -> list[str]:
        """Return the IDs that count as oiled only because an earlier job oiled such a slide."""
        return [
            entry.slide_id
            for entry in self._entries
            if not (entry.oiled or self.journal.has_scanned(entry.slide_id))
            and OilRecord(self._instrument.data, entry.slide_id).oiled
        ]

    def run(self) -> Iterator[dict[str, Any]]:
        """Yield a summary of each slide, in the worklist's order. Raise if it has to stop early."""
        for slide_id in self.presumed_oiled() if self._request.oiled is False else ():
            OilRecord(self._instrument.data, slide_id).set(False)
        self.journal.begin(self._request.name, self._entries)
        finished = set()
        for entry in self._entries:
            if result := self.journal.result_of(entry.slide_id):
                finished.add(entry.slide_id)
                self.journal.add(result.summary() | {"resumed": True})
                self._remember_map(result)
        self.journal.write_outputs()
        try:
            for load in self._loads:
                waiting = [entry for entry in load if entry.slide_id not in finished]
                yield from self._run_load(load, waiting)
            if len(finished) < len(self._entries):
                handling.unload(self._microscope)
        finally:
            with suppress(SmearscopeError):
                self._microscope.park()
        self.journal.end()

    def _remember_map(self, result: Result) -> None:
        if (record := result.manifest.map) and record.image:
            with suppress(InputError):  # the next slide is then checked by its label alone
                overview = read_rgb(result.folder / record.overview)
                self._last_map = result.manifest.slide_id, overview

    def _run_load(self, load: list[Entry], waiting: list[Entry]) -> Iterator[dict[str, Any]]:
        surveyed: dict[str, SlideJob] = {}
        try:
            if waiting:
                self._ask_for_wipe()
                self._ask_for(waiting)
            for entry in waiting if self._in_holder else ():  # all dry work before any oil
                job = surveyed[entry.slide_id] = self._survey(entry)
                if _stops_the_batch(job):
                    yield from self._finish(entry, surveyed.pop(entry.slide_id))
            for entry in load:
                if entry in waiting:
                    mapped = surveyed.pop(entry.slide_id, None)
                    yield from self._finish(entry, mapped or self._survey(entry))
                elif result := self.journal.result_of(entry.slide_id):
                    yield result.summary() | {"resumed": True}
        finally:
            for job in surveyed.values():
                job.abandon()

    def _ask_for(self, entries: list[Entry]) -> None:
        """Have a person load these slides. A batch of a single load is taken to be in place."""
        self._microscope.retract()
        if self._by_hand or len(self._loads) > 1:
            named = [f"{each.slide_id} in slot {each.slot}" for each in entries[:_MOST_NAMED]]
            more = " and the rest as listed" if entries[_MOST_NAMED:] else ""
            message = f"Load the next slides: {', '.join(named)}{more}."
            if self._by_hand:
                message = f"Put slide {entries[0].slide_id} on the stage."
            ask_for_slides(self._microscope, message, oiled=self._by_hand and entries[0].oiled)
        for entry in entries:
            self._instrument.note_loaded_slide(
                entry.slide_id, entry.slot, self._sample(entry), self._request.protocol.assay, True
            )

    def _survey(self, entry: Entry) -> SlideJob:
        self._operator.check()
        # A worklist can add oil to the record, and never take it away.
        request = ScanRequest(
            entry.slide_id,
            self._request.protocol,
            self._request.fields,
            oiled=entry.oiled or None,
            slot=entry.slot,
            batch_id=self.journal.batch_id,
            order=self._request.order,
            lot=self._lot,
        )
        data = self._instrument.data
        job = SlideJob(self._microscope, request, data, self._operator)
        self.journal.starting(entry.slide_id, job.folder.scan_id)
        scan = job.scan
        scan.survey()
        if scan.smear_map and not scan.early_stop:
            last, self._last_map = self._last_map, (entry.slide_id, scan.smear_map.colour)
            if last and same_smear(last[1], scan.smear_map.colour):
                twin = (
                    f"Its map matches that of slide {last[0]}: the slide may not have been changed."
                )
                scan.early_stop, self._last_map = explain(HeldError(twin)), last
        return job

    def _finish(self, entry: Entry, job: SlideJob) -> Iterator[dict[str, Any]]:
        dates = ScanHistory(self._instrument.data, entry.slide_id).dates()
        dates.pop(self.journal.batch_id, None)
        reused = f"This ID was scanned before, on {max(dates.values(), default='')}."
        result = job.finish([reused] if dates else [])
        summary = result.summary() | {"resumed": False}
        self.journal.add(summary)
        self.journal.write_outputs()
        yield summary
        early_stop = job.scan.early_stop
        is_defect = bool(early_stop and early_stop.status == "failed" and not early_stop.held)
        self._defects = self._defects + 1 if is_defect else 0
        if early_stop and early_stop.status == "cancelled":
            raise CancelledError(f"{early_stop.reason} {_RESUME}")
        self._ask_for_wipe()
        if early_stop and (early_stop.rig_fault or self._defects == _MOST_DEFECTS_IN_A_ROW):
            raise SmearscopeError(
                f"Stopped at slide {entry.slide_id}. {early_stop.reason} {_RESUME}"
            )

    def _ask_for_wipe(self) -> None:
        try:
            ask_for_wipe(self._microscope, self._instrument.data)
        except CancelledError as error:
            raise CancelledError(
                f"The wipe of the objective was not confirmed. {_RESUME}"
            ) from error

    def _sample(self, entry: Entry) -> Sample | None:
        place = f"{entry.place}: simulated_sample"
        return Sample(entry.sample, place=place) if entry.sample else None


def _stops_the_batch(job: SlideJob) -> bool:
    early_stop = job.scan.early_stop
    return bool(early_stop and (early_stop.rig_fault or early_stop.status == "cancelled"))
