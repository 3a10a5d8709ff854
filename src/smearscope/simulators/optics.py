"""Renders a camera frame from a slide, with defocus, uneven light, dust and noise."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import cv2
import numpy as np
from numpy.typing import ArrayLike

from smearscope.simulators.window import FINEST_UM, Slide, Window

_WAVELENGTH_UM = 0.55
_MARGIN_PX = 16
_BLUR_RATIO = 1.7  # between the blurs that are blended where focus varies across a frame
# A dry objective over an uncovered smear. These are estimates, and were not fitted to images.
_RGB_WAVELENGTHS_UM = 0.61, 0.54, 0.46
_RGB_FOCUS_SHIFTS = 0.25, 0, 0.35  # in depths of field
_RGB_MAGNIFICATIONS = 1.0007, 1, 0.9993
_CURVATURE, _CURVED_RADIUS_PER_NA_UM = 0.5, 200  # depths of field, at this radius over NA
_EDGE_DARKENING = 0.3  # of the contrast across an edge
_GLARE = 0.15  # the share of the light that is scattered over the whole frame

# Gives how much nearer the objective each place is than at the frame's centre, in um.
Relief = Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Lens:
    """An objective, with how far its focus and centre lie from the first objective's."""

    label: str
    na: float
    um_per_px: float
    exposure_ms: float  # the exposure that fills the camera's range well
    offset_um: tuple[float, float, float] = (0, 0, 0)
    uncovered: bool = False  # it is dry, and resolves the faults of a smear without oil

    def blur_um(self, defocus_um: ArrayLike, wavelength_um: float = _WAVELENGTH_UM) -> np.ndarray:
        """Return the width of a Gaussian that stands for diffraction and this much defocus."""
        return np.hypot(0.3 * wavelength_um / self.na, np.multiply(0.4 * self.na, defocus_um))

    @property
    def dry_depth_of_field_um(self) -> float:
        """Return the depth of field in air."""
        return _WAVELENGTH_UM / self.na**2

    def curvature_um(self, radius_um: np.ndarray) -> np.ndarray:
        """Return the defocus that field curvature adds at a distance from the axis."""
        edge_um = _CURVED_RADIUS_PER_NA_UM / self.na
        return self.uncovered * _CURVATURE * self.dry_depth_of_field_um * (radius_um / edge_um) ** 2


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
        relief: Relief | None = None,
    ) -> np.ndarray:
        """Return the RGB frame that the camera sees of a place on a slide.

        With a `relief`, the defocus varies across the frame.
        """
        binning = max(round(lens.um_per_px / FINEST_UM), 1)
        turn = self._turn * lens.um_per_px / (FINEST_UM * binning)
        middle, size = np.divide(centre_um, FINEST_UM * binning), np.abs(turn) @ self._frame_px
        left, top = ((middle - size / 2).astype(int) - _MARGIN_PX).tolist()
        width, height = (size.astype(int) + 2 * _MARGIN_PX).tolist()
        window = Window(left, top, width, height, binning)
        sharp = self._transmittance(slide, window)
        x_um, y_um = window.coarse_grid_um()
        local_um = lens.curvature_um(np.hypot(x_um - centre_um[0], y_um - centre_um[1]))
        local_um += defocus_um + (relief(x_um, y_um) if relief else 0)

        def project(plane: np.ndarray, blur_um: np.ndarray, zoom: float = 1) -> np.ndarray:
            step = turn / zoom
            shift = middle - (left, top) - 0.5 - step @ np.subtract(self._frame_px, 1) / 2
            return cv2.warpAffine(
                _blur_locally(plane, blur_um / window.pitch_um),
                np.c_[step, shift],
                self._frame_px,
                flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            )

        if lens.uncovered:
            shifts_um = np.multiply(_RGB_FOCUS_SHIFTS, lens.dry_depth_of_field_um)
            blurs_um = map(lens.blur_um, np.add.outer(shifts_um, local_um), _RGB_WAVELENGTHS_UM)
            planes = map(project, _without_oil(sharp), blurs_um, _RGB_MAGNIFICATIONS)
            image = cv2.merge(list(planes))
        else:
            image = project(sharp, lens.blur_um(local_um))
        cv2.multiply(image, self._light, image, brightness / 255)
        start = int(self._rng.integers(2**20))
        noise = self._noise[start : start + image.size].reshape(image.shape)
        return cv2.addWeighted(image, 1, noise, 1, -128, image)


def _without_oil(sharp: np.ndarray) -> list[np.ndarray]:
    """Return the colour planes of a smear in air, which has dark edges and scatters light."""
    planes = cv2.split(sharp)
    edges = cv2.morphologyEx(planes[1], cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    return [
        cv2.addWeighted(plane, 1 - _GLARE, edges, -_EDGE_DARKENING, _GLARE * cv2.mean(plane)[0])
        for plane in planes
    ]


def _blur_locally(image: np.ndarray, sigma_px: np.ndarray) -> np.ndarray:
    """Blur by a width that is given on a coarse grid, by blending a few uniform blurs."""
    least, most = float(sigma_px.min()), float(sigma_px.max())
    if most < 1.1 * least:
        return _blur(image, (least + most) / 2)
    levels = np.geomspace(least, most, int(np.log(most / least) / np.log(_BLUR_RATIO)) + 2)
    blurred = _blur(image, least)
    for lower, upper in pairwise(levels.tolist()):
        share = np.clip((sigma_px**2 - lower**2) / (upper**2 - lower**2), 0, 1)
        weight = cv2.resize(share.astype(np.float32), image.shape[1::-1])
        blurred = cv2.blendLinear(blurred, _blur(image, upper), 1 - weight, weight)
    return blurred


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
