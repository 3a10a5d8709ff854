"""Predicts the height of focus anywhere on a slide, from the places focused so far."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve

_Undulations = tuple[tuple[float, float], ...]
# Each undulation of the surface is a height and a correlation length, in um. Every slide has the
# warp. Of the sets that follow, the one that best fits the slide is added to it.
_WARP_UM = (2.0, 6000)
_UNDULATIONS: tuple[_Undulations, ...] = (
    *(((swell, 700), (relief, 130)) for swell in (0.9, 0.45) for relief in (0.2, 0.13, 0.32, 0.55)),
    ((2.5, 700), (1.0, 130)),
)
# What is left to learn once a dense pass has given the surface its shape.
_RESIDUALS: tuple[_Undulations, ...] = tuple(
    ((0.2, 700), (each, 130)) for each in (0.2, 0.13, 0.32)
)
_MOST_SHAPE_POINTS = 1200
_CHOSEN_EVERY = 5  # points
_TILT = 0.004
_LEVEL_UM = 100
_PARFOCAL_UM = 25
_DRIFT_UM_S = 2 / 60
_MOST_POINTS = 100  # for each objective; bounds the cost of a long scan
_HINTS, _COMPARED_POINTS = 8, 60


@dataclass(frozen=True)
class Place:
    """Where, when and through which objective focus is measured or predicted."""

    x_um: float
    y_um: float
    time_s: float
    objective: str


@dataclass(frozen=True)
class Forecast:
    """A predicted height of focus, with its standard deviation."""

    z_um: float
    sd_um: float


class FocusSurface:
    """Models the height of focus as a Gaussian process over position, time and objective.

    The points from the pilot objective give the slide's tilt, so the first field at high power
    needs to find only an offset.
    """

    def __init__(self) -> None:
        self._points: dict[str, deque[list[float]]] = {}
        self._hints: deque[list[float]] = deque(maxlen=_HINTS)
        self._squared_errors: deque[float] = deque(maxlen=12)
        self._origin = np.zeros(4)
        self._undulations, self._added = _UNDULATIONS[0], 0
        self._choices = _UNDULATIONS
        self._history: list[list[float]] = []  # every measurement, for `fix_shape`
        self._shape_um: Callable[[np.ndarray], np.ndarray] = lambda places: np.zeros(len(places))

    def count(self, objective: str) -> int:
        """Return how many measurements are held for an objective."""
        return len(self._points.get(objective, ()))

    def forget(self, objective: str) -> None:
        """Drop an objective's measurements, because the slide has been knocked.

        The next call must be to `add`.
        """
        self._points[objective].clear()
        self._hints.clear()
        self._history.clear()

    def add(self, place: Place, z_um: float, sd_um: float) -> None:
        """Record a measured height of focus and its standard deviation."""
        if not self._points:
            self._origin = np.array([place.x_um, place.y_um, place.time_s, 0])
            self._level_um = z_um
        elif self.count(place.objective):
            expected = self._forecast(place)
            self._squared_errors.append(
                (z_um - expected.z_um) ** 2 / (expected.sd_um**2 + sd_um**2)
            )
        else:
            self._squared_errors.clear()
        points = self._points.setdefault(place.objective, deque(maxlen=_MOST_POINTS))
        points.append(self._row(place, z_um, sd_um))
        self._history.append(points[-1])
        self._added += 1
        if self._added % _CHOSEN_EVERY == 0 and len(points) >= 2 * _CHOSEN_EVERY:
            self._undulations = max(
                self._choices,
                key=lambda undulations: self._fit(
                    undulations, np.array(points)[-_COMPARED_POINTS:]
                ),
            )
        self._refit()

    def hint(self, place: Place, z_um: float, sd_um: float) -> None:
        """Record a rough estimate of focus.

        Only the latest few are kept, separately, so that they never displace measurements.
        """
        self._hints.append(self._row(place, z_um, sd_um))
        self._refit()

    def fix_shape(self) -> None:
        """Fit the slide's shape once to all that a pass over the whole smear has measured.

        Predictions use only the latest points, to stay quick. From now on those model only the
        difference from this shape.
        """
        history, undulations = np.array(self._history), self._undulations
        self._fit(undulations, history[:: -(-len(history) // _MOST_SHAPE_POINTS)])
        known, weights, last = self._known, self._weights, history[-1, 2:4]

        def shape_um(places: np.ndarray) -> np.ndarray:
            then = np.c_[places[:, :2], np.tile(last, (len(places), 1))]
            return weights @ _covariance(known, then, undulations)

        self._shape_um, self._choices = shape_um, _RESIDUALS + _UNDULATIONS
        self._undulations = _RESIDUALS[0]
        self._hints.clear()
        for point in (point for each in self._points.values() for point in each):
            point[4] -= float(shape_um(np.array([point]))[0])
        self._refit()

    def _row(self, place: Place, z_um: float, sd_um: float) -> list[float]:
        here = self._coordinates(place)
        return [*here, z_um - self._level_um - float(self._shape_um(here[None])[0]), sd_um]

    def _refit(self) -> None:
        self._fit(
            self._undulations,
            np.array([p for each in (*self._points.values(), self._hints) for p in each]),
        )

    def _fit(self, undulations: _Undulations, known: np.ndarray) -> float:
        """Fit the model to the known points, and return its log likelihood."""
        self._known = known[:, :4]
        self._factor = cho_factor(
            _covariance(self._known, self._known, undulations) + np.diag(known[:, 5] ** 2)
        )
        self._weights = cho_solve(self._factor, known[:, 4])
        return -known[:, 4] @ self._weights / 2 - np.log(np.diag(self._factor[0])).sum()

    def predict(self, place: Place) -> Forecast:
        """Return the expected focus at a place, less certain if recent predictions were poor."""
        forecast = self._forecast(place)
        roughness = max(float(np.mean([1, 1, 1, *self._squared_errors])), 1)
        return Forecast(forecast.z_um, forecast.sd_um * roughness**0.5)

    def _forecast(self, place: Place) -> Forecast:
        here = self._coordinates(place)[None]
        cross = _covariance(self._known, here, self._undulations)[:, 0]
        variance = _covariance(here, here, self._undulations)[0, 0] - cross @ cho_solve(
            self._factor, cross
        )
        z_um = self._level_um + float(self._shape_um(here)[0] + cross @ self._weights)
        return Forecast(z_um, max(float(variance), 0) ** 0.5)

    def _coordinates(self, place: Place) -> np.ndarray:
        objective = [*self._points, place.objective].index(place.objective)
        return np.array([place.x_um, place.y_um, place.time_s, objective]) - self._origin


def _covariance(a: np.ndarray, b: np.ndarray, undulations: _Undulations) -> np.ndarray:
    distance_um2 = (a[:, :1] - b[:, 0]) ** 2 + (a[:, 1:2] - b[:, 1]) ** 2
    return (
        _LEVEL_UM**2
        + _TILT**2 * a[:, :2] @ b[:, :2].T
        + _DRIFT_UM_S**2 * np.outer(a[:, 2], b[:, 2])
        + _PARFOCAL_UM**2 * (a[:, 3:] == b[:, 3])
        + sum(
            height**2 * np.exp(-distance_um2 / (2 * length**2))
            for height, length in (_WARP_UM, *undulations)
        )
    )
