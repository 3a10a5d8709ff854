"""The bench as Micro-Manager Python devices."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import count

import numpy as np
from numpy.typing import DTypeLike
from pymmcore_plus.experimental.unicore import (
    CameraDevice,
    Device,
    ShutterDevice,
    StageDevice,
    StateDevice,
    XYStageDevice,
)

from smearscope.drivers.rig import Devices
from smearscope.simulators.bench import Bench


def make_devices(bench: Bench, labels: Devices) -> dict[str, Device]:
    return {
        labels.camera: Camera(bench),
        labels.xy_stage: XYStage(bench),
        labels.focus: FocusStage(bench),
        labels.turret: Turret(bench),
        labels.lamp: Lamp(bench),
    }


class _OnBench(Device):
    def __init__(self, bench: Bench) -> None:
        super().__init__()
        self._bench = bench


class Camera(_OnBench, CameraDevice):
    _exposure_ms = 5.0

    def get_exposure(self) -> float:
        return self._exposure_ms

    def set_exposure(self, exposure: float) -> None:
        self._exposure_ms = float(exposure)

    def shape(self) -> tuple[int, int, int]:
        width, height = self._bench.settings.frame_px
        return height, width, 3

    def dtype(self) -> DTypeLike:
        return np.uint8

    def start_sequence(
        self, n: int | None, get_buffer: Callable[[Sequence[int], DTypeLike], np.ndarray]
    ) -> Iterator[Mapping]:
        for _ in count() if n is None else range(n):
            get_buffer(self.shape(), self.dtype())[:] = self._bench.expose(self._exposure_ms)
            yield {}


class _FixedOrigin(_OnBench):
    """Simulated stages keep the coordinates that the slide is laid out in."""

    def home(self) -> None:
        raise NotImplementedError("the simulated stage has a fixed origin")

    set_origin = set_origin_x = set_origin_y = home


class XYStage(_FixedOrigin, XYStageDevice):
    def set_position_um(self, x: float, y: float) -> None:
        self._bench.move_xy(x, y)

    def get_position_um(self) -> tuple[float, float]:
        x_um, y_um = self._bench.reported_xy_um()
        return x_um, y_um

    def busy(self) -> bool:
        return self._bench.xy.busy()

    def stop(self) -> None:
        self._bench.move_xy(*self.get_position_um())


class FocusStage(_FixedOrigin, StageDevice):
    def set_position_um(self, val: float) -> None:
        self._bench.move_z(val)

    def get_position_um(self) -> float:
        return self._bench.z.motor_um()[0]

    def busy(self) -> bool:
        return self._bench.z.busy()

    def stop(self) -> None:
        self._bench.move_z(self.get_position_um())


class Turret(StateDevice):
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
    def get_open(self) -> bool:
        return self._bench.lamp_on

    def set_open(self, open: bool) -> None:
        self._bench.lamp_on = open
