"""Prepare a frame for a detector: bring it to the working scale, and hide all but smear."""

from dataclasses import dataclass

import numpy as np

from smearscope.analysis.bacilli.network import background, to_working_scale
from smearscope.analysis.smear_mask import fill_outside, resize_mask, smear_mask


@dataclass(frozen=True)
class Field:
    """Holds a prepared frame, and what is needed to map results back to the original."""

    working: np.ndarray  # where there is no smear, the smear's colour is continued
    level: np.ndarray  # the smear's median RGB
    mask: np.ndarray | None  # True on the smear, at the frame's own size; None if all is smear
    zoom: tuple[float, float]  # the frame's pixels for each working pixel, in x and y

    @property
    def smear_px(self) -> float:
        """Return how many pixels at the working scale show smear."""
        return self.working[..., 0].size * (1 if self.mask is None else float(self.mask.mean()))

    def is_smear(self, x_px: float, y_px: float) -> bool:
        """Tell whether a point, in the frame's own pixels, lies on the smear."""
        if self.mask is None:
            return True
        height, width = self.mask.shape
        return bool(self.mask[min(int(y_px), height - 1), min(int(x_px), width - 1)])


def prepared(pixels: np.ndarray, um_per_px: float, level: np.ndarray | None = None) -> Field:
    """Prepare a whole frame or, given the `level` of the frame that it came from, a crop."""
    working = to_working_scale(pixels, um_per_px)
    zoom = pixels.shape[1] / working.shape[1], pixels.shape[0] / working.shape[0]
    if level is not None:
        return Field(working, level, None, zoom)
    if (mask := smear_mask(pixels)) is None:
        return Field(working, background(working), None, zoom)
    working = fill_outside(working, mask)
    smear = working[resize_mask(mask, working.shape)]
    return Field(working, background(smear[None] if len(smear) else working), mask, zoom)
