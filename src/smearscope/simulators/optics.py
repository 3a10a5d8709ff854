"""Renders a camera frame from a slide, with defocus, uneven light, dust and noise."""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from smearscope.simulators.window import FINEST_UM, Slide, Window

_WAVELENGTH_UM = 0.55
_MARGIN_PX = 16


@dataclass(frozen=True)
class Lens:
    """An objective, with how far its focus and centre lie from the first objective's."""

    label: str
    na: float
    um_per_px: float
    exposure_ms: float  # the exposure that fills the camera's range well
    offset_um: tuple[float, float, float] = (0, 0, 0)

    def blur_um(self, defocus_um: float) -> float:
        """Return the width of a Gaussian that stands for diffraction and this much defocus."""
        return float(np.hypot(0.3 * _WAVELENGTH_UM / self.na, 0.4 * self.na * defocus_um))


class Optics:
    """The light path and sensor of one microscope."""

    def __init__(
        self,
        rng: np.random.Generator,
        frame_px: tuple[int, int],
        noise_dn: float,
        dust_specks: int,
        angle_deg: float = 0,
        mirrored: bool = False,
    ) -> None:
        cos, sin = np.cos(np.radians(angle_deg)), np.sin(np.radians(angle_deg))
        self._turn = np.array([[cos, -sin], [sin, cos]]) * (-1 if mirrored else 1, 1)
        self._rng = rng
        self._frame_px = width, height = frame_px
        self._light = _illumination(rng, width, height, dust_specks)
        # Drawing fresh noise would cost more than all the rest; a random offset does as well.
        noise = rng.standard_normal(height * width * 3 + 2**20, np.float32) * noise_dn
        self._noise = np.rint(noise + 128).clip(0, 255).astype(np.uint8)
        self._transmittance = lru_cache(1)(lambda slide, window: slide.transmittance(window))

    def frame(
        self,
        slide: Slide,
        lens: Lens,
        centre_um: tuple[float, float],
        defocus_um: float,
        brightness: float = 1,
    ) -> np.ndarray:
        """Return the RGB frame that the camera sees of a place on a slide."""
        binning = max(round(lens.um_per_px / FINEST_UM), 1)
        turn = self._turn * lens.um_per_px / (FINEST_UM * binning)
        middle, size = np.divide(centre_um, FINEST_UM * binning), np.abs(turn) @ self._frame_px
        left, top = ((middle - size / 2).astype(int) - _MARGIN_PX).tolist()
        width, height = (size.astype(int) + 2 * _MARGIN_PX).tolist()
        window = Window(left, top, width, height, binning)
        scene = _blur(
            self._transmittance(slide, window), lens.blur_um(defocus_um) / window.pitch_um
        )
        shift = middle - (left, top) - 0.5 - turn @ np.subtract(self._frame_px, 1) / 2
        image = cv2.warpAffine(
            scene,
            np.c_[turn, shift],
            self._frame_px,
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        )
        cv2.multiply(image, self._light, image, brightness / 255)
        start = int(self._rng.integers(2**20))
        noise = self._noise[start : start + image.size].reshape(image.shape)
        return cv2.addWeighted(image, 1, noise, 1, -128, image)


def _blur(image: np.ndarray, sigma_px: float) -> np.ndarray:
    shrink = int(sigma_px / 3)
    if shrink < 2:
        return cv2.GaussianBlur(image, (0, 0), sigma_px)
    height, width = image.shape[:2]
    size = max(width // shrink, 2), max(height // shrink, 2)
    small = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    return cv2.resize(cv2.GaussianBlur(small, (0, 0), min(sigma_px / shrink, 5)), (width, height))


def _illumination(rng: np.random.Generator, width: int, height: int, specks: int) -> np.ndarray:
    """Return the view through bare glass: a tinted, off-centre pool of light, with dust."""
    x = np.linspace(-1, 1, width, dtype=np.float32) + np.float32(rng.uniform(-0.15, 0.15))
    y = np.linspace(-1, 1, height, dtype=np.float32) + np.float32(rng.uniform(-0.15, 0.15))
    pool = 1 - np.float32(rng.uniform(0.06, 0.12)) * (x**2 + y[:, None] ** 2)
    tint = rng.uniform(0.86, 1, 3)
    light = pool[..., None] * (225 * tint / tint.max()).astype(np.float32)
    dy, dx = np.indices((97, 97)) - 48
    for _ in range(specks):
        left, top = rng.integers(0, max(width - 97, 1)), rng.integers(0, max(height - 97, 1))
        angle = rng.uniform(0, np.pi)
        if rng.random() < 0.3:  # a reddish fibre near the sensor, the size of a bacillus
            length_px, width_px = rng.uniform(8, 18), rng.uniform(2.5, 4)
            density = rng.uniform(0.2, 0.5) * np.array([rng.uniform(0.4, 0.8), 1, 0.75])
        else:
            length_px = width_px = rng.uniform(4, 18)
            density = np.full(3, rng.uniform(0.5, 2.5) / width_px)
        along = (dx * np.cos(angle) + dy * np.sin(angle)) / length_px
        across = (dy * np.cos(angle) - dx * np.sin(angle)) / width_px
        patch = light[top : top + 97, left : left + 97]
        shadow = np.exp(-np.exp(-(along**2) - across**2)[..., None] * density)
        patch *= shadow[: patch.shape[0], : patch.shape[1]]
    return np.rint(light).astype(np.uint8)
