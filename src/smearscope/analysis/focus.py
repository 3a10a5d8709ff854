"""Measures how sharp a frame is, and finds the sharpest plane between frames."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from smearscope.analysis import texture

PATTERN_BINNING = 4
MeasureName = Literal["vollath4", "brenner", "variance", "laplacian"]


def _squared_step(grey: np.ndarray, step: int) -> float:
    across = cv2.norm(grey[:, step:], grey[:, :-step], cv2.NORM_L2SQR) / grey[:, step:].size
    down = cv2.norm(grey[step:], grey[:-step], cv2.NORM_L2SQR) / grey[step:].size
    return (across + down) / 2


def vollath4(grey: np.ndarray) -> float:
    """Return Vollath's F4: the autocorrelation at one pixel minus that at two.

    White noise cancels in this measure. It is computed from squared differences, which give the
    same value except at the image's border.
    """
    return (_squared_step(grey, 2) - _squared_step(grey, 1)) / 2


def brenner(grey: np.ndarray) -> float:
    """Return Brenner's measure: the mean squared difference between pixels two apart."""
    return _squared_step(grey, 2)


def variance(grey: np.ndarray) -> float:
    """Return the variance of the grey levels."""
    return float(cv2.meanStdDev(grey)[1][0, 0]) ** 2


def laplacian(grey: np.ndarray) -> float:
    """Return the variance of the Laplacian."""
    return variance(cv2.Laplacian(grey, cv2.CV_32F, ksize=3)) / 16


MEASURES: dict[MeasureName, Callable[[np.ndarray], float]] = {
    "vollath4": vollath4,
    "brenner": brenner,
    "variance": variance,
    "laplacian": laplacian,
}


@dataclass(frozen=True)
class FocusMeasures:
    """The numbers that autofocus needs from one frame."""

    sharpness: float  # compares frames of one field near focus
    coarse_sharpness: float  # the same for coarse detail, which survives far from focus
    crispness: float  # from 0, blurred, to about 0.5; compares different fields, roughly
    structure: float  # share of the frame that shows anything
    brightest_dn: float
    pattern: np.ndarray  # coarse detail, `PATTERN_BINNING` times smaller than the binned frame

    def repeats(self, other: "FocusMeasures", slack_px: int) -> bool:
        """Tell whether both frames show the same piece of smear, shifted by up to `slack_px`.

        Frames that show only dust never match, because dust is too sparse to tell.
        """
        if min(self.structure, other.structure) < 0.5:
            return False
        slack_px = min(slack_px, min(self.pattern.shape) // 4)
        height, width = self.pattern.shape
        middle = np.sign(other.pattern[slack_px : height - slack_px, slack_px : width - slack_px])
        return cv2.matchTemplate(np.sign(self.pattern), middle, cv2.TM_CCOEFF_NORMED).max() > 0.6


def measure_focus(
    pixels: np.ndarray, binning: int, measure: MeasureName = "vollath4"
) -> FocusMeasures:
    """Return the focus measures of an RGB frame.

    `binning` should bring a pixel near the optics' resolution, because finer pixels add only noise.
    """
    colour = texture.shrink(pixels, binning)
    grey = cv2.extractChannel(colour, 1)  # both dyes absorb green
    coarse = texture.shrink(grey, PATTERN_BINNING)
    pattern = texture.detail(coarse)
    # The constants keep the ratio of two empty frames near 1.
    light = max(cv2.mean(coarse)[0], 1) ** 2
    coarse_sharpness = max(MEASURES[measure](_band_pass(coarse)), 0) / light + 1e-6
    return FocusMeasures(
        sharpness=max(MEASURES[measure](_band_pass(grey)), 0) / light
        + 0.005 * coarse_sharpness
        + 1e-6,
        coarse_sharpness=coarse_sharpness,
        crispness=crispness(grey),
        structure=float(np.mean(texture.power(pattern, 12) > texture.SMEAR_CONTRAST**2)),
        brightest_dn=float(texture.shrink(colour, 16).max()),
        pattern=pattern,
    )


def crispness(grey: np.ndarray) -> float:
    """Return a measure of focus that depends little on a field's contrast.

    Across a blurred edge, squared differences grow with the square of the step between pixels. This
    is how far they fall short of that. Noise and two-pixel sensor patterns cancel out.
    """
    two, four, six = (_squared_step(grey, step) for step in (2, 4, 6))
    return 1 - 0.6 * (six - four) / (four - two) if four > two else 0


def _band_pass(grey: np.ndarray) -> np.ndarray:
    """Drop the sensor's two-pixel patterns, and the broad halos that grow with defocus."""
    pairs = cv2.boxFilter(grey, cv2.CV_32F, (2, 2))
    return pairs - cv2.blur(pairs, (3, 3))


def interpolate_peak(heights_um: Sequence[float], sharpness: Sequence[float]) -> float:
    """Return the height of best focus, from a Gaussian through the three samples around it."""
    best = int(np.argmax(sharpness))
    if best in (0, len(sharpness) - 1):
        return heights_um[best]
    offsets_um = np.array(heights_um[best - 1 : best + 2]) - heights_um[best]
    curvature, slope, _ = np.polyfit(offsets_um, np.log(sharpness[best - 1 : best + 2]), 2)
    return heights_um[best] - (float(slope / (2 * curvature)) if curvature < 0 else 0)
