"""Deciding which frames of one camera are in focus, and which part of them."""

import statistics
from collections import deque

import cv2
import numpy as np

from smearscope.analysis.smear_mask import copy_nearest
from smearscope.analysis.tracking.sharpness import IN_FOCUS, SOFTEST_FOCUS, Edges

_USUAL_SHARPNESS = 0.46  # the most, in focus, for which the limits hold as they are
_SHARE_OF_BEST = 0.84  # of a camera's sharpness at the best focus; 0.5 um from it leaves this
_SURELY_IN_FOCUS = 0.4  # a camera's sharpening seldom lifts a blurred frame this far
_REMEMBERED_FRAMES = 50
_SHARPEST_QUANTILE = 0.8  # of the blocks; it stands for the sharpest part of the picture
# A block is flat with this share of that part's sharpness. Less is asked while frames are few.
_FLAT_SHARE, _CHANCE_SHARE = 0.82, 0.15


class FocusJudge:
    """Learns from the chosen frames how sharp this camera is, and how flat its field is.

    A camera that sharpens its pictures sharpens its blurred ones too, so its limits are higher.
    A soft camera's limit is lower. In a single frame it looks just like a sharpening camera that
    is out of focus, so it is believed only once the person has been seen to turn the focus.

    Through a plain achromat, the rim of every frame is blurred when its middle is sharp. Only the
    flat part of the picture is then measured, and only it counts as area.
    """

    def __init__(self) -> None:
        self._sharpness_in_focus = deque([_USUAL_SHARPNESS], _REMEMBERED_FRAMES)
        self._sharpness = self._sharpness_in_focus.copy()  # of soft frames too
        self._best_focus = deque[float](maxlen=_REMEMBERED_FRAMES)  # of each field that was focused
        self._edges = deque[Edges](maxlen=_REMEMBERED_FRAMES)
        self.flat_blocks = np.ones((1, 1), bool)

    def is_in_focus(self, sharpness: float, is_best_of_sweep: bool = False) -> bool:
        """Judge a frame of a video."""
        if not self._best_focus:
            # If most fields are blurred, those that barely pass owe it to what they hold.
            is_mostly_blurred = statistics.median_high(self._sharpness) < IN_FOCUS
            limit = _SURELY_IN_FOCUS if is_mostly_blurred else IN_FOCUS
            return sharpness > self._sharpening * limit
        best = statistics.median([_USUAL_SHARPNESS, *self._best_focus])
        limit = 0 if is_best_of_sweep else _SHARE_OF_BEST * best
        return sharpness > max(limit, self._sharpening * SOFTEST_FOCUS)

    def is_photo_in_focus(self, sharpness: float) -> bool:
        """Judge a photo, whose focusing nobody has watched."""
        return sharpness > self._sharpening * IN_FOCUS

    def learn_best_focus(self, sharpness: float, is_same_field: bool) -> None:
        """Take in the best sharpness so far of a field on which the focus is being turned."""
        if is_same_field:
            self._best_focus.pop()
        self._best_focus.append(sharpness)

    @property
    def _sharpening(self) -> float:
        return max(statistics.median(self._sharpness_in_focus) / _USUAL_SHARPNESS, 1)

    def learn(self, edges: Edges, sharpness: float, is_in_focus: bool) -> None:
        """Take in a frame that has been chosen for analysis."""
        if is_in_focus:
            self._sharpness_in_focus.append(sharpness)
        self._sharpness.append(sharpness)
        self._edges.append(edges)
        fine, coarse = np.sum([(e.slopes, e.coarse_slopes) for e in self._edges], axis=(0, 2))
        if not (is_seen := coarse > 0).any():
            return
        usual = cv2.GaussianBlur(copy_nearest(fine / (coarse + ~is_seen), is_seen), (3, 3), 0.6)
        share = _FLAT_SHARE - _CHANCE_SHARE / len(self._edges) ** 0.5
        self.flat_blocks = usual >= share * np.quantile(usual[is_seen], _SHARPEST_QUANTILE)
