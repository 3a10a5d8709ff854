"""Collect the fields that are read, and the objects that are found in them."""

from collections import deque
from collections.abc import Sequence

import cv2
import numpy as np

from smearscope.analysis.bacilli import dust
from smearscope.analysis.bacilli.finding import Detection
from smearscope.analysis.bacilli.quality import Quality
from smearscope.analysis.tracking.coverage import fill_outlines
from smearscope.scans.manifest import FieldRecord, HandPlacement, ObjectRecord

DUST_MEMORY_FIELDS = 150
AS_DUST = {
    "state": "rejected",
    "note": "It stays at one place in the picture when the stage moves: dirt on the optics.",
    "crop": None,
}


class FieldLog:
    """The fields and objects of one scan, in the order in which they were analysed."""

    def __init__(
        self,
        frame_px: tuple[int, int],
        um_per_px: float,
        standard_field_mm2: float,
        doubt_score: float,
    ) -> None:
        self.fields: list[FieldRecord] = []
        self.objects: list[ObjectRecord] = []
        self._frame_px, self._um_per_px, self._doubt_score = frame_px, um_per_px, doubt_score
        self._frame_um2 = frame_px[0] * frame_px[1] * um_per_px**2
        self._standard_field_um2 = standard_field_mm2 * 1e6
        # For each recent field, every candidate's x, y, score, and index in `objects` or -1.
        self._recent: deque[np.ndarray] = deque(maxlen=DUST_MEMORY_FIELDS)

    def add(self, place: FieldRecord, candidates: Sequence[Detection], quality: Quality) -> None:
        """Record a field with its readable area, and the candidates that are at least doubtful."""
        sightings, (width, height), share = [], self._frame_px, quality.readable_share
        ungraded: list[Detection] = []
        if place.by_hand:
            candidates, ungraded, share = self._own_part(place.by_hand, candidates, quality)
        for found in candidates:
            kept = found.score >= self._doubt_score
            sightings.append(
                (found.x_px, found.y_px, found.score, len(self.objects) if kept else -1)
            )
            if kept:
                readable = quality.is_readable(found.x_px / width, found.y_px / height)
                graded = readable and not place.targeted and found not in ungraded
                self.objects.append(
                    object_record(found, place, self._frame_px, self._um_per_px, graded)
                )
        if place.targeted:  # its object was centred on purpose, and is not dust for recurring there
            self.fields.append(place)
            return
        self._recent.append(np.reshape(sightings, (-1, 4)))
        area = share * self._frame_um2 / self._standard_field_um2
        self.fields.append(
            place.model_copy(update={"standard_fields": area, "fault": quality.fault})
        )

    def reject_dust(self) -> list[str]:
        """Reject objects that recur at one place in the picture, and return their crops' names."""
        seen, crops = np.concatenate([np.empty((0, 4)), *self._recent]), []
        dusty = dust.recurring(seen[:, :2] * self._um_per_px, seen[:, 2], self._frame_um2)
        for index in seen[dusty & (seen[:, 3] >= 0), 3].astype(int):
            speck = self.objects[index]
            crops += [speck.crop] if speck.crop else []
            self.objects[index] = speck.model_copy(update=AS_DUST)
        return crops

    def _own_part(
        self, placement: HandPlacement, candidates: Sequence[Detection], quality: Quality
    ) -> tuple[list[Detection], list[Detection], float]:
        """Leave out of a field what overlapping fields count.

        Return its candidates, those of them that lie outside its area, and its readable share.
        """
        size = self._frame_px[0] // 4, self._frame_px[1] // 4
        counted = fill_outlines(placement.counted_px, self._frame_px, size)
        faults = cv2.resize(quality.faults, size, interpolation=cv2.INTER_NEAREST_EXACT)
        readable = (faults == 0) & (quality.fault is None)
        searched = fill_outlines(placement.searched_px, self._frame_px, size)

        def within(part: np.ndarray) -> list[Detection]:
            return [
                each
                for each in candidates
                if part[min(int(each.y_px / 4), size[1] - 1), min(int(each.x_px / 4), size[0] - 1)]
            ]

        share = float(np.mean(counted & readable))
        return within(counted | searched | ~readable), within(searched), share


def object_record(
    found: Detection, field: FieldRecord, frame_px: tuple[int, int], um_per_px: float, graded: bool
) -> ObjectRecord:
    """Turn a detection into a manifest's record, with its place on the slide."""
    x_um, y_um = field.place_um(found.x_px, found.y_px, frame_px, um_per_px)
    return ObjectRecord(
        field=field.number,
        x_px=round(found.x_px, 1),
        y_px=round(found.y_px, 1),
        box_px=np.round(found.box_px, 1).tolist(),
        x_um=x_um,
        y_um=y_um,
        kind=found.kind,
        count=found.bacilli,
        score=round(found.score, 4),
        state="accepted" if found.accepted else "doubtful",
        graded=graded,
    )
