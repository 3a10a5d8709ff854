"""Switches the lamp, and waits until the camera sees a steady light."""

from collections.abc import Callable

from pymmcore_plus.experimental.unicore import UniMMCore

from smearscope.drivers.camera import DARK_DN, Camera
from smearscope.drivers.clock import Clock
from smearscope.drivers.rig import Rig
from smearscope.drivers.waiting import Waiter, device_errors
from smearscope.errors import DeviceError

_STEADY_SHARE = 0.005  # the most that a steady lamp brightens between two frames
_LONGEST_WARM_UP_S = 60
_DARK_TRIES, _DARK_PAUSE_S = 10, 0.2  # enough for a lagging camera to show the light


class Lamp:
    """The microscope's lamp, switched by a device or by the operator."""

    def __init__(self, core: UniMMCore, rig: Rig, clock: Clock, camera: Camera) -> None:
        self._core, self._clock, self._camera = core, clock, camera
        self._wait = Waiter(core, clock, rig.timing.timeout_s)
        self._label, self._pause_s = rig.devices.lamp, rig.timing.lamp_warmup_ms / 2000
        self._lit = False

    def turn_on(self, ask_for_light: Callable[[], None]) -> None:
        """Switch the lamp on, and return once its light is steady.

        If the rig has no lamp device and the view is dark, `ask_for_light` asks the operator.
        """
        if self._lit:
            return
        clock = self._clock
        self._camera.grabber.reset_noise_reference()
        if self._label:
            self._switch(self._label, True)
        elif self._first_light_dn(2 * DARK_DN) is None:
            ask_for_light()
        clock.sleep(self._pause_s)
        last_dn, next_frame_s = self._first_light_dn(DARK_DN / 2), clock.now_s() + self._pause_s
        self._camera.check_lag(next_frame_s)
        deadline_s = clock.now_s() + _LONGEST_WARM_UP_S
        while last_dn is not None:
            clock.sleep(max(next_frame_s - clock.now_s(), 0))
            now_dn = float(self._camera.still_view().mean())
            if now_dn <= (1 + _STEADY_SHARE) * last_dn + 0.05:
                break
            if clock.now_s() > deadline_s:
                raise DeviceError(f"The lamp was still brightening after {_LONGEST_WARM_UP_S} s.")
            last_dn, next_frame_s = now_dn, clock.now_s() + self._pause_s
        self._lit = True

    def turn_off(self) -> None:
        """Switch the lamp off, if the rig has a device for it."""
        self._lit = False
        if self._label:
            self._switch(self._label, False)

    def _first_light_dn(self, least_dn: float) -> float | None:
        """Return the brightness of the first frame that shows light, or None if none does."""
        for _ in range(_DARK_TRIES):
            if (view := self._camera.still_view()).max() >= least_dn:
                return float(view.mean())
            self._clock.sleep(_DARK_PAUSE_S)
        return None

    def _switch(self, label: str, on: bool) -> None:
        with device_errors(label):
            self._core.setShutterOpen(label, on)
        self._wait(label, "switch", lambda: bool(self._core.getShutterOpen(label)) == on)
