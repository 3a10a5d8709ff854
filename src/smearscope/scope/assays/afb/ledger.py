"""The fields read and the objects found in them, as they accumulate."""

from collections import Counter, deque

import numpy as np

from smearscope.analysis import overlay
from smearscope.analysis.bacilli import dust
from smearscope.analysis.bacilli.detector import Detection, Detector
from smearscope.analysis.bacilli.network import to_working_scale
from smearscope.analysis.bacilli.quality import Quality, assess
from smearscope.analysis.grading import Tally
from smearscope.drivers.microscope import Frame
from smearscope.scope.storage.folder import ScanFolder, field_image
from smearscope.scope.storage.manifest import FieldRecord, ObjectRecord

CROP_UM = 11
_MOST_CROPS = 1200  # bounds a heavily loaded slide's folder; every object is still in its field
_DUST_MEMORY_FIELDS = 150
_ON_THE_OPTICS = "It stays at one place in the picture when the stage moves: dirt on the optics."


class Ledger:
    def __init__(
        self, detector: Detector, folder: ScanFolder, um_per_px: float, standard_field_um2: float
    ) -> None:
        self.fields: list[FieldRecord] = []
        self.objects: list[ObjectRecord] = []
        self._detector = detector
        self._folder = folder
        self._um_per_px = um_per_px
        self._standard_field_um2 = standard_field_um2
        self._frame_um2 = 0.0
        # For each recent field, every candidate's x, y, score, and index in `objects` or -1.
        self._recent: deque[np.ndarray] = deque(maxlen=_DUST_MEMORY_FIELDS)
        self._crops = 0

    def add(self, frame: Frame) -> None:
        height, width = frame.pixels.shape[:2]
        working = to_working_scale(frame.pixels, self._um_per_px)
        maps = self._detector.network(working)
        quality = assess(working, maps.density)
        sightings = []
        for found in self._detector.decide(maps, np.divide((width, height), working.shape[1::-1])):
            kept = found.score >= self._detector.second_stage.doubt_score
            sightings.append(
                (found.x_px, found.y_px, found.score, len(self.objects) if kept else -1)
            )
            if kept:
                self.objects.append(self._record(frame, found, quality))
        self._recent.append(np.reshape(sightings, (-1, 4)))
        self._frame_um2 = width * height * self._um_per_px**2
        self.fields.append(
            FieldRecord(
                number=frame.number,
                x_um=frame.x_um,
                y_um=frame.y_um,
                z_um=frame.z_um,
                image=field_image(frame.number),
                standard_fields=quality.readable_share * self._frame_um2 / self._standard_field_um2,
                fault=quality.fault,
            )
        )

    def reject_dust(self) -> None:
        seen = np.concatenate([np.empty((0, 4)), *self._recent])
        dusty = dust.recurring(seen[:, :2] * self._um_per_px, seen[:, 2], self._frame_um2)
        for index in seen[dusty & (seen[:, 3] >= 0), 3].astype(int):
            speck = self.objects[index]
            if speck.crop:
                (self._folder.path / speck.crop).unlink()
                self._crops -= 1
            change = {"state": "rejected", "note": _ON_THE_OPTICS, "crop": None}
            self.objects[index] = speck.model_copy(update=change)

    def tally(self) -> Tally:
        accepted = [each for each in self.objects if each.state == "accepted"]
        return Tally(
            standard_fields=sum(field.standard_fields for field in self.fields),
            graded_afb=sum(each.count for each in accepted if each.graded),
            other_afb=sum(each.count for each in accepted if not each.graded),
        )

    def faults(self) -> Counter[str]:
        return Counter(field.fault for field in self.fields if field.fault)

    def _record(self, frame: Frame, found: Detection, quality: Quality) -> ObjectRecord:
        height, width = frame.pixels.shape[:2]
        crop = None
        if self._crops < _MOST_CROPS:
            self._crops += 1
            pixels = overlay.crop(
                frame.pixels, found.x_px, found.y_px, round(CROP_UM / self._um_per_px)
            )
            crop = self._folder.save_image(f"crops/{len(self.objects):06}.png", pixels)
        return ObjectRecord(
            field=frame.number,
            x_px=round(found.x_px, 1),
            y_px=round(found.y_px, 1),
            box_px=np.round(found.box_px, 1).tolist(),
            x_um=round(frame.x_um + (found.x_px - width / 2) * self._um_per_px, 2),
            y_um=round(frame.y_um + (found.y_px - height / 2) * self._um_per_px, 2),
            kind=found.kind,
            count=found.bacilli,
            score=round(found.score, 4),
            state="accepted" if found.accepted else "doubtful",
            graded=quality.is_readable(found.x_px / width, found.y_px / height),
            crop=crop,
        )
