"""The pixel size of the pictures from one microscope."""

from dataclasses import dataclass

import numpy as np

from smearscope.analysis.tracking.scale import disc_diameter_px
from smearscope.errors import InputError

NO_DISC = "No edge of the eyepiece's disc is in view. Zoom out until some of it shows."
_REMEASURE_FRAMES, _ZOOM_TOLERANCE = 30, 0.04


@dataclass(frozen=True)
class Scale:
    um_per_px: float | None = None
    frame_px: tuple[int, int] | None = None  # the only size at which that holds, if it is known
    disc_um: float | None = None  # in its place, so that a phone may be zoomed differently each day

    def measure(self, pixels: np.ndarray) -> float | None:
        """Return a picture's pixel size, or None if that needs a disc which it does not show."""
        if self.disc_um:
            diameter_px = disc_diameter_px(pixels)
            return self.disc_um / diameter_px if diameter_px else None
        if self.frame_px and sorted(self.frame_px) != sorted(pixels.shape[:2]):
            raise InputError(
                "These pictures have {} x {} pixels, and the microscope's scale was set on "
                "{} x {}. Use that size, or add a microscope for this one.".format(
                    *pixels.shape[1::-1], *self.frame_px
                )
            )
        return self.um_per_px


class ScaleMeter:
    """Measures one reading's pictures now and then, since a phone may be zoomed while it films."""

    def __init__(self, scale: Scale) -> None:
        self._scale = scale
        self._um_per_px: float | None = None
        self._shape: tuple[int, ...] = ()
        self._frames_to_trust = 0

    def pixel_size_um(self, pixels: np.ndarray, is_consecutive: bool) -> float | None:
        """Return the next picture's pixel size, or None if it lacks the disc that is needed."""
        if is_consecutive and self._frames_to_trust and pixels.shape == self._shape:
            self._frames_to_trust -= 1
            return self._um_per_px
        self._frames_to_trust, self._shape = 0, pixels.shape
        if (measured := self._scale.measure(pixels)) is None:
            return None
        # A small difference is the measure's own error, and would only spoil the overlaps.
        if not self._um_per_px or abs(measured / self._um_per_px - 1) > _ZOOM_TOLERANCE:
            self._um_per_px = measured
        self._frames_to_trust = _REMEASURE_FRAMES
        return self._um_per_px
