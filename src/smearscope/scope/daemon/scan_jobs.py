"""Runs the daemon's scans and batches, and records which slides they have left in place."""

import logging
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from smearscope.acquisition.handling import check_slot
from smearscope.acquisition.operator import CancelledError
from smearscope.acquisition.return_visit import return_to
from smearscope.drivers.microscope import Microscope
from smearscope.errors import InputError, QuestionError
from smearscope.scans.folder import read_manifest
from smearscope.scans.slides import OilRecord
from smearscope.scope.batch.repeats import repeat_choice, unfinished_batch
from smearscope.scope.batch.run import Batch, BatchRequest
from smearscope.scope.carry_over import CarryOver
from smearscope.scope.daemon.messages import SlideStatus, Start, StartBatch
from smearscope.scope.daemon.remote import RemoteOperator
from smearscope.scope.instrument import Instrument
from smearscope.scope.protocol import ScanProtocol
from smearscope.scope.simulation import Sample
from smearscope.scope.slide_job import ScanRequest, ask_for_slides, ask_for_wipe, read_slide
from smearscope.text import identifier_key

Summary = dict[str, Any]
_SLIDES_SHOWN, _MOST_NAMED = 40, 5
_log = logging.getLogger(__name__)


class ScanJobs:
    """Turns `start` and `batch` commands into jobs, and keeps the status up to date."""

    def __init__(
        self,
        instrument: Instrument,
        protocol: ScanProtocol,
        operator: RemoteOperator,
        on_result: Callable[[Summary], None],
    ) -> None:
        self._instrument, self._protocol = instrument, protocol
        self._operator, self._on_result = operator, on_result
        self._slides: list[SlideStatus] = []
        self._loaded: dict[int, str] = {}  # scans by slot
        # What a simulator needs to make a slide again, by slide ID.
        self._samples: dict[str, tuple[Sample | None, bool]] = {}
        self.update_reminders(with_batch=True)

    def prepare(self, microscope: Microscope, task: Start | StartBatch) -> Callable[[], str]:
        """Check a job, and return a function that runs it and gives its last scan's status."""
        protocol = self._protocol.for_assay(task.assay)
        protocol.plan_scan(task.fields)
        if isinstance(task, StartBatch):
            slides = self._prepare_batch(task, protocol)
        else:
            slides = self._prepare_scan(microscope, task, protocol)
        self._operator.update(
            job_id=uuid.uuid4().hex,
            job_assay=protocol.assay,
            slides_done=0,
            slides_total=len(self._slides),
            slides=tuple(self._slides[:_SLIDES_SHOWN]),
            slide_id=self._slides[0].slide_id,
            error=None,
            result=None,
        )
        return partial(self._run_and_report, slides)

    def forget_slides(self) -> None:
        """Record that no earlier scan's slide is known to be on the stage."""
        self._loaded.clear()
        self._operator.update(loaded=())

    def update_reminders(self, with_batch: bool) -> None:
        """Show in the status whether a wipe is needed, and any unfinished batch."""
        data = self._instrument.data
        self._operator.update(wipe_owed=CarryOver(data).needs_wipe)
        if with_batch:
            self._operator.update(unfinished_batch=unfinished_batch(data))

    def _prepare_batch(self, task: StartBatch, protocol: ScanProtocol) -> Iterator[Summary]:
        repeat = repeat_choice(task.resume, task.rescan)
        request = BatchRequest(
            task.name, task.slides, protocol, task.fields, repeat, task.oiled, task.order
        )
        batch = Batch(self._instrument, request, self._operator)
        _ask_about_oil(task, batch.presumed_oiled())
        self._slides = [SlideStatus(slide_id=each.slide_id) for each in task.slides]
        for each in task.slides if self._instrument.simulation else ():
            self._samples[each.slide_id] = Sample(each.sample) if each.sample else None, True
        self.forget_slides()
        return batch.run()

    def _prepare_scan(
        self, microscope: Microscope, task: Start, protocol: ScanProtocol
    ) -> Iterator[Summary]:
        check_slot(microscope, task.slot, "slot")
        sample = Sample(task.sample, place="sample") if task.sample else None
        self._instrument.check_sample(sample)
        recorded = OilRecord(self._instrument.data, task.slide_id).oiled
        _ask_about_oil(task, [task.slide_id] if recorded else [])
        if self._instrument.simulation and not (task.order and task.order.continues):
            self._samples[task.slide_id] = sample, False
        self._slides = [SlideStatus(slide_id=task.slide_id)]
        in_place = self._loaded.pop(self._place(task.slot), None)
        self._operator.update(loaded=tuple(self._loaded.values()))
        return self._scan(microscope, task, protocol, in_place)

    def _scan(
        self, microscope: Microscope, task: Start, protocol: ScanProtocol, in_place: str | None
    ) -> Iterator[Summary]:
        """Read one slide. `in_place` is the scan that was last made where the slide should be."""
        data, earlier = self._instrument.data, task.order and task.order.continues
        microscope.retract()
        if not (earlier and earlier == in_place and self._is_in_view(microscope, earlier)):
            if earlier:
                where = f"in slot {task.slot}" if task.slot else "on the stage"
                message = f"Put slide {task.slide_id} {where}, and check its label."
                ask_for_slides(microscope, message, OilRecord(data, task.slide_id).oiled)
            sample, one_of_many = self._samples.get(task.slide_id, (None, False))
            self._instrument.note_loaded_slide(
                task.slide_id, task.slot, sample, protocol.assay, one_of_many
            )
        request = ScanRequest(
            task.slide_id, protocol, task.fields, task.oiled, task.slot, order=task.order
        )
        yield read_slide(microscope, request, data, self._operator).summary()
        with suppress(CancelledError):  # it stays owed, and is asked for before the next slide
            self._operator.check()
            ask_for_wipe(microscope, data)

    def _is_in_view(self, microscope: Microscope, scan_id: str) -> bool:
        """Say whether the microscope shows a stored scan's field, and so still has its slide."""
        folder = self._instrument.data / "scans" / scan_id
        self._operator.progress("Checking that it is the same slide", 0, None)
        with suppress(InputError, StopIteration):
            field = next(f for f in read_manifest(folder).findings.fields if f.standard_fields)
            return_to(microscope, folder, field.number, (0, 0), self._operator)
            microscope.retract()
            return True
        return False

    def _run_and_report(self, slides: Iterator[Summary]) -> str:
        status, keys = "", [identifier_key(slide.slide_id) for slide in self._slides]
        for done, summary in enumerate(slides, 1):
            _log.info("Scan %(scan_id)s: %(status)s, %(reason)s", summary)
            resumed, status = summary.get("resumed"), summary["status"]
            row = keys.index(identifier_key(summary["slide_id"]))
            self._slides[row] = SlideStatus(
                **{key: summary[key] for key in ("slide_id", "scan_id", "status", "grade")},
                read_earlier_at=summary["started_at"] if resumed else None,
            )
            unloaded = summary["slot"] and self._instrument.file.rig.devices.loader
            if not (unloaded or resumed):
                self._loaded[self._place(summary["slot"])] = summary["scan_id"]
            self._operator.update(
                slides_done=done,
                result={key: value for key, value in summary.items() if key != "fields"},
                slides=tuple(self._slides[max(row - _SLIDES_SHOWN // 2, 0) :][:_SLIDES_SHOWN]),
                loaded=tuple(self._loaded.values()),
            )
            self._on_result(summary)
        self._operator.update(position_um=None)
        return status

    def _place(self, slot: int | None) -> int:
        return 1 if self._instrument.file.rig.devices.loader else slot or 1


def _ask_about_oil(task: Start | StartBatch, presumed_oiled: list[str]) -> None:
    if task.ask_about_oil and task.oiled is None and presumed_oiled:
        more = " and others" if presumed_oiled[_MOST_NAMED:] else ""
        raise QuestionError(
            f"Oil was put on {', '.join(presumed_oiled[:_MOST_NAMED])}{more} at an earlier scan. "
            "Say whether the oil is still there, or the smear is new or cleaned. Oil ruins the "
            "dry objective.",
            "oil",
        )
