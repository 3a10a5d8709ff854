"""Run a batch. A bad slide is recorded and passed; a broken rig or a cancel stops it."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from smearscope.analysis.images import read_rgb
from smearscope.analysis.same_smear import same_smear
from smearscope.drivers.hands import Chore
from smearscope.errors import SmearscopeError
from smearscope.scope.acquisition import handling
from smearscope.scope.acquisition.endings import HeldError, explain
from smearscope.scope.acquisition.operator import CancelledError, Operator
from smearscope.scope.assays.scanning import prepare
from smearscope.scope.batch.journal import Journal
from smearscope.scope.batch.loads import plan_loads
from smearscope.scope.batch.worklist import Entry
from smearscope.scope.instrument import Instrument
from smearscope.scope.protocol import ScanProtocol
from smearscope.scope.reading import Reading, Request, ask_for_wipe
from smearscope.scope.result import Result
from smearscope.scope.simulation import Sample
from smearscope.scope.storage.manifest import Order
from smearscope.scope.storage.slides import Sightings

_MOST_DEFECTS_IN_A_ROW = 3
_MOST_NAMED = 12
_RESUME = "Run the batch again to go on."


class Batch:
    def __init__(
        self,
        instrument: Instrument,
        protocol: ScanProtocol,
        name: str,
        entries: Sequence[Entry],
        operator: Operator,
        fields: int | None = None,
        rescan: bool = False,
        order: Order | None = None,
    ) -> None:
        """Checks the whole worklist, and moves nothing."""
        self._instrument, self._operator = instrument, operator
        self._protocol, self._fields, self._order = protocol, fields, order
        prepare(protocol, fields)
        rig = instrument.file.rig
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
        self._microscope = instrument.microscope(operator)
        # One worklist may be read with each assay, and neither resumes the other.
        name += "" if protocol.assay == "afb" else f" for {protocol.assay}"
        self.journal = Journal(instrument.data, name, self._entries, rescan)
        self._last_map: tuple[str, np.ndarray] | None = None
        self._defects = 0

    def run(self) -> Iterator[dict[str, Any]]:
        """A summary of each slide, in the worklist's order. Raises if it has to stop early."""
        finished, latest = set(), None
        for entry in self._entries:
            if result := self.journal.finished(entry):
                finished.add(entry.slide_id)
                self.journal.add(result.summary() | {"resumed": True})
                latest = result
        self.journal.write()
        try:
            for load in self._loads:
                waiting = [entry for entry in load if entry.slide_id not in finished]
                if waiting and latest:
                    self._resume_after(latest)
                    latest = None
                yield from self._run_load(load, waiting)
            if len(finished) < len(self._entries):
                handling.unload(self._microscope)
        finally:
            with suppress(SmearscopeError):
                self._microscope.park()

    def _resume_after(self, latest: Result) -> None:
        self._wipe(latest)  # the stop may have come before it was done
        if (record := latest.manifest.map) and record.image:
            self._last_map = latest.manifest.slide_id, read_rgb(latest.folder / record.overview)

    def _run_load(self, load: list[Entry], waiting: list[Entry]) -> Iterator[dict[str, Any]]:
        surveyed: dict[str, Reading] = {}
        try:
            if waiting:
                self._ask_for(waiting)
            for entry in waiting if self._in_holder else ():  # all dry work before any oil
                reading = surveyed[entry.slide_id] = self._survey(entry)
                if _stops_the_batch(reading):
                    yield from self._finish(entry, surveyed.pop(entry.slide_id))
            for entry in load:
                if entry in waiting:
                    mapped = surveyed.pop(entry.slide_id, None)
                    yield from self._finish(entry, mapped or self._survey(entry))
                elif result := self.journal.finished(entry):
                    yield result.summary() | {"resumed": True}
        finally:
            for reading in surveyed.values():
                reading.abandon()

    def _ask_for(self, entries: list[Entry]) -> None:
        """A single load is taken to be in place. With more, nobody knows which one is."""
        self._microscope.retract()
        if self._by_hand or len(self._loads) > 1:
            named = [f"{each.slide_id} in slot {each.slot}" for each in entries[:_MOST_NAMED]]
            more = " and the rest as listed" if entries[_MOST_NAMED:] else ""
            message = f"Load the next slides: {', '.join(named)}{more}."
            if self._by_hand:
                message = f"Put slide {entries[0].slide_id} on the stage."
            if self._by_hand and entries[0].oiled:
                self._microscope.select(self._microscope.rig.objectives.detail)
            handling.unload(self._microscope)
            handling.make_way(self._microscope)
            self._microscope.ask(Chore("slide", message))
        for entry in entries:
            self._instrument.expect(
                entry.slide_id, entry.slot, self._sample(entry), self._protocol.assay, True
            )

    def _survey(self, entry: Entry) -> Reading:
        self._operator.check()
        # A worklist can add oil to the record, and never take it away.
        oiled, batch_id = entry.oiled or None, self.journal.batch_id
        request = Request(
            entry.slide_id, self._protocol, self._fields, oiled, entry.slot, batch_id, self._order
        )
        data = self._instrument.data
        reading = Reading(self._microscope, request, data, self._operator)
        self.journal.starting(entry, reading.folder.scan_id)
        scan = reading.scan
        scan.survey()
        if scan.smear_map and not scan.ending:
            last, self._last_map = self._last_map, (entry.slide_id, scan.smear_map.colour)
            if last and same_smear(last[1], scan.smear_map.colour):
                twin = (
                    f"Its map matches that of slide {last[0]}: the slide may not have been changed."
                )
                scan.ending, self._last_map = explain(HeldError(twin)), last
        return reading

    def _finish(self, entry: Entry, reading: Reading) -> Iterator[dict[str, Any]]:
        dates = Sightings(self._instrument.data, entry.slide_id).dates()
        dates.pop(self.journal.batch_id, None)
        reused = f"This ID was scanned before, on {max(dates.values(), default='')}."
        result = reading.finish([reused] if dates else [])
        summary = result.summary() | {"resumed": False}
        self.journal.add(summary)
        self.journal.write()
        yield summary
        ending = reading.scan.ending
        is_defect = bool(ending and ending.status == "failed" and not ending.held)
        self._defects = self._defects + 1 if is_defect else 0
        if ending and ending.status == "cancelled":
            raise CancelledError(f"{ending.reason} {_RESUME}")
        self._wipe(result)
        if ending and (ending.rig_fault or self._defects == _MOST_DEFECTS_IN_A_ROW):
            raise SmearscopeError(f"Stopped at slide {entry.slide_id}. {ending.reason} {_RESUME}")

    def _wipe(self, result: Result) -> None:
        if not ask_for_wipe(self._microscope, result):
            raise CancelledError(f"The wipe of the objective was not confirmed. {_RESUME}")

    def _sample(self, entry: Entry) -> Sample | None:
        place = f"{entry.place}: simulated_sample"
        return Sample(entry.sample, place=place) if entry.sample else None


def _stops_the_batch(reading: Reading) -> bool:
    ending = reading.scan.ending
    return bool(ending and (ending.rig_fault or ending.status == "cancelled"))
