"""Brings a slide to the objective, reads its label, and oils it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import zxingcpp

from smearscope.drivers.manual_steps import ManualStep
from smearscope.drivers.microscope import Microscope
from smearscope.drivers.rig import Point, Rig
from smearscope.errors import InputError
from smearscope.scans.slides import OilRecord

_LABEL_TRIES, _LABEL_PAUSE_S = 7, 0.15


def slot_count(microscope: Microscope) -> int:
    """Return how many slides the loader or the holder takes."""
    return microscope.loader_slots or len(microscope.rig.slide.slots_um)


def check_slot(microscope: Microscope, slot: int | None, place: str) -> None:
    """Raise if the rig has no such slot. `place` says where the number was given."""
    count = slot_count(microscope)
    if slot is not None and not 1 <= slot <= count:
        raise InputError(f"{place}: there is no slot {slot}; this rig has {count}")


def go_to_exchange_position(microscope: Microscope) -> None:
    """Retract, and go to where slides are put on and taken off."""
    microscope.retract()
    if place_um := microscope.rig.slide.exchange_um:
        microscope.move(*place_um)


def unload(microscope: Microscope) -> None:
    """Have the loader take its slide off the stage, if the rig has a loader."""
    if loader := microscope.rig.devices.loader:
        go_to_exchange_position(microscope)
        microscope.set_state(loader, 0)


@dataclass
class SlideHandler:
    """Moves one slide between the loader, the label camera, the oiler and the objective."""

    microscope: Microscope
    slot: int | None  # None for a slide that a person has just put on the stage
    _loaded: bool = False

    @property
    def rig(self) -> Rig:
        """Return the rig with its search area on this slide."""
        rig = self.microscope.rig
        return rig.at_slot(1 if rig.devices.loader else self.slot or 1)

    def load(self, oiled: bool) -> None:
        """Bring the slide under the objective.

        If the slide is oiled, the oil objective is turned in first, so that no dry one meets it.
        """
        microscope, loader = self.microscope, self.microscope.rig.devices.loader
        microscope.retract()
        microscope.rig = self.rig
        microscope.slide_is_oiled = oiled
        if oiled:
            microscope.select(microscope.rig.objectives.detail)
        if loader and self.slot and not self._loaded:
            go_to_exchange_position(microscope)
            microscope.set_state(loader, self.slot)
            self._loaded = True
        self._go((0, 0))

    def barcodes(self, is_expected: Callable[[str], bool]) -> list[str] | None:
        """Return the barcodes on the label, or None on a rig that cannot see labels.

        A free-running camera may still show the slide before, so one that shows no expected
        barcode is given some time.
        """
        microscope, texts = self.microscope, []
        if (camera := microscope.rig.devices.label_camera) is None:
            return None
        self._go(microscope.rig.slide.label_offset_um)
        for attempt in range(_LABEL_TRIES):
            microscope.clock.sleep(_LABEL_PAUSE_S if attempt else 0)
            raw = microscope.camera.take_with(camera)
            pixels = np.ascontiguousarray(raw / max(raw.max(), 1) * 255, np.uint8)
            texts = [each.text for each in zxingcpp.read_barcodes(pixels)]
            if any(map(is_expected, texts)):
                break
        self._go((0, 0))
        return texts

    def oil(self, record: OilRecord) -> None:
        """Have oil put on the slide, by the oiler or by a person."""
        microscope, oiler = self.microscope, self.microscope.rig.devices.oiler
        message = "Put a drop of immersion oil on the smear, without touching the slide."
        if microscope.slide_is_oiled:
            message = "This slide is recorded as oiled. Make sure that the smear has oil on it."
        record.set(True)  # first, because the drop may fall though the answer never comes
        microscope.slide_is_oiled = True
        if oiler and self.slot:
            self._go(microscope.rig.slide.oiler_offset_um)
            for state in (0, 1, 0):
                microscope.set_state(oiler, state)
            self._go((0, 0))
        else:
            microscope.ask(ManualStep("oil", message))

    def _go(self, offset_um: Point) -> None:
        self.microscope.retract()
        self.microscope.move(*np.add(self.microscope.rig.slide.middle_um, offset_um).tolist())
