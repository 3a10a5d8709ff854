"""Describes the patch of slide that one frame needs, on a pixel grid fixed to the slide."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Protocol

import cv2
import numpy as np

# Half the resolution of a 1.25 NA objective is all the detail that a slide has to hold.
FINEST_UM = 0.186
Rect = tuple[float, float, float, float]  # x0, y0, x1, y1


@dataclass(frozen=True)
class Window:
    """A rectangle of pixels on the slide's grid. `left` and `top` count pixels from its origin."""

    left: int
    top: int
    width: int
    height: int
    binning: int

    @property
    def pitch_um(self) -> float:
        """Return the size of one pixel."""
        return FINEST_UM * self.binning

    def bounds_um(self, margin_um: float = 0) -> Rect:
        """Return the rectangle that the window covers, widened by a margin."""
        x0, y0 = self.left * self.pitch_um, self.top * self.pitch_um
        x1, y1 = x0 + self.width * self.pitch_um, y0 + self.height * self.pitch_um
        return x0 - margin_um, y0 - margin_um, x1 + margin_um, y1 + margin_um

    def smooth(self, function: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> np.ndarray:
        """Sample a function of x and y in um that changes slowly enough to interpolate."""
        coarse = function(*self.coarse_grid_um()).astype(np.float32)
        return cv2.resize(coarse, (self.width, self.height))

    def coarse_grid_um(self) -> tuple[np.ndarray, ...]:
        """Return x and y on a coarse grid that `cv2.resize` stretches over the window."""
        x0, y0, x1, y1 = self.bounds_um()
        columns, rows = self.width // 24 + 2, self.height // 24 + 2
        x_um = x0 + (np.arange(columns) + 0.5) * (x1 - x0) / columns
        y_um = y0 + (np.arange(rows) + 0.5) * (y1 - y0) / rows
        return tuple(np.meshgrid(x_um, y_um))

    def overlap(
        self, left: int, top: int, shape: tuple[int, ...]
    ) -> tuple[tuple[slice, slice], tuple[slice, slice]]:
        """Return where a patch on the slide's grid meets this window, as slices of each in turn."""
        x, y = left - self.left, top - self.top
        x0, y0 = max(x, 0), max(y, 0)
        x1, y1 = max(min(x + shape[1], self.width), x0), max(min(y + shape[0], self.height), y0)
        return np.s_[y0:y1, x0:x1], np.s_[y0 - y : y1 - y, x0 - x : x1 - x]


class Slide(Hashable, Protocol):
    """Anything that the simulated optics can look at."""

    def transmittance(self, window: Window) -> np.ndarray:
        """Return a window as RGB bytes in perfect focus, in which 255 is bare glass."""


class Texture:
    """A square pattern that repeats for ever, the same at every magnification."""

    def __init__(self, pattern: np.ndarray, binning: int) -> None:
        self._period_um = len(pattern) * binning * FINEST_UM
        self._pattern = pattern.astype(np.float32)
        self._levels: dict[int, np.ndarray] = {len(pattern): self._pattern}

    def sample(self, window: Window) -> np.ndarray:
        """Return the pattern within a window."""
        size = min(round(self._period_um / window.pitch_um), len(self._pattern))
        if size not in self._levels:
            self._levels[size] = cv2.resize(
                self._pattern, (size, size), interpolation=cv2.INTER_AREA
            )
        step = window.pitch_um * size / self._period_um
        x0, y0 = (((edge + 0.5) * step - 0.5) for edge in (window.left, window.top))
        rows = np.arange(int(y0 // 1), int(y0 + window.height * step) + 2) % size
        columns = np.arange(int(x0 // 1), int(x0 + window.width * step) + 2) % size
        patch = self._levels[size][rows].take(columns, axis=1)
        return cv2.warpAffine(
            patch,
            np.array([[step, 0, x0 % 1], [0, step, y0 % 1]]),
            (window.width, window.height),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        )
