"""Draws a rough map of the slide during a scan, at the cost of one small copy a frame."""

import cv2
import numpy as np

from smearscope.drivers.microscope import Frame
from smearscope.drivers.rig import Objective, Rig

_SIDE_PX = 900
_BLANK_RGB, _VISITED_RGB, _SCREENED_RGB = (226, 230, 235), (16, 60, 110), (18, 161, 80)


class LiveMap:
    """The map so far, for people who are watching."""

    def __init__(self) -> None:
        self.pixels = np.full((1, 1, 3), _BLANK_RGB, np.uint8)
        self.changes = 0
        self._slots: dict[object, tuple[object, np.ndarray]] = {}

    def add(self, frame: Frame, rig: Rig, objective: Objective, slide: object) -> None:
        """Draw a frame on the map. Each slot keeps its picture until another `slide` is there."""
        x0, y0, x1, y1 = area_um = rig.slide.search_area_um
        px_per_um = _SIDE_PX / max(x1 - x0, y1 - y0)
        if area_um not in self._slots or self._slots[area_um][0] != slide:
            shape = int((y1 - y0) * px_per_um) + 1, int((x1 - x0) * px_per_um) + 1, 3
            self._slots[area_um] = slide, np.full(shape, _BLANK_RGB, np.uint8)
        self.pixels = self._slots[area_um][1]
        scale = objective.um_per_px * px_per_um
        size_px = np.multiply(frame.pixels.shape[1::-1], scale)
        corner_px = np.array([frame.x_um - x0, frame.y_um - y0]) * px_per_um - size_px / 2
        if objective == rig.objectives.pilot:
            warp = np.c_[scale * np.eye(2), corner_px]
            size, only_there = self.pixels.shape[1::-1], cv2.BORDER_TRANSPARENT
            cv2.warpAffine(frame.pixels, warp, size, self.pixels, cv2.INTER_NEAREST, only_there)
        else:
            first, last = np.rint([corner_px, corner_px + size_px]).astype(int).tolist()
            colour = _SCREENED_RGB if objective == rig.objectives.screen else _VISITED_RGB
            cv2.rectangle(self.pixels, first, last, colour)
        self.changes += 1
