"""Measure exposure, white balance and flat field on the clearest glass in the search area."""

from dataclasses import dataclass

import cv2
import numpy as np

from smearscope.drivers.microscope import Microscope
from smearscope.drivers.rig import Objective, Point
from smearscope.scope.setup.steps import StepError

_GLASS_DN, _SLACK_DN, _CLIPPED_DN, _DIM_DN = 225, 7, 250, 100
_EXPOSURES_MS = 0.01, 500
_GRID = 5
_COARSE_PX = (24, 15)
_MOST_GAIN = 3.9


@dataclass(frozen=True)
class Light:
    """An objective's exposure and coarse RGB gain, and the bare glass that they were found on."""

    exposure_ms: float
    gain: np.ndarray
    glass_um: Point


def measure_light(microscope: Microscope, objective: Objective) -> Light:
    """Find the clearest glass on a grid over the search area, and measure the light there.

    The objective stays far out of focus, so that only dirt on the optics is sharp.
    """
    rig, exposure_ms = microscope.rig, objective.exposure_ms
    x0, y0, x1, y1 = rig.slide.search_area_um
    far_um = rig.focus.clip(rig.focus.slide_um - rig.focus.search_um * rig.focus.toward_slide)
    brightness: dict[Point, float] = {}
    for row, y_um in enumerate(np.linspace(y0, y1, _GRID).tolist()):
        for x_um in np.linspace(x0, x1, _GRID).tolist()[:: -1 if row % 2 else 1]:
            microscope.move(x_um, y_um, far_um)
            if not brightness or _thumbnail(microscope).max() > _GLASS_DN + _SLACK_DN:
                exposure_ms = fit_exposure(microscope, exposure_ms)
            brightness[x_um, y_um] = _thumbnail(microscope).mean() / exposure_ms
    clearest = sorted(brightness, key=lambda place: -brightness[place])
    microscope.move(*clearest[0])
    exposure_ms, views = fit_exposure(microscope, exposure_ms), []
    for place_um in clearest[:5]:
        if brightness[place_um] >= 0.98 * brightness[clearest[0]]:
            microscope.move(*place_um)
            views.append(_thumbnail(microscope))
    glass = np.median(views, axis=0)
    if not _DIM_DN < glass.max() < _CLIPPED_DN:
        change = "Turn the lamp up" if glass.max() <= _DIM_DN else "Turn the lamp down"
        raise StepError(
            "focus", f"No exposure suits the {objective.label}. {change}, or check the light path."
        )
    if glass.max() > _MOST_GAIN * glass.min():
        raise StepError(
            "focus",
            f"The light through the {objective.label} is too uneven or too coloured to correct. "
            "Centre the condenser, open the field diaphragm and take out any filter.",
        )
    return Light(round(exposure_ms, 3), (glass.max() / glass).astype(float).round(3), clearest[0])


def _thumbnail(microscope: Microscope) -> np.ndarray:
    pixels = microscope.snap().pixels.astype(np.float32)
    return cv2.resize(pixels, _COARSE_PX, interpolation=cv2.INTER_AREA)


def fit_exposure(microscope: Microscope, exposure_ms: float) -> float:
    """Set and return the longest exposure that does not clip, starting from `exposure_ms`.

    Some cameras offer only a few exposures, so the best of those tried is taken.
    """
    seen: dict[float, float] = {}
    for _ in range(14):
        microscope.camera.expose_for(exposure_ms)
        peak_dn = seen[exposure_ms] = float(_thumbnail(microscope).max())
        if abs(peak_dn - _GLASS_DN) <= _SLACK_DN:
            break
        factor = 0.4 if peak_dn >= _CLIPPED_DN else min(_GLASS_DN / max(peak_dn, 1), 8)
        exposure_ms = float(np.clip(exposure_ms * factor, *_EXPOSURES_MS))
    best_ms = max(seen, key=lambda ms: seen[ms] if seen[ms] <= _GLASS_DN + _SLACK_DN else -ms)
    microscope.camera.expose_for(best_ms)
    return best_ms
