"""The daemon's worker while a microscope is being connected."""

import logging
from concurrent.futures import Future, ThreadPoolExecutor

from smearscope.drivers.microscope import Frame
from smearscope.errors import RefusedError
from smearscope.scope.daemon.live_map import LiveMap
from smearscope.scope.daemon.messages import SetUp
from smearscope.scope.daemon.remote import RemoteOperator
from smearscope.scope.daemon.worker import Respond, Task
from smearscope.scope.setup.messages import Action
from smearscope.scope.setup.rig_folder import RigFolder
from smearscope.scope.setup.session import Examine, SetupSession

_log = logging.getLogger(__name__)


class SetupWorker:
    """Performs set-up actions one at a time on its own thread, and refuses all other work."""

    um_per_px = None  # not known before the calibration

    def __init__(self, folder: RigFolder, operator: RemoteOperator, examine: Examine) -> None:
        self.live_map, self._operator = LiveMap(), operator
        self._thread = ThreadPoolExecutor(1, "microscope")
        self._session = SetupSession(folder, operator, examine)
        self._refreshing: Future | None = None
        operator.update(setup=self._session.state)

    @property
    def latest_frame(self) -> Frame | None:
        return self._session.devices.latest_frame

    def submit(self, task: Task, respond: Respond) -> None:
        """Answer at once. What an action leads to appears in the status when it is done."""
        if not isinstance(task, SetUp):
            raise RefusedError("The microscope is being set up. An administrator can finish that.")
        if task.action is None:
            is_queued = self._refreshing and not self._refreshing.done()
            if self._operator.status.state == "idle" and not is_queued:
                self._refreshing = self._thread.submit(self._run, None)
            return respond(None)
        self._operator.claim()
        # One action for each state that was seen, however many pages or keys send them.
        if task.revision != self._session.state.revision:
            self._operator.release()
            raise RefusedError("The set-up has changed since this page showed it. Look again.")
        self._thread.submit(self._run, task.action)
        return respond(None)

    def end_consultation(self) -> None:
        """Do nothing, since no consultation can begin during a set-up."""

    def close(self) -> None:
        self._operator.cancel("The set-up was stopped.")
        try:
            self._thread.submit(self._session.close).result()
        finally:
            self._thread.shutdown()
            self._operator.update(setup=None)

    def _run(self, action: Action | None) -> None:
        """Perform an action, or with none only take a new picture."""
        try:
            self._session.perform(action) if action else self._session.refresh()
        except Exception:
            _log.exception("A defect stopped the set-up")
            self._session.fail("A defect in Smearscope stopped this step. Connect again.")
        finally:
            if self._session.state != self._operator.status.setup:
                self._operator.update(setup=self._session.state)
            if action:
                self._operator.release()
