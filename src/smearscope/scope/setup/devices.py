"""The devices that are being set up, and what has been learned about them so far."""

import math
import uuid

from smearscope.acquisition.operator import Operator
from smearscope.drivers.manual_steps import ManualStep
from smearscope.drivers.microscope import Frame
from smearscope.errors import FocusDirectionError
from smearscope.scans.slides import OilRecord
from smearscope.scope.setup import sources
from smearscope.scope.setup.connection import Connection
from smearscope.scope.setup.draft import Draft
from smearscope.scope.setup.messages import Connect
from smearscope.scope.setup.motion import GuardedMotion
from smearscope.scope.setup.rig_folder import RigFolder

_SAME_POSITION_UM = 5


class SetupDevices:
    """Connects and disconnects the devices, and keeps the draft of their rig file true to them."""

    def __init__(self, folder: RigFolder, operator: Operator) -> None:
        self.folder, self.operator = folder, operator
        self.draft = folder.read_draft()
        self.connection: Connection | None = None
        self.motion: GuardedMotion | None = None  # while the devices answer
        self.latest_frame: Frame | None = None
        self.marks_were_dropped = False  # because the drives had moved while disconnected
        self.oil = OilRecord(folder.data, "microscope set-up")
        if self.draft.inventory is None:
            self.oil.set(False)

    @property
    def connected(self) -> Connection:
        assert self.connection
        return self.connection

    def connect(self, asked: Connect) -> None:
        """Connect to these devices. The answers so far are kept if they are the same ones."""
        source = sources.checked_source(asked)
        self.operator.progress("Connecting", 0, None)
        self.latest_frame = None
        self.disconnect()
        if self.connection is None or self.connection.source != source:
            self.close()
            self.connection = Connection(source, self.folder, self.operator, self._note_frame)
        inventory = self.connection.inventory()
        if (source, inventory) != (self.draft.source, self.draft.inventory):
            parts = sources.guess_parts(inventory)
            optics = sources.guess_optics(inventory.turrets.get(parts.turret or "", ()))
            self.draft = Draft(source=source, inventory=inventory, parts=parts, optics=optics)
        try:
            self.open(self.draft)
        except FocusDirectionError:  # the .cfg file has been changed since the person answered
            self.open(self.draft.without("direction"))

    def open(self, draft: Draft) -> None:
        """Connect a draft's parts. Its marks are kept only if the drives read as they last did."""
        self.motion = None
        self.connected.open(draft)
        microscope = self.connected.microscope
        microscope.slide_is_oiled = self.oil.oiled
        position_um = (*microscope.xy_um(), microscope.z_um())
        moved = (
            not draft.position_um or math.dist(draft.position_um, position_um) > _SAME_POSITION_UM
        )
        if moved:
            self.marks_were_dropped |= draft.focus_um is not None
            draft = draft.without("focus").changed(heights_seen_um=())
        self.draft = draft.at(position_um)
        self.motion = GuardedMotion(microscope)
        self.adjust_picture()

    def disconnect(self) -> None:
        self.motion = None
        if self.connection:
            self.connection.instrument.disconnect()

    def close(self) -> None:
        connection, self.connection, self.motion = self.connection, None, None
        if connection:
            connection.close()

    def adjust_picture(self) -> None:
        self.operator.progress("Finding the exposure", 0, None)
        self.draft = self.connected.adjust_picture(self.draft)

    def ask_for_dry_slide(self) -> None:
        instrument, microscope = self.connected.instrument, self.connected.microscope
        microscope.ask(ManualStep("slide", "Put a stained slide with no oil on it on the stage."))
        if self.oil.oiled:
            instrument.note_loaded_slide(f"set-up {uuid.uuid4().hex}", None, None)
        self.oil.set(False)
        microscope.slide_is_oiled = False

    def note_position(self, position_um: tuple[float, float, float]) -> None:
        before_um = self.draft.position_um
        if before_um is None or math.dist(before_um, position_um) > 1:
            self.draft = self.draft.at(position_um)

    def _note_frame(self, frame: Frame) -> None:
        self.latest_frame = frame
