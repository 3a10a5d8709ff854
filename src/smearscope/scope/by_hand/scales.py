"""The pixel size of the pictures from one microscope."""

from dataclasses import dataclass

import numpy as np

from smearscope.analysis.tracking.scale import disc_diameter_px
from smearscope.errors import InputError

NO_DISC = "No edge of the eyepiece's disc is in view. Zoom out until some of it shows."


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
