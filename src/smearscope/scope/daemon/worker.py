"""The one thread of the daemon that touches the microscope."""

import logging
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from smearscope.analysis.bacilli.detector import Detector
from smearscope.drivers.microscope import Frame, Microscope
from smearscope.errors import InputError, SmearscopeError
from smearscope.scope.acquisition.handling import check_slot
from smearscope.scope.batch.run import Batch
from smearscope.scope.daemon.messages import Focus, Move, Plain, Start, StartBatch
from smearscope.scope.daemon.remote import RemoteOperator
from smearscope.scope.instrument import Instrument
from smearscope.scope.protocol import ScanProtocol
from smearscope.scope.reading import Request, ask_for_wipe, read_slide
from smearscope.scope.simulation import Sample

Task = Start | StartBatch | Move | Focus | Plain
Respond = Callable[[Exception | Frame | None], None]
_log = logging.getLogger(__name__)


class Worker:
    def __init__(
        self,
        instrument: Instrument,
        detector: Detector,
        protocol: ScanProtocol,
        operator: RemoteOperator,
        on_result: Callable[[dict[str, Any]], None],
    ) -> None:
        self.latest_frame: Frame | None = None
        self._instrument, self._detector, self._protocol = instrument, detector, protocol
        self._operator, self._on_result = operator, on_result
        self._thread = ThreadPoolExecutor(1, "microscope")
        self._thread.submit(self._park).result()  # a crash may have left it at the slide

    def submit(self, task: Task, respond: Respond) -> None:
        """A scan is answered once it has been checked, and anything else once it is done."""
        self._operator.claim()
        self._thread.submit(self._run, task, respond)

    def close(self) -> None:
        self._operator.cancel("The daemon was shut down.")
        try:
            self._thread.submit(self._park).result()
        finally:
            self._thread.shutdown()

    def _run(self, task: Task, respond: Respond) -> None:
        outcome: Exception | Frame | None = None
        slides = None
        try:
            if isinstance(task, Start | StartBatch):
                slides = self._prepare(task)
                respond(None)
                self._follow(slides)
            else:
                outcome = self._by_hand(task)
        except Exception as error:
            outcome = error
            _log.error(
                "%s: %s", task.command, error, exc_info=not isinstance(error, SmearscopeError)
            )
            if slides:
                self._operator.update(error=str(error))
            if not isinstance(error, InputError):
                self._start_afresh()
        self._operator.release()
        if slides is None:
            respond(outcome)

    def _prepare(self, task: Start | StartBatch) -> Iterator[dict[str, Any]]:
        microscope = self._microscope()
        if isinstance(task, StartBatch):
            parts = self._instrument, self._detector, self._protocol, task.name, task.slides
            slides = Batch(*parts, self._operator, task.fields, task.rescan).run()
        else:
            check_slot(microscope, task.slot, "slot")
            sample = Sample(task.sample, place="sample") if task.sample else None
            self._instrument.check_sample(sample)
            slides = self._scan(task, sample)
        self._operator.update(
            job_id=uuid.uuid4().hex,
            slides_done=0,
            slides_total=len(task.slides) if isinstance(task, StartBatch) else 1,
            error=None,
            result=None,
        )
        return slides

    def _scan(self, task: Start, sample: Sample | None) -> Iterator[dict[str, Any]]:
        microscope, data = self._microscope(), self._instrument.data
        microscope.retract()
        self._instrument.expect(task.slide_id, task.slot, sample)
        request = Request(task.slide_id, self._protocol, task.fields, task.oiled, task.slot)
        result = read_slide(microscope, self._detector, request, data, self._operator)
        yield result.summary()
        ask_for_wipe(microscope, result)
        if result.manifest.status == "failed":
            self._start_afresh()

    def _follow(self, slides: Iterator[dict[str, Any]]) -> None:
        for done, summary in enumerate(slides, 1):
            _log.info("Scan %(scan_id)s: %(status)s, %(reason)s", summary)
            brief = {key: value for key, value in summary.items() if key != "fields"}
            self._operator.update(slides_done=done, result=brief)
            self._on_result(summary)
        self._operator.update(position_um=None)

    def _by_hand(self, task: Move | Focus | Plain) -> Frame | None:
        microscope, frame = self._microscope(), None
        if isinstance(task, Move):
            if not microscope.rig.reaches(task.x_um, task.y_um):
                raise InputError(f"The stage reaches only {microscope.rig.xy_limits_um} um.")
            microscope.move(task.x_um, task.y_um)
        elif isinstance(task, Focus):
            if microscope.rig.focus.clip(task.z_um) != task.z_um:
                raise InputError(f"The focus reaches only {microscope.rig.focus.limits_um} um.")
            microscope.focus(task.z_um)
        else:
            if objective := microscope.objective():
                microscope.camera.look_through(objective)
            microscope.light_up()
            frame = microscope.snap()
        self._operator.update(position_um=(*microscope.xy_um(), microscope.z_um()))
        return frame

    def _microscope(self) -> Microscope:
        microscope = self._instrument.microscope(self._operator)
        microscope.on_frame = self._show
        return microscope

    def _show(self, frame: Frame) -> None:
        self.latest_frame = frame
        self._operator.update(position_um=(frame.x_um, frame.y_um, frame.z_um))

    def _park(self) -> None:
        self._microscope().park()

    def _start_afresh(self) -> None:
        """The next command connects again, so a cable that has been put back is enough."""
        if self._instrument.connected:
            with suppress(SmearscopeError):
                self._park()
        self._instrument.disconnect()
