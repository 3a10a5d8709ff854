"""The focal surface of a slide, learned from the places focused so far."""

from collections import deque
from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve

_Kind = tuple[tuple[float, float], ...]
# Undulations, as height and reach. Every slide has the first; the others are chosen to fit it.
_WARP_UM = (2.0, 6000)
_KINDS: tuple[_Kind, ...] = (
    *(((swell, 700), (relief, 130)) for swell in (0.9, 0.45) for relief in (0.2, 0.13, 0.32, 0.55)),
    ((2.5, 700), (1.0, 130)),
)
_CHOSEN_EVERY = 5  # points
_TILT = 0.004
_LEVEL_UM = 100
_PARFOCAL_UM = 25
_DRIFT_UM_S = 2 / 60
_REMEMBERED = 100  # for each objective; bounds the cost of a long scan
_HINTS, _JUDGED = 8, 60


@dataclass(frozen=True)
class Place:
    x_um: float
    y_um: float
    time_s: float
    objective: str


@dataclass(frozen=True)
class Forecast:
    z_um: float
    sd_um: float


class FocusSurface:
    """A Gaussian process over position, time and objective.

    The pilot's points give the tilt, so the first field at high power needs only an offset.
    """

    def __init__(self) -> None:
        self._points: dict[str, deque[list[float]]] = {}
        self._hints: deque[list[float]] = deque(maxlen=_HINTS)
        self._surprises: deque[float] = deque(maxlen=12)
        self._origin = np.zeros(4)
        self._kind, self._added = _KINDS[0], 0

    def count(self, objective: str) -> int:
        return len(self._points.get(objective, ()))

    def forget(self, objective: str) -> None:
        """For when the slide has been knocked. The next call must be to `add`."""
        self._points[objective].clear()
        self._hints.clear()

    def add(self, place: Place, z_um: float, sd_um: float) -> None:
        if not self._points:
            self._origin = np.array([place.x_um, place.y_um, place.time_s, 0])
            self._level_um = z_um
        elif self.count(place.objective):
            expected = self._forecast(place)
            self._surprises.append((z_um - expected.z_um) ** 2 / (expected.sd_um**2 + sd_um**2))
        else:
            self._surprises.clear()
        points = self._points.setdefault(place.objective, deque(maxlen=_REMEMBERED))
        points.append([*self._coordinates(place), z_um - self._level_um, sd_um])
        self._added += 1
        if self._added % _CHOSEN_EVERY == 0 and len(points) >= 2 * _CHOSEN_EVERY:
            self._kind = max(_KINDS, key=lambda kind: self._fit(kind, np.array(points)[-_JUDGED:]))
        self._refit()

    def hint(self, place: Place, z_um: float, sd_um: float) -> None:
        """Weak evidence, which matters only nearby and must not crowd out measurements."""
        self._hints.append([*self._coordinates(place), z_um - self._level_um, sd_um])
        self._refit()

    def _refit(self) -> None:
        self._fit(
            self._kind,
            np.array([p for each in (*self._points.values(), self._hints) for p in each]),
        )

    def _fit(self, kind: _Kind, known: np.ndarray) -> float:
        """Gives the log likelihood."""
        self._known = known[:, :4]
        self._factor = cho_factor(
            _covariance(self._known, self._known, kind) + np.diag(known[:, 5] ** 2)
        )
        self._weights = cho_solve(self._factor, known[:, 4])
        return -known[:, 4] @ self._weights / 2 - np.log(np.diag(self._factor[0])).sum()

    def predict(self, place: Place) -> Forecast:
        """The doubt widens while the slide proves rougher than believed."""
        forecast = self._forecast(place)
        roughness = max(float(np.mean([1, 1, 1, *self._surprises])), 1)
        return Forecast(forecast.z_um, forecast.sd_um * roughness**0.5)

    def _forecast(self, place: Place) -> Forecast:
        here = self._coordinates(place)[None]
        link = _covariance(self._known, here, self._kind)[:, 0]
        doubt = _covariance(here, here, self._kind)[0, 0] - link @ cho_solve(self._factor, link)
        return Forecast(self._level_um + float(link @ self._weights), max(float(doubt), 0) ** 0.5)

    def _coordinates(self, place: Place) -> np.ndarray:
        objective = [*self._points, place.objective].index(place.objective)
        return np.array([place.x_um, place.y_um, place.time_s, objective]) - self._origin


def _covariance(a: np.ndarray, b: np.ndarray, kind: _Kind) -> np.ndarray:
    apart_um2 = (a[:, :1] - b[:, 0]) ** 2 + (a[:, 1:2] - b[:, 1]) ** 2
    return (
        _LEVEL_UM**2
        + _TILT**2 * a[:, :2] @ b[:, :2].T
        + _DRIFT_UM_S**2 * np.outer(a[:, 2], b[:, 2])
        + _PARFOCAL_UM**2 * (a[:, 3:] == b[:, 3])
        + sum(
            height**2 * np.exp(-apart_um2 / (2 * reach**2)) for height, reach in (_WARP_UM, *kind)
        )
    )
