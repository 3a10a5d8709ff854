"""Runs the one thread of the daemon that touches the microscope."""

import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any

from smearscope.acquisition.handling import check_slot, slot_count
from smearscope.acquisition.manual_control import ManualControl
from smearscope.acquisition.operator import CancelledError
from smearscope.acquisition.return_visit import return_to
from smearscope.drivers.microscope import Frame, Microscope
from smearscope.errors import InputError, RefusedError, SmearscopeError
from smearscope.scans.folder import read_manifest
from smearscope.scans.slides import OilRecord
from smearscope.scope.carry_over import CarryOver
from smearscope.scope.daemon.live_map import LiveMap
from smearscope.scope.daemon.messages import (
    Focus,
    Grant,
    Move,
    SetUp,
    SimpleCommand,
    Start,
    StartBatch,
    Steer,
    Visit,
)
from smearscope.scope.daemon.remote import RemoteOperator
from smearscope.scope.daemon.scan_jobs import ScanJobs
from smearscope.scope.instrument import Instrument
from smearscope.scope.protocol import ScanProtocol
from smearscope.scope.slide_job import ask_for_wipe

Task = Start | StartBatch | Move | Focus | Visit | SimpleCommand | Grant | Steer | SetUp
Respond = Callable[[Exception | Frame | None], None]
_log = logging.getLogger(__name__)


