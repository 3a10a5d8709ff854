"""Presents the simulated microscope as Micro-Manager Python devices."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import count

import numpy as np
from numpy.typing import DTypeLike
from pymmcore_plus import FocusDirection
from pymmcore_plus.experimental.unicore import (
    CameraDevice,
    Device,
    ShutterDevice,
    StageDevice,
    StateDevice,
    XYStageDevice,
)

from smearscope.drivers.wiring import Devices
from smearscope.simulators.bench import Bench
from smearscope.simulators.pictures import LABEL_PX, as_read_out, draw_label


def make_devices(bench: Bench, labels: Devices) -> dict[str, Device]:
    """Return a simulated device for each label in the rig file."""
    kinds: dict[str | None, Callable[[Bench], Device]] = {
        labels.camera: Camera,
        labels.xy_stage: XYStage,
        labels.focus: FocusStage,
        labels.turret: Turret,
        labels.lamp: Lamp,
        labels.loader: Loader,
        labels.oiler: Oiler,
        labels.label_camera: LabelCamera,
    }
    return {label: kind(bench) for label, kind in kinds.items() if label}


class _OnBench(Device):
    def __init__(self, bench: Bench) -> None:
        super().__init__()
        self._bench = bench


class Camera(_OnBench, CameraDevice):
    """The microscope's camera."""

    _exposure_ms = 5.0

    def __init__(self, bench: Bench) -> None:
        super().__init__(bench)
        if bench.automatic_exposure:  # named and valued as in the AmScope adapter
            self.register_property(
                "ExposureAuto",
                default_value="1",
                allowed_values=("0", "1"),
                setter=lambda _, value: bench.set_exposure(bench.exposure_ms, value == "1"),
            )

    def get_exposure(self) -> float:
        return self._exposure_ms

    def set_exposure(self, exposure: float) -> None:
        self._exposure_ms = float(exposure)
        self._bench.set_exposure(self._exposure_ms, self._bench.automatic_exposure)

    def busy(self) -> bool:
        bench = self._bench
        # A Python device never hears of getImage, so this one stays busy even after that.
        if bench.settings.faults.busy_until_read and bench.exposures:
            bench.triggered_faults.add("busy_until_read")
            return True
        return bench.clock.now_s() < bench.sensor.read_out_s

    def shape(self) -> tuple[int, int] | tuple[int, int, int]:
        width, height = self._bench.settings.frame_px
        channels = {"RGB": 3, "BGRA": 4}.get(self._bench.settings.pixel_format)
        return (height, width, channels) if channels else (height, width)

    def dtype(self) -> DTypeLike:
        return np.uint8

    def start_sequence(
        self, n: int | None, get_buffer: Callable[[Sequence[int], DTypeLike], np.ndarray]
    ) -> Iterator[Mapping]:
        for _ in count() if n is None else range(n):
            get_buffer(self.shape(), self.dtype())[:] = self._picture()
            yield {}

    def _picture(self) -> np.ndarray:
        return as_read_out(self._bench.expose(), self._bench.settings.pixel_format)


class LabelCamera(Camera):
    """A camera that sees the slide's barcode."""

    def busy(self) -> bool:
        return False

    def shape(self) -> tuple[int, int]:
        return LABEL_PX[1], LABEL_PX[0]

    def _picture(self) -> np.ndarray:
        return draw_label(self._bench.tray.at(*self._bench.xy.load_um()).label)


class _FixedOrigin(_OnBench):
    """Simulated stages keep the coordinates that the slide is laid out in."""

    def home(self) -> None:
        raise NotImplementedError("the simulated stage has a fixed origin")

    set_origin = set_origin_x = set_origin_y = home


class XYStage(_FixedOrigin, XYStageDevice):
    """The XY stage."""

    def set_position_um(self, x: float, y: float) -> None:
        self._bench.move_xy(x, y)

    def get_position_um(self) -> tuple[float, float]:
        if self._bench.unplugged:
            raise OSError("the stage's cable is out")
        x_um, y_um = self._bench.reported_xy_um()
        return x_um, y_um

    def busy(self) -> bool:
        return self._bench.xy.busy() and not self._bench.settings.faults.busy_ends_early

    def stop(self) -> None:
        self._bench.halt()


class FocusStage(_FixedOrigin, StageDevice):
    """The focus drive."""

    _last_known_um = 0.0

    def set_position_um(self, val: float) -> None:
        bench, to_um = self._bench, val
        low_um, high_um = bench.settings.focus_travel_um or (-math.inf, math.inf)
        if not low_um <= val <= high_um:
            raise ValueError("Position out of range")
        if bench.settings.faults.focus_moves_relatively:  # queued behind any move under way
            to_um = bench.z.target_um[0] - bench.zero_um[2] + val - self._last_known_um
        bench.move_z(to_um)
        if bench.trigger_fault("lost_focus_replies", bench.focus_moves):
            raise TimeoutError("the reply did not come in time")
        self._last_known_um = val

    def get_position_um(self) -> float:
        self._last_known_um = self._bench.reported_z_um()
        return self._last_known_um

    def get_focus_direction(self) -> FocusDirection:
        bench = self._bench
        return FocusDirection(bench.toward_slide * bench.settings.states_focus_direction)

    def busy(self) -> bool:
        return self._bench.z.busy()

    def stop(self) -> None:
        if self._bench.settings.faults.focus_moves_relatively:
            raise NotImplementedError("this drive cannot be stopped")
        self._bench.halt()


class Turret(StateDevice):
    """The objective turret."""

    def __init__(self, bench: Bench) -> None:
        super().__init__({slot: lens.label for slot, lens in enumerate(bench.lenses)})
        self._bench = bench

    def get_state(self) -> int:
        return self._bench.slot  # the target, even in motion: the core repeats a lagging command

    def set_state(self, position: int) -> None:
        self._bench.turn(position)

    def busy(self) -> bool:
        return self._bench.turning()


class Lamp(_OnBench, ShutterDevice):
    """The lamp's switch."""

    def get_open(self) -> bool:
        return self._bench.lamp_on

    def set_open(self, open: bool) -> None:
        self._bench.switch_lamp(open)


class _SlowStateDevice(StateDevice):
    """A device that takes time to reach each state."""

    def __init__(self, bench: Bench, states: int) -> None:
        super().__init__({state: str(state) for state in range(states)})
        self._bench, self._state, self._done_s = bench, 0, 0.0

    def get_state(self) -> int:
        return self._state

    def set_state(self, position: int) -> None:
        if position != self._state:
            self._state = position
            self._done_s = self._bench.clock.now_s() + self._work(position) / 1000

    def busy(self) -> bool:
        return self._bench.clock.now_s() < self._done_s

    def _work(self, state: int) -> float:
        """Go to a state, and return how many milliseconds that takes."""
        raise NotImplementedError


class Loader(_SlowStateDevice):
    """A slide loader. Its state is the slot whose slide is on the stage, or 0."""

    def __init__(self, bench: Bench) -> None:
        super().__init__(bench, bench.settings.loader_slots + 1)

    def _work(self, state: int) -> float:
        faults = self._bench.settings.faults
        if state == faults.loader_jams_at_slot:
            return math.inf
        if state != faults.loader_skips_slot:
            self._bench.fetch(state)
        return self._bench.settings.loader_ms


class Oiler(_SlowStateDevice):
    """An oil dispenser, which gives one drop on going to state 1."""

    def __init__(self, bench: Bench) -> None:
        super().__init__(bench, 2)

    def _work(self, state: int) -> float:
        if state:
            self._bench.drop_oil()
        return state * self._bench.settings.oiler_ms
