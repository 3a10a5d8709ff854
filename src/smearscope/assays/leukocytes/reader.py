"""Visit the leukocytes that the map shows, one to a field, until enough are counted."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from smearscope.acquisition.autofocus import Miss
from smearscope.acquisition.reader import SlideReader, field_record
from smearscope.analysis import overlay
from smearscope.analysis.cells.classifier import UNCLASSIFIED, CellClassifier, vote
from smearscope.analysis.cells.colour import white_of
from smearscope.analysis.cells.describe import roundness
from smearscope.analysis.cells.finder import find_leukocytes
from smearscope.analysis.cells.kinds import BLASTS, SUSPECT, is_blast, review_rank
from smearscope.analysis.cells.red_cells import shows_red_cells
from smearscope.analysis.cells.segmentation import central_cell
from smearscope.analysis.sampling import plan_runs, visit_spots
from smearscope.analysis.smear_map import SmearMap
from smearscope.assays.leukocytes.rules import (
    LEAST_SHARE,
    OTHER,
    LeukocyteRules,
    differential,
    shares,
)
from smearscope.assays.leukocytes.settings import GATES, LeukocyteSettings
from smearscope.drivers.microscope import Frame
from smearscope.drivers.rig import Rig
from smearscope.scans.folder import ScanFolder
from smearscope.scans.manifest import STANDARD_FIELD_MM2, FieldRecord, Findings, ObjectRecord

NO_RED_CELLS = "no red cells"  # a field's fault
_RUN = 10
_AIM_REACH_UM = 50  # how far the two objectives' centres may differ
_EDGE_UM, _SAME_CELL_UM = 8, 7
_VISITS_BEFORE_GIVING_UP, _LEAST_YIELD, _LEAST_UNMAPPED_YIELD = 60, 0.08, 0.02
_MANY_UNCLASSIFIED = 0.25
_LEAST_BLOOD_SHARE, _CELLS_BEFORE_CHECKING_BLOOD = 1 / 3, 20


class LeukocyteReader(SlideReader):
    """Reads a blood smear: it finds, images and classifies one leukocyte after another."""

    def __init__(
        self,
        settings: LeukocyteSettings,
        classifier: CellClassifier,
        rig: Rig,
        frame_px: tuple[int, int],
        folder: ScanFolder,
    ) -> None:
        self._settings, self._classifier, self._rig, self._folder = (
            settings,
            classifier,
            rig,
            folder,
        )
        self._gate = GATES[settings.gate] if isinstance(settings.gate, str) else settings.gate
        self._um_per_px, self._frame_px = rig.objectives.detail.um_per_px, np.array(frame_px)
        self._fields: list[FieldRecord] = []
        self._objects: list[ObjectRecord] = []
        self._probabilities: list[np.ndarray] = []
        self._misses: Counter[str] = Counter()
        self._mapped = False
        self._errors_um: list[np.ndarray] = []  # where cells were, from where the map had them
        self._aim_um = np.zeros(2)

    def spot(self, tile: np.ndarray, um_per_px: float) -> np.ndarray:
        return find_leukocytes(tile, um_per_px)

    def targets(self, smear_map: SmearMap) -> Iterator[np.ndarray]:
        """Yield the places of the mapped leukocytes or, with no map, runs of whole fields."""
        if smear_map.coarse:
            width_um, height_um = (self._frame_px * self._um_per_px).tolist()
            yield from plan_runs(
                self._rig.slide.search_area_um, (width_um, height_um), _RUN, smear_map
            )
            return
        # A run is asked for only once the one before has been analysed.
        self._mapped = True
        for spots_um in visit_spots(smear_map, self._run_length):
            self._aim_um = np.median(self._errors_um or [np.zeros(2)], axis=0)
            yield np.array([self._rig.clip(*each) for each in (spots_um + self._aim_um).tolist()])

    def analyse(self, field: Frame) -> None:
        places_px = find_leukocytes(field.pixels, self._um_per_px)
        offsets_um = (places_px - self._frame_px / 2) * self._um_per_px
        whole = np.all(np.abs(offsets_um) < self._frame_px / 2 * self._um_per_px - _EDGE_UM, axis=1)
        chosen = np.flatnonzero(whole)
        if self._mapped and len(chosen):
            distance_um = np.linalg.norm(offsets_um[chosen], axis=1)
            chosen = chosen[[distance_um.argmin()]][: int(distance_um.min() < _AIM_REACH_UM)]
            self._errors_um += list(self._aim_um + offsets_um[chosen])
        known = len(self._objects)
        for index in chosen:
            self._record_cell(field, places_px[index], offsets_um[index] + (field.x_um, field.y_um))
        area = float(np.prod(self._frame_px) * self._um_per_px**2 / 1e6 / STANDARD_FIELD_MM2)
        change: dict[str, object] = {"standard_fields": area}
        if not shows_red_cells(field.pixels, self._um_per_px):
            change = {"fault": NO_RED_CELLS}
        elif len(self._objects) == known:
            change = {"fault": "no new leukocyte"}
        self._fields.append(field_record(field).model_copy(update=change))
        self._folder.log_field(self._fields[-1], self._objects[known:])

    def missed(self, why: Miss) -> None:
        self._misses[why] += 1

    def visits_wanted(self) -> int:
        if len(self._objects) >= _CELLS_BEFORE_CHECKING_BLOOD and self._is_not_blood():
            return 0
        visits = len(self._fields) + self._misses.total()
        yields_too_few = (
            self._counted() < (_LEAST_YIELD if self._mapped else _LEAST_UNMAPPED_YIELD) * visits
        )
        return 0 if visits >= _VISITS_BEFORE_GIVING_UP and yields_too_few else self._run_length()

    def progress(self) -> tuple[float, float, str]:
        return self._counted(), self._settings.cells, "leukocytes"

    def conclude(self) -> Findings:
        if not_blood := self._is_not_blood():
            doubt = {"state": "rejected", "note": "The slide does not look like a blood smear."}
            self._objects = [each.model_copy(update=doubt) for each in self._objects]
        cells, model = self._differential(), self._classifier.model
        total, advice, reason = sum(cells.values()), [], None
        if not_blood:
            bare = sum(each.fault == NO_RED_CELLS for each in self._fields)
            reason = (
                f"This does not look like a blood smear: {bare} of {len(self._fields)} fields "
                "showed no red cells."
            )
            advice.append("Check that the right slide is loaded, and the right assay chosen.")
        elif total < (least := LEAST_SHARE * self._settings.cells):
            reason = f"Only {total} leukocytes were found, and a differential needs {least:.0f}."
            advice.append(
                "Check that this is a Romanowsky-stained blood smear, and that its thin "
                "part lies in the search area."
            )
        elif model.of_cases:
            winner, share = vote(self._probabilities)
            advice.append(
                f"The cells' vote suggests {model.classes[winner]} ({share:.0%}). This is no "
                "diagnosis."
            )
        if blasts := sum(count for name, count in cells.items() if is_blast(name)):
            advice.insert(0, f"The machine suspects blasts: {blasts}.")
        if cells.get(UNCLASSIFIED, 0) > _MANY_UNCLASSIFIED * total:
            advice.append(
                "Many cells are unlike any that the model knows. They may be abnormal, or "
                "badly stained."
            )
        return Findings(
            scale="",
            headline=None if reason else f"{total} leukocytes: {shares(cells)}",
            reason=reason,
            advice=tuple(advice),
            classes=self._classes(),
            standard_fields=round(sum(each.standard_fields for each in self._fields), 2),
            standard_field_mm2=STANDARD_FIELD_MM2,
            model=self._classifier.version,
            fields=tuple(self._fields),
            objects=tuple(self._objects),
        )

    def _record_cell(self, field: Frame, place_px: np.ndarray, place_um: np.ndarray) -> None:
        if any(
            np.hypot(*place_um - (each.x_um, each.y_um)) < _SAME_CELL_UM for each in self._objects
        ):
            return
        side_px = round(LeukocyteRules.crop_um / self._um_per_px)
        crop = overlay.crop(
            field.pixels, place_px[0], place_px[1], side_px, white_of(field.pixels) - 1
        )
        cell, gate = central_cell(crop, self._um_per_px), self._gate
        area_um2 = np.count_nonzero(cell.mask) * cell.um_per_px**2 if cell else 0
        passed = (
            cell
            and gate.area_um2[0] <= area_um2 <= gate.area_um2[1]
            and roundness(cell.mask) <= gate.most_roundness
        )
        verdict = self._classifier([cell] if cell else [])
        self._probabilities += [verdict.probabilities] if passed else []
        passed = passed or is_blast(verdict.label)  # no gate may hide one from the reviewer
        needs_judging = verdict.label.casefold() in (UNCLASSIFIED, *SUSPECT)
        half_px = max(np.sqrt(area_um2), 8) * 0.65 / self._um_per_px
        self._objects.append(
            ObjectRecord(
                field=field.number,
                **dict(
                    zip(
                        ("x_px", "y_px", "x_um", "y_um"),
                        np.round([*place_px, *place_um], 1).tolist(),
                        strict=True,
                    )
                ),
                box_px=np.round([*place_px - half_px, *place_px + half_px], 1).tolist(),
                kind=verdict.label,
                count=1,
                score=round(verdict.score, 4),
                state="rejected" if not passed else "doubtful" if needs_judging else "accepted",
                graded=True,
                crop=self._folder.save_crop(len(self._objects), crop),
                note=None if passed else "Its area or roundness lies outside the gate.",
            )
        )

    def _classes(self) -> tuple[str, ...]:
        """Return the classes that a reviewer can give. Blast is one, whatever the model knows."""
        own = self._classifier.model.classes
        blast = () if BLASTS[0] in map(str.casefold, own) else BLASTS[:1]
        return tuple(dict.fromkeys((*sorted((*own, *blast), key=review_rank), OTHER)))

    def _is_not_blood(self) -> bool:
        """Say whether few of the fields that gave a cell also showed red cells."""
        numbers = {each.field for each in self._objects}
        with_red_cells = [
            each.fault != NO_RED_CELLS for each in self._fields if each.number in numbers
        ]
        return sum(with_red_cells) < _LEAST_BLOOD_SHARE * len(with_red_cells)

    def _differential(self) -> dict[str, int]:
        labels = [each.kind for each in self._objects if each.state != "rejected"]
        return differential(labels, self._settings.not_leukocytes)[0]

    def _counted(self) -> int:
        return sum(self._differential().values())

    def _run_length(self) -> int:
        """Return how many cells to visit next: one, until the objectives' offset is known."""
        aiming = len(self._errors_um) < 3 and len(self._fields) < _RUN
        return max(min(1 if aiming else _RUN, self._settings.cells - self._counted()), 0)
