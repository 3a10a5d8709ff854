"""Keeps the likeliest bacilli that the screening pass sees, and says when it may stop."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from smearscope.acquisition.reader import Screener
from smearscope.analysis.bacilli import dust
from smearscope.analysis.bacilli.detector import Detector
from smearscope.analysis.images import encode
from smearscope.analysis.screening import ScreenNetwork, rank_spots
from smearscope.drivers.microscope import Frame
from smearscope.scans.manifest import STANDARD_FIELD_MM2

CONTEXT_UM_PER_PX = 0.5
_CONTEXT_UM = 110  # kept on each side of a candidate
_EDGE_UM = 3  # what lies nearer to a frame's edge is seen whole in the next frame
_SAME_OBJECT_UM = 15  # two frames place one object so far apart, by the stage's errors
_SPARE = 4  # times as many candidates are kept, since some will prove to be dust or seen twice
_DUST_MEMORY_FRAMES = 60
# A slide is plainly positive with so many clear bacilli, in so many frames, at the density of 1+.
_PLAIN_SCORE, _PLAIN_COUNT, _PLAIN_FRAMES, _PLAIN_PER_FIELD = 0.65, 20, 5, 0.2


@dataclass(frozen=True, eq=False)
class Candidate:
    """A likely bacillus, with a picture of the smear around it by which it can be found again."""

    place_um: np.ndarray  # where the detail objective should see it
    score: float
    context: bytes  # a JPEG at `CONTEXT_UM_PER_PX`
    in_context_px: np.ndarray


class BacillusScreener(Screener):
    """Ranks the spots of each screening frame. It stores no frame, and confirms nothing."""

    def __init__(
        self,
        network: ScreenNetwork,
        detector: Detector,
        um_per_px: float,
        most_candidates: int,
        stop_early: bool,
    ) -> None:
        self._network, self._detector, self._um_per_px = network, detector, um_per_px
        self._most, self._stop_early = most_candidates, stop_early
        self._frames, self._frame_um2 = 0, 0.0
        # A row for each spot of the recent frames: x and y in the frame, score, frame, number.
        self._recent = np.empty((0, 5))
        self._spots_seen = 0
        self._kept: dict[int, Candidate] = {}  # by the spot's number

    def analyse(self, frame: Frame, centre_um: np.ndarray) -> bool:
        """Take in a frame, and say whether the slide is now plainly positive."""
        size_px = np.array(frame.pixels.shape[1::-1])
        spots = rank_spots(frame.pixels, self._um_per_px, self._network, self._detector)
        inside = np.abs(spots[:, :2] - size_px / 2) < size_px / 2 - _EDGE_UM / self._um_per_px
        spots = spots[inside.all(axis=1)]
        numbers = self._spots_seen + np.arange(len(spots))
        self._frames, self._spots_seen = self._frames + 1, self._spots_seen + len(spots)
        self._frame_um2 = math.prod(size_px * self._um_per_px)
        rows = np.c_[spots, np.full(len(spots), self._frames), numbers]
        recent = self._recent[self._recent[:, 3] > self._frames - _DUST_MEMORY_FRAMES]
        self._recent = recent = np.r_[recent, rows]
        dusty = dust.recurring(recent[:, :2] * self._um_per_px, recent[:, 2], self._frame_um2)
        on_optics = set(recent[dusty, 4].astype(int).tolist())

        scores = {number: each.score for number, each in self._kept.items()}
        scores |= zip(numbers.tolist(), spots[:, 2].tolist(), strict=True)
        best = sorted(scores.keys() - on_optics, key=lambda number: (-scores[number], number))
        new = dict(zip(numbers.tolist(), spots, strict=True))
        self._kept = {
            number: self._kept.get(number) or self._candidate(frame, centre_um, new[number])
            for number in best[: _SPARE * self._most]
        }
        return self._stop_early and self._is_plainly_positive(recent[~dusty])

    def best_candidates(self) -> list[Candidate]:
        """Return the candidates to visit, best first, with each object only once."""
        chosen: list[Candidate] = []
        for each in self._kept.values():
            if all(math.dist(each.place_um, old.place_um) > _SAME_OBJECT_UM for old in chosen):
                chosen.append(each)
        return chosen[: self._most]

    def _is_plainly_positive(self, spots: np.ndarray) -> bool:
        """Say whether the standard fields are sure to hold bacilli, judging by recent frames."""
        clear = spots[spots[:, 2] >= _PLAIN_SCORE]
        fields = min(self._frames, _DUST_MEMORY_FRAMES) * self._frame_um2 / 1e6 / STANDARD_FIELD_MM2
        is_dense = len(clear) >= max(_PLAIN_COUNT, _PLAIN_PER_FIELD * fields)
        return is_dense and len(np.unique(clear[:, 3])) >= _PLAIN_FRAMES

    def _candidate(self, frame: Frame, centre_um: np.ndarray, spot: np.ndarray) -> Candidate:
        place_px, reach_px = spot[:2], _CONTEXT_UM / self._um_per_px
        left, top = np.maximum(place_px - reach_px, 0).astype(int)
        right, bottom = (place_px + reach_px).astype(int)
        context = to_context_scale(frame.pixels[top:bottom, left:right], self._um_per_px)
        from_middle_px = place_px - np.divide(frame.pixels.shape[1::-1], 2)
        return Candidate(
            centre_um + from_middle_px * self._um_per_px,
            float(spot[2]),
            encode(context, ".jpg"),
            (place_px - (left, top)) * self._um_per_px / CONTEXT_UM_PER_PX,
        )


def to_context_scale(pixels: np.ndarray, um_per_px: float) -> np.ndarray:
    """Resample a view to the scale at which those of two objectives are compared."""
    scale = um_per_px / CONTEXT_UM_PER_PX
    return cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
