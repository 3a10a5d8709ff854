"""A ready-made scan for an assay that counts objects in fields spread over the smear."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np

from smearscope.acquisition.autofocus import Miss
from smearscope.acquisition.reader import SlideReader, field_record
from smearscope.analysis import overlay
from smearscope.analysis.sampling import plan_runs
from smearscope.analysis.smear_map import SmearMap
from smearscope.assays.plugin import ScanPlan
from smearscope.assays.rules import Rules
from smearscope.drivers.microscope import Frame
from smearscope.drivers.rig import Rig
from smearscope.scans.folder import ScanFolder
from smearscope.scans.manifest import STANDARD_FIELD_MM2, FieldRecord, Findings, ObjectRecord

# Takes an RGB field and its pixel size in micrometres, and gives each object's x, y and score.
ObjectFinder = Callable[[np.ndarray, float], Iterable[tuple[float, float, float]]]
_ACCEPT_SCORE, _RUN_FIELDS, _MOST_MISSES_A_FIELD = 0.5, 10, 5


def count_objects(find: ObjectFinder, rules: Rules, standard_fields: int) -> ScanPlan:
    """Plan a scan of this area. Objects that score under 0.5 are left for a person to judge."""
    model = getattr(find, "__name__", type(find).__name__)
    start = partial(_CountingReader, find, model, rules, standard_fields)
    return ScanPlan(start, standard_fields, model)


class _CountingReader(SlideReader):
    def __init__(
        self,
        find: ObjectFinder,
        model: str,
        rules: Rules,
        standard_fields: int,
        rig: Rig,
        frame_px: tuple[int, int],
        folder: ScanFolder,
    ) -> None:
        self._find, self._model, self._rules = find, model, rules
        self._rig, self._folder = rig, folder
        um_per_px = rig.objectives.detail.um_per_px
        self._frame_px, self._um_per_px = frame_px, um_per_px
        self._frame_um = frame_px[0] * um_per_px, frame_px[1] * um_per_px
        self._frame_fields = math.prod(self._frame_um) / 1e6 / STANDARD_FIELD_MM2
        self._frames_wanted, self._misses = math.ceil(standard_fields / self._frame_fields), 0
        self._fields: list[FieldRecord] = []
        self._objects: list[ObjectRecord] = []

    def targets(self, smear_map: SmearMap) -> Iterator[np.ndarray]:
        return plan_runs(self._rig.slide.search_area_um, self._frame_um, _RUN_FIELDS, smear_map)

    def analyse(self, frame: Frame) -> None:
        field = field_record(frame).model_copy(update={"standard_fields": self._frame_fields})
        known, side_px = len(self._objects), round(self._rules.crop_um / self._um_per_px)
        for x_px, y_px, score in self._find(frame.pixels, self._um_per_px):
            crop = overlay.crop(frame.pixels, x_px, y_px, side_px)
            x_um, y_um = field.place_um(x_px, y_px, self._frame_px, self._um_per_px)
            found = ObjectRecord(
                field=field.number,
                x_px=x_px,
                y_px=y_px,
                box_px=np.add((x_px, y_px) * 2, np.repeat((-1, 1), 2) * side_px / 4).tolist(),
                x_um=x_um,
                y_um=y_um,
                kind=self._rules.noun[0],
                count=1,
                score=score,
                state="accepted" if score >= _ACCEPT_SCORE else "doubtful",
                graded=True,
                crop=self._folder.save_crop(len(self._objects), crop),
            )
            self._objects.append(found)
        self._fields.append(field)
        self._folder.log_field(field, self._objects[known:])

    def missed(self, why: Miss) -> None:
        self._misses += 1

    def visits_wanted(self) -> int:
        missed_too_many = self._misses > _MOST_MISSES_A_FIELD * self._frames_wanted
        return 0 if missed_too_many else self._frames_wanted - len(self._fields)

    def progress(self) -> tuple[float, float, str]:
        return len(self._fields), self._frames_wanted, ""

    def conclude(self) -> Findings:
        area = len(self._fields) * self._frame_fields
        count = sum(each.state == "accepted" for each in self._objects)
        is_whole = len(self._fields) >= self._frames_wanted
        return Findings(
            scale="",
            headline=f"{count} {self._rules.noun[1]} in {int(area)} fields" if is_whole else None,
            reason=None if is_whole else "Too little of the smear could be brought into focus.",
            standard_fields=round(area, 2),
            standard_field_mm2=STANDARD_FIELD_MM2,
            model=self._model,
            fields=tuple(self._fields),
            objects=tuple(self._objects),
        )
