"""The open devices of a set-up, before their limits are known."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from smearscope.acquisition.operator import Operator
from smearscope.drivers.discovery import take_inventory
from smearscope.drivers.inventory import Inventory
from smearscope.drivers.microscope import Frame, Microscope
from smearscope.drivers.rig import Objective, Rig
from smearscope.errors import FocusDirectionError, SmearscopeError
from smearscope.scope.instrument import open_instrument
from smearscope.scope.rig_file import RigFile
from smearscope.scope.settings_files import merged
from smearscope.scope.setup import colour
from smearscope.scope.setup.draft import Draft, Source
from smearscope.scope.setup.light import fit_exposure
from smearscope.scope.setup.rig_folder import RigFolder
from smearscope.scope.setup.sources import with_own_devices

UNWRITTEN = Path("set-up")  # stands for the rig file in the drivers' errors
_BEYOND_TRAVEL_UM = 1e6


class Connection:
    """Holds a source's devices for this process, and drives them with a provisional rig.

    That rig allows no move until `GuardedMotion` gives it limits, and it never retracts.
    """

    def __init__(
        self,
        source: Source,
        folder: RigFolder,
        operator: Operator,
        on_frame: Callable[[Frame], None],
    ) -> None:
        self.source, self._operator, self._on_frame = source, operator, on_frame
        self._resources = ExitStack()
        file = _provisional_file(Draft(source=source), larger_is_nearer=True)
        self.instrument = self._resources.enter_context(open_instrument(file, folder.data))
        # A zero that an earlier rig file has lost must stay lost if this set-up is abandoned.
        self.lasting_zero_file = self.instrument.zero_file
        self.instrument.zero_file = folder.draft_zero_file
        self._larger_is_nearer = True

    @property
    def microscope(self) -> Microscope:
        return self.instrument.microscope(self._operator)

    def inventory(self) -> Inventory:
        self.instrument.disconnect()
        simulation = self.instrument.simulation
        listed = take_inventory(self.source.config, simulation.devices() if simulation else None)
        return with_own_devices(listed, self.source)

    def open(self, draft: Draft) -> None:
        """Connect the draft's parts, or connect them again, with a new record of their zero."""
        stated = draft.larger_is_nearer
        try:
            self._open(draft, stated is not False)
        except FocusDirectionError:
            if stated is not None:
                raise
            self._open(draft, larger_is_nearer=False)

    def assumes(self, larger_is_nearer: bool) -> bool:
        """Say whether the drivers have accepted this direction of the focus already."""
        return self._larger_is_nearer == larger_is_nearer

    def apply(self, draft: Draft) -> None:
        """Put the draft's provisional rig in force, with every drive held where it is."""
        microscope, rig = self.microscope, _provisional_file(draft, self._larger_is_nearer).rig
        place_um, z_um = microscope.xy_um(), microscope.z_um()
        microscope.configure(with_limits(rig, (z_um, z_um), (*place_um, *place_um)))

    def objective(self) -> Objective:
        """Return the objective in place, or else the weakest, which people are asked to use."""
        objectives = self.microscope.rig.objectives
        return self.microscope.objective() or objectives.pilot or objectives.detail

    def adjust_picture(self, draft: Draft) -> Draft:
        """Find the exposure, a raw camera's mosaic and the white balance. Nothing moves."""
        microscope, camera = self.microscope, self.microscope.camera
        self.apply(draft)
        camera.expose_for(draft.exposure_ms)
        microscope.lamp_on()
        exposure_ms = round(fit_exposure(microscope, draft.exposure_ms), 3)
        draft = draft.changed(exposure_ms=exposure_ms, sensor_width_px=camera.sensor_px[0])
        if not (draft.gives_rgb or draft.bayer_is_chosen):
            draft = draft.changed(bayer=colour.find_bayer_order(camera.grabber.grab()))
        self.apply(draft)
        gain = ((colour.white_balance(microscope.snap().pixels),),)
        camera.set_objective(self.objective().model_copy(update={"gain": gain}))
        return draft

    def close(self) -> None:
        """Switch the lamp off and let go of the devices. Nothing moves."""
        with self._resources, suppress(SmearscopeError):
            if self.instrument.connected:
                self.microscope.lamp_off()

    def _open(self, draft: Draft, larger_is_nearer: bool) -> None:
        self.instrument.disconnect()
        self.instrument.zero_file.unlink(missing_ok=True)
        self.instrument.file = _provisional_file(draft, larger_is_nearer)
        self._larger_is_nearer = larger_is_nearer
        self.microscope.on_frame = self._on_frame
        self.apply(draft)


def with_limits(rig: Rig, focus_um: tuple[float, ...], stage_um: tuple[float, ...]) -> Rig:
    """Return a provisional rig with other limits, which `Microscope` then enforces."""
    limited = {
        "focus": rig.focus.model_copy(update={"limits_um": focus_um}),
        "stage": rig.stage.model_copy(update={"limits_um": stage_um}),
    }
    return rig.model_copy(update=limited)


def rig_of(tables: dict[str, Any]) -> Rig:
    """Return the rig that a draft's tables describe."""
    own = {key: table for key, table in tables.items() if key != "simulator"}
    return Rig.model_validate(own | {"simulated": "simulator" in tables})


def _provisional_file(draft: Draft, larger_is_nearer: bool) -> RigFile:
    far_um = _BEYOND_TRAVEL_UM
    toward_um = far_um if larger_is_nearer else -far_um
    unknown = {
        # Every real height counts as retracted, so nothing retracts in a direction yet unknown.
        "focus": {
            "limits_um": (-far_um, far_um),
            "retract_um": toward_um / 2,
            "slide_um": toward_um,
            "larger_is_nearer": larger_is_nearer,
            "overshoot_um": 0,
        },
        "stage": {"limits_um": (-far_um, -far_um, far_um, far_um)},
        "slide": {"search_area_um": (0, 0, 1, 1)},
    }
    rig = rig_of(tables := merged(draft.device_tables(), unknown))
    return RigFile(UNWRITTEN, rig, rig, tables.get("simulator"), UNWRITTEN, None)
