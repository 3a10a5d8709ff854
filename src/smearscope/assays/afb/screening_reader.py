"""Reads a sputum smear on a rig that first searches all of it through a dry objective."""

import math
from collections.abc import Iterator

from smearscope.acquisition.autofocus import Autofocus
from smearscope.acquisition.operator import Operator
from smearscope.acquisition.reader import Screener, field_record
from smearscope.analysis import overlay
from smearscope.analysis.screening import ScreenNetwork
from smearscope.assays.afb import conclusion, grading
from smearscope.assays.afb.candidate_visits import CandidateVisitor, Visit, in_travel_order
from smearscope.assays.afb.reader import SputumReader
from smearscope.assays.afb.screener import BacillusScreener, Candidate
from smearscope.assays.field_log import object_record
from smearscope.assays.rules import Rules
from smearscope.drivers.rig import Objective
from smearscope.scans.manifest import CandidateRecord, ObjectRecord

_SAME_OBJECT_UM = 10  # two visits place one object so far apart, by the stage's errors
_TOO_WEAK = {
    "state": "doubtful",
    "note": "Found by the search of the whole smear, and not clear enough to count unreviewed.",
}


class ScreeningReader(SputumReader):
    """Reads the standard fields as usual, and then visits the best candidates of the screen.

    What it finds at a candidate is never graded, so it can make a slide scanty and no more.
    """

    _screener: BacillusScreener | None = None
    _candidates: tuple[CandidateRecord, ...] | None = None

    def screener(self, objective: Objective) -> Screener | None:
        if most := self._settings.screen_candidates:
            network, um_per_px = ScreenNetwork(self._settings.screen_model), objective.um_per_px
            self._screener = BacillusScreener(
                network, self._detector, um_per_px, most, self._stop_early
            )
        return self._screener

    def candidates(self) -> tuple[CandidateRecord, ...] | None:
        return self._candidates

    def revisit(self, autofocus: Autofocus, operator: Operator) -> None:
        """Visit the candidates if they could change the result, and then take second looks."""
        self._reject_dust()
        objects, first_found = self._field_log.objects, len(self._field_log.objects)
        try:
            if self._screener and autofocus.sharpest and self._needs_candidates():
                best = self._screener.best_candidates()
                self._candidates = tuple(self._visit(best, autofocus, operator))
            super().revisit(autofocus, operator)
        finally:
            # A whole smear has far better look-alikes than 300 fields do.
            for index, each in enumerate(objects[first_found:], first_found):
                if each.state == "accepted" and each.score < self._settings.screen_score:
                    objects[index] = each.model_copy(update=_TOO_WEAK)

    def _needs_candidates(self) -> bool:
        """Say whether the fields hold few or no bacilli, in a stain that can be trusted."""
        fields, objects = self._field_log.fields, self._field_log.objects
        indicated = grading.indicated_grade(conclusion.tally_of(fields, objects))
        misstained = conclusion.is_misstained(*conclusion.faults_of(fields, self._true_misses()))
        return indicated in ("negative", "scanty") and not misstained

    def _visit(
        self, candidates: list[Candidate], autofocus: Autofocus, operator: Operator
    ) -> Iterator[CandidateRecord]:
        visitor = CandidateVisitor(autofocus, self._detector)
        order = in_travel_order(candidates, autofocus.focus_camera.microscope.xy_um())
        for done, candidate in enumerate((candidates[index] for index in order), 1):
            visit = visitor.visit(candidate)
            x_um, y_um = candidate.place_um.round(1).tolist()
            yield CandidateRecord(
                x_um=x_um,
                y_um=y_um,
                score=round(candidate.score, 4),
                examined=visit is not None,
                object=self._keep(visit) if visit else None,
            )
            operator.progress("Checking candidates", done, len(candidates))

    def _keep(self, visit: Visit) -> int | None:
        """Store a visit's object with its field, if it is worth review, and return its index."""
        if visit.found is None or visit.found.score < self._detector.doubt_score:
            return None
        frame, objects = visit.frame, self._field_log.objects
        field = field_record(frame).model_copy(update={"targeted": True})
        frame_px = frame.pixels.shape[1], frame.pixels.shape[0]
        found = object_record(visit.found, field, frame_px, self._um_per_px, graded=False)
        if (known := self._index_of(found)) is not None:
            return known
        self._folder.save_image(field.image, frame.pixels)
        self._field_log.fields.append(field)
        side_px = round(Rules.crop_um / self._um_per_px)
        crop = overlay.crop(frame.pixels, found.x_px, found.y_px, side_px)
        objects.append(
            found.model_copy(update={"crop": self._folder.save_crop(len(objects), crop)})
        )
        self._folder.log_field(field, objects[-1:])
        return len(objects) - 1

    def _index_of(self, found: ObjectRecord) -> int | None:
        """Return the index of this object if it was seen before, as in a standard field."""
        for index, each in enumerate(self._field_log.objects):
            is_near = math.dist((each.x_um, each.y_um), (found.x_um, found.y_um)) < _SAME_OBJECT_UM
            if is_near and each.state != "rejected":
                return index
        return None