class Worker:
    """Carries out one command at a time on the microscope."""

    def __init__(
        self,
        instrument: Instrument,
        protocol: ScanProtocol,
        operator: RemoteOperator,
        on_result: Callable[[dict[str, Any]], None],
    ) -> None:
        self.latest_frame: Frame | None = None
        self.um_per_px: float | None = None  # of that frame
        self._manual_control: ManualControl | None = None
        self.live_map = LiveMap()
        self._instrument, self._protocol, self._operator = instrument, protocol, operator
        self._jobs = ScanJobs(instrument, protocol, operator, on_result)
        self._thread = ThreadPoolExecutor(1, "microscope")
        self._thread.submit(self._park).result()  # a crash may have left it at the slide

    def submit(self, task: Task, respond: Respond) -> None:
        """Begin a task. A scan is answered once it is checked, and the rest once done."""
        if isinstance(task, SetUp):
            raise RefusedError("No set-up is under way.")
        self._operator.claim()
        self._thread.submit(self._run, task, respond)

    def end_consultation(self) -> None:
        """Cut short whatever the consultation had asked for, and park."""
        self._operator.cancel("The consultation has ended.")
        self._thread.submit(self._park)

    def close(self) -> None:
        """Cancel any job, park, and end the thread."""
        self._operator.cancel("The daemon was shut down.")
        try:
            self._thread.submit(self._park).result()
        finally:
            self._thread.shutdown()

    def _run(self, task: Task, respond: Respond) -> None:
        outcome: Exception | Frame | None = None
        answered = False
        try:
            if isinstance(task, Start | StartBatch):
                run_job = self._jobs.prepare(self._microscope(), task)
                respond(None)
                answered = True
                if run_job() == "failed":
                    self._disconnect()
            elif isinstance(task, Grant | Steer):
                self._consult(task)
            elif not isinstance(task, SetUp):
                outcome = self._move_or_snap(task)
        except Exception as error:
            outcome = error
            _log.error(
                "%s: %s", task.command, error, exc_info=not isinstance(error, SmearscopeError)
            )
            if answered:
                self._operator.update(error=str(error))
            declined = isinstance(error, CancelledError) and isinstance(task, Grant | Steer)
            if not (declined or isinstance(error, InputError | RefusedError)):
                self._disconnect()
        self._jobs.update_reminders(with_batch=answered)
        self._operator.release()
        if not answered:
            respond(outcome)

    def _consult(self, task: Grant | Steer) -> None:
        microscope = self._microscope()
        if isinstance(task, Grant):
            check_slot(microscope, task.slot, "slot")
            microscope.retract()
            if task.slide_id != self._operator.status.slide_id:
                self._instrument.note_loaded_slide(
                    task.slide_id, task.slot, None, self._protocol.assay
                )
            oil = OilRecord(self._instrument.data, task.slide_id)
            oil.set(oil.oiled or task.oiled)
            self._jobs.forget_slides()
            self._operator.update(slide_id=task.slide_id, result=None, error=None)
            ask_for_wipe(microscope, self._instrument.data)
            self._manual_control = ManualControl(microscope, task.slot, oil, self._operator)
            self._manual_control.begin()
        elif self._manual_control is None:
            raise RefusedError("Steering needs a consultation that has begun. Open it again.")
        elif (how := task.how).action == "centre":
            self._manual_control.centre(*how.at)
        elif how.action == "objective":
            self._manual_control.select(how.objective)
        elif how.action == "focus":
            self._manual_control.focus(how.by)
        elif how.action == "lamp":
            self._manual_control.lamp(how.by > 0)
        elif how.action == "autofocus":
            self._manual_control.autofocus()
        else:
            raise RefusedError("That is for a stored slide.")

    def _move_or_snap(self, task: Move | Focus | Visit | SimpleCommand) -> Frame | None:
        microscope, frame = self._microscope(), None
        if isinstance(task, Move):
            if not microscope.rig.reaches(task.x_um, task.y_um):
                raise InputError(f"The stage reaches only {microscope.rig.xy_limits_um} um.")
            microscope.move(task.x_um, task.y_um)
        elif isinstance(task, Focus):
            if microscope.rig.focus.clip(task.z_um) != task.z_um:
                raise InputError(f"The focus reaches only {microscope.rig.focus.limits_um} um.")
            microscope.focus(task.z_um)
        elif isinstance(task, Visit):
            if task.scan_id not in self._operator.status.loaded:
                raise RefusedError("That slide is no longer on the microscope.")
            folder, place_px = (
                self._instrument.data / "scans" / task.scan_id,
                (task.x_px, task.y_px),
            )
            CarryOver(self._instrument.data).remember(read_manifest(folder))
            frame = return_to(microscope, folder, task.field, place_px, self._operator)
        elif task.command == "park":
            microscope.park()
        else:
            if objective := microscope.objective():
                microscope.camera.set_objective(objective)
            microscope.lamp_on()
            frame = microscope.snap()
        self._operator.update(position_um=(*microscope.xy_um(), microscope.z_um()))
        return frame

    def _microscope(self) -> Microscope:
        microscope = self._instrument.microscope(self._operator)
        microscope.on_frame = partial(self._show, microscope)
        return microscope

    def _show(self, microscope: Microscope, frame: Frame) -> None:
        status, focus, objective = (
            self._operator.status,
            microscope.rig.focus,
            microscope.camera.objective,
        )
        retracted = focus.is_retracted(frame.z_um)
        if not (status.step and retracted):  # a scan's checks while retracted show nothing
            self.latest_frame, self.um_per_px = frame, objective.um_per_px if objective else None
            if status.step and objective:
                self.live_map.add(
                    frame, microscope.rig, objective, (status.job_id, status.slide_id)
                )
        position_um = frame.x_um, frame.y_um, frame.z_um
        self._operator.update(position_um=position_um, objective=objective and objective.label)

    def _park(self) -> None:
        self._manual_control = None
        microscope = self._microscope()
        microscope.park()
        slots = slot_count(microscope)
        self._operator.update(
            assay=self._protocol.assay,
            simulated=microscope.rig.simulated,
            objectives={key: each.label for key, each in microscope.rig.objectives.fitted.items()},
            slots=slots * (slots > 1),
        )

    def _disconnect(self) -> None:
        """Park and disconnect. The next command connects again, which clears a cable fault."""
        if self._instrument.connected:
            with suppress(SmearscopeError):
                self._park()
        self._instrument.disconnect()
