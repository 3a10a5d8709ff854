"""Describes the large-scale shape of a smear by formulas, so that its size costs no memory."""

import numpy as np
from numpy.typing import ArrayLike

from smearscope.simulators.settings import SlideSettings


class Waves:
    """A random field with zero mean and unit variance, made of plane waves."""

    def __init__(
        self, rng: np.random.Generator, shortest_um: float, longest_um: float, count: int = 16
    ) -> None:
        angle = rng.uniform(0, np.pi, count)
        wavenumber = 2 * np.pi / np.geomspace(shortest_um, longest_um, count)
        self._kx, self._ky = wavenumber * np.cos(angle), wavenumber * np.sin(angle)
        self._phase = rng.uniform(0, 2 * np.pi, count)

    def __call__(self, x_um: ArrayLike, y_um: ArrayLike) -> np.ndarray:
        phase = np.multiply.outer(x_um, self._kx) + np.multiply.outer(y_um, self._ky) + self._phase
        return np.cos(phase.astype(np.float32)).sum(axis=-1) * np.sqrt(2 / len(self._phase))


class SmearGeometry:
    """Where the smear lies, how thick it is, and the height of its focal surface."""

    def __init__(self, settings: SlideSettings) -> None:
        self._settings = settings
        rng = np.random.default_rng([settings.seed, 1])
        self._rim = Waves(rng, 500, 6000)
        self._holes = Waves(rng, 600, 3500)
        self._unevenness = Waves(rng, 300, 7000, 24)
        self._patches = Waves(rng, 1200, 5000)
        self._swell = Waves(rng, 2700, 3300, 2)
        self._relief = Waves(rng, 400, 1200)
        self._offset_um = rng.uniform(-50, 50)
        direction = rng.uniform(0, 2 * np.pi)
        slope = settings.tilt_um_per_mm / 1000 * rng.uniform(0.3, 1)
        self._slope = slope * np.cos(direction), slope * np.sin(direction)
        self._depths = Waves(rng, 20, 80)

    @property
    def is_flat(self) -> bool:
        """Say whether everything lies in the focal surface, with no depth."""
        return self._settings.depth_um == 0

    def cover(self, x_um: np.ndarray, y_um: np.ndarray) -> np.ndarray:
        """Return 1 on the smear, and 0 on bare glass and in holes."""
        (x0, y0), (width, height) = self._settings.centre_um, self._settings.size_um
        radius = np.hypot(2 * (x_um - x0) / width, 2 * (y_um - y0) / height)
        inside = np.clip((0.96 - radius + 0.025 * self._rim(x_um, y_um)) / 0.03, 0, 1)
        solid = np.clip((1.75 - self._holes(x_um, y_um)) / 0.3, 0, 1)
        return inside * solid * (self._settings.thickness > 0)

    def thickness(self, x_um: np.ndarray, y_um: np.ndarray) -> np.ndarray:
        """Return the smear's thickness, which is about 1 if well made and 10 in thick patches."""
        patches = np.clip((self._patches(x_um, y_um) - 1.6) / 0.5, 0, 1)
        depth = np.exp(0.35 * self._unevenness(x_um, y_um)) + 9 * patches**2
        return self._settings.thickness * self.cover(x_um, y_um) * depth

    def height_um(self, x_um: float, y_um: float) -> float:
        """Return the height of the focal surface above the rig's usual focus."""
        return float(self.heights_um(np.array(x_um), np.array(y_um)))

    def heights_um(self, x_um: np.ndarray, y_um: np.ndarray) -> np.ndarray:
        """Return `height_um` for many places."""
        x0, y0 = self._settings.centre_um
        tilt = self._slope[0] * (x_um - x0) + self._slope[1] * (y_um - y0)
        swell = self._swell(x_um, y_um) / 2  # two unit waves peak at 2
        relief = self._settings.relief_um * self._relief(x_um, y_um)
        return self._offset_um + tilt + swell + relief

    def depths_um(self, x_um: np.ndarray, y_um: np.ndarray) -> np.ndarray:
        """Return how far the object at each place lies from the focal surface."""
        return self._settings.depth_um * self._depths(x_um, y_um)
