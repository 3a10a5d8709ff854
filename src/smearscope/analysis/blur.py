"""Estimates the height of focus from a forecast and the crispness of one or two frames.

The logarithm of crispness falls with the square of defocus, from a peak level that depends on the
field. The rate of that fall, and the spread of the peak levels, are learned on the slide itself. On
a smear whose fields differ much, a single frame therefore says little, and the estimate rests
mainly on the forecast.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

import numpy as np

from smearscope.analysis.surface import Forecast

# In these constants, defocus is in depths of field, and crispness is on a log scale.
_IN_FOCUS = 0.72
_FLOOR = 0.03
_FRAME_NOISE = 0.025
_DEEPEST_FALL, _FALL_ERROR = 2, 0.2
_FIRST_SPREAD = 0.2  # of the peak levels, assumed until enough have been measured
_LEAST_FALL = 0.1
_LEAST_PEAKS = 3


@dataclass(frozen=True)
class FocusEstimate:
    """The estimated height of focus, and the frame that lies closest to it."""

    z_um: float
    sd_um: float
    best: int  # the index of the frame that is likeliest to be in focus
    chance: float  # the probability that this frame is in focus


class BlurModel:
    """Learns how one slide blurs with defocus, so that few frames are needed to focus on it."""

    def __init__(self, depth_um: float) -> None:
        self._depth_um = depth_um
        self._levels: deque[float] = deque(maxlen=60)
        self._falls: deque[float] = deque(maxlen=15)

    @property
    def ready(self) -> bool:
        """Whether enough fields have been focused for `estimate` to be used."""
        return len(self._falls) >= _LEAST_PEAKS and median(self._falls) > _LEAST_FALL

    def learn(self, heights_um: Sequence[float], crispness: Sequence[float], z_um: float) -> None:
        """Learn from two or more frames of one field, whose focus was found at `z_um`."""
        defocus = (np.subtract(heights_um, z_um) / self._depth_um) ** 2
        near = np.argsort(defocus)[:3]
        defocus, logs = defocus[near], _log(crispness)[near]
        if len(near) == 3 and np.ptp(np.sign(np.take(heights_um, near) - z_um)) == 2:
            self._falls.append(-float(np.polyfit(defocus, logs, 1)[0]))
        if self._falls:
            self._levels.append(float(logs[0] + median(self._falls) * defocus[0]))

    def estimate(
        self, heights_um: Sequence[float], crispness: Sequence[float], forecast: Forecast
    ) -> FocusEstimate:
        """Combine the forecast with frames taken at `heights_um` into an estimate of focus."""
        logs, grid = _log(crispness), np.linspace(-5, 5, 201)
        z_um = forecast.z_um + forecast.sd_um * grid
        defocus = np.abs(np.subtract.outer(z_um, heights_um)) / self._depth_um
        # For each possible height of focus, each frame implies a peak level for the field.
        falls = median(self._falls) * defocus**2
        falls /= 1 + falls / _DEEPEST_FALL
        levels, noise = logs + falls, np.hypot(_FRAME_NOISE, _FALL_ERROR * np.ptp(falls, axis=1))
        usual, count = np.mean(self._levels), len(self._levels)
        spread = np.sqrt((count * np.var(self._levels) + 2 * _FIRST_SPREAD**2) / count)
        # Both priors have heavy tails, because a field may be far from the usual in either way.
        weights = _student(grid) * _student((levels.mean(axis=1) - usual) / spread)
        misfit = len(logs) * levels.var(axis=1) / noise**2
        weights *= np.exp(-np.minimum(misfit / 2, 50)) / noise ** (len(logs) - 1)
        weights /= weights.sum()
        mean_um, chances = float(weights @ z_um), weights @ (defocus < _IN_FOCUS)
        best = int(chances.argmax())
        return FocusEstimate(
            mean_um, float(weights @ (z_um - mean_um) ** 2) ** 0.5, best, float(chances[best])
        )


def _log(crispness: Sequence[float]) -> np.ndarray:
    return np.log(np.maximum(crispness, _FLOOR))


def _student(deviations: np.ndarray) -> np.ndarray:
    """Return the unnormalised density of Student's t with 8 degrees of freedom."""
    return (1 + deviations**2 / 8) ** -4.5
