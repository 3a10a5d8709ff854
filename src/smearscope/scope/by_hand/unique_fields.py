"""The fields and objects of a reading by hand, with each area and each object counted once."""

import cmath
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import compress

import numpy as np

from smearscope.analysis.bacilli import dust
from smearscope.analysis.bacilli.finding import Detection
from smearscope.analysis.bacilli.jobs import Examined
from smearscope.analysis.bacilli.quality import NOT_SMEAR, Quality
from smearscope.analysis.tracking.coverage import EARLIER_RANK, Coverage
from smearscope.analysis.tracking.mosaic import Mosaic, View
from smearscope.analysis.tracking.poses import Pose
from smearscope.analysis.tracking.selection import SHARPER, Choice
from smearscope.analysis.tracking.thumbnails import Thumbnail
from smearscope.assays.field_log import AS_DUST, DUST_MEMORY_FIELDS, object_record
from smearscope.scans.folder import field_image
from smearscope.scans.manifest import FieldRecord, HandPlacement, ObjectRecord

_LEAST_GAIN = 0.04  # of a view; one that improves on less is not analysed
_LEAST_SPOILT_SHARE = 0.25  # of an unreadable view, which no other shows, for it to be reported
_NO_FAULT_OF_THE_SMEAR = "empty", "out of focus"  # a person passes over these on the way
_DECEPTIVE_FAULTS = "too thick", "wrong colour"
_IN_SPOILT_SMEAR = {"state": "doubtful", "note": "It lies in smear that cannot be read."}
_SAME_PLACE_UM = {True: 1.5, False: 5}  # by whether the overlap of the two views was measured
_NOT_FOUND_AGAIN = {
    "state": "doubtful",
    "graded": False,
    "note": "Another view of this place, which counts its area, does not show it.",
}


@dataclass
class _Entry:
    """What is known of one view."""

    record: FieldRecord
    sightings: list[ObjectRecord]  # all that the detector listed in it
    places_um: np.ndarray  # of those, from the view's middle
    is_earlier: bool = False  # it comes from the reading that this one adds to, and cannot change
    listed: dict[int, ObjectRecord] = field(default_factory=dict)  # the sightings that stand
    faint: list[Detection] = field(default_factory=list)  # too faint to list, but evidence of dust
    dusty: set[int] = field(default_factory=set)
    is_needed: bool = True

    def objects(self) -> Iterator[tuple[complex, ObjectRecord]]:
        for index, each in self.listed.items():
            is_dust = index in self.dusty and not self.is_earlier
            yield self.places_um[index], each.model_copy(update=AS_DUST) if is_dust else each


class UniqueFields:
    def __init__(
        self,
        frame_px: tuple[int, int],
        um_per_px: float,
        standard_field_mm2: float,
        doubt_score: float,
    ) -> None:
        self.mosaic = Mosaic()
        self._coverage = Coverage(frame_px, um_per_px)
        self._frame_px, self._um_per_px = frame_px, um_per_px
        self._frame_um2 = math.prod(frame_px) * um_per_px**2
        self._frame_fields = self._frame_um2 / 1e6 / standard_field_mm2
        self._doubt_score = doubt_score
        self._entries: dict[View, _Entry] = {}
        self._last_number = 0

    def restore(
        self, record: FieldRecord, objects: list[ObjectRecord], thumbnail: Thumbnail
    ) -> None:
        """Take in a field of an earlier reading, which keeps its area and its objects."""
        placement = record.by_hand
        assert placement
        pose = Pose(complex(record.x_um, record.y_um), cmath.rect(1, placement.angle_rad))
        view = self.mosaic.restore(thumbnail, placement.patch, pose)
        self._coverage.restore(view, placement.counted_px)
        self._entries[view] = _Entry(
            record, objects, self._places_um(objects), True, dict(enumerate(objects))
        )
        self._last_number = record.number

    @property
    def next_image(self) -> str:
        """The name of the image of the next field to be added."""
        return field_image(self._last_number + 1)

    def is_worth_analysing(self, view: View, choice: Choice) -> bool:
        """Say whether a view shows enough new smear, or shows known smear more sharply."""
        sharpness = choice.shot.sharpness / SHARPER
        return self._coverage.gain(view, choice.in_focus, sharpness) >= _LEAST_GAIN

    def add(
        self, view: View, choice: Choice, examined: Examined
    ) -> tuple[FieldRecord, list[ObjectRecord]]:
        """Take in an analysed view. Return its field, and the objects that it is first to show."""
        self._last_number += 1
        entry = self._entries[view] = self._entry(view, self._last_number, choice, examined)
        record = entry.record
        self.mosaic.add(view)
        self.settle()
        self._mark_dust()
        was_accepted = self._accepted_elsewhere(view)
        return record, [e for e, old in zip(entry.sightings, was_accepted, strict=True) if not old]

    def revise(self, view: View, choice: Choice, examined: Examined) -> None:
        """Take in a new judgement of which part of a view is in focus."""
        self._entries[view] = self._entry(view, self.field_of(view).number, choice, examined)
        self.mosaic.mark_changed(view)
        self.settle()
        self._mark_dust()

    def settle(self) -> None:
        """Share out area and objects again among the views whose overlaps have changed."""
        for view in self.mosaic.take_changed():
            if (entry := self._entries[view]).is_earlier:
                continue
            counted, own = self._coverage.shares(view)
            area = float(counted.mean()) * self._frame_fields
            entry.record = entry.record.model_copy(update={"standard_fields": area})
            entry.listed = self._standing_sightings(view)
            # An object that several views of one pause show must not seem to recur like dust.
            is_outranked = self._is_outranked(view, self._places_um(entry.faint))
            entry.faint = list(compress(entry.faint, ~is_outranked))
            is_spoilt = entry.record.fault not in (None, *_NO_FAULT_OF_THE_SMEAR)
            entry.is_needed = bool(
                area or entry.listed or (is_spoilt and own.mean() >= _LEAST_SPOILT_SHARE)
            )

    def so_far(self) -> tuple[list[FieldRecord], list[ObjectRecord]]:
        """Return the fields and the objects, without their final places."""
        entries = [each for each in self._entries.values() if each.is_needed]
        objects = [found for each in entries for _, found in each.objects()]
        return [each.record for each in entries], objects

    def objects_around(self, view: View) -> Iterator[tuple[complex, ObjectRecord]]:
        """Yield the objects in a view and its neighbours, each with its place in that view."""
        if view in self._entries:
            yield from self._entries[view].objects()
        for other, overlap in view.overlaps.items():
            for place_um, each in self._entries[other].objects():
                yield overlap.pose.inverse(place_um), each

    def field_of(self, view: View) -> FieldRecord:
        return self._entries[view].record

    def final(self) -> tuple[list[FieldRecord], list[ObjectRecord]]:
        """Return the fields with the parts that they count, and everything at its final place."""
        shifts, fields, objects = self.mosaic.layout(), [], []
        for view, entry in self._entries.items():
            if not entry.is_needed:
                continue
            pose, earlier = Pose(shifts[view.patch]) @ view.pose, entry.record.by_hand
            (counted, own), outlines_px = self._coverage.shares(view), self._coverage.outlines_px
            placement = HandPlacement(
                patch=view.patch,
                angle_rad=round(cmath.phase(pose.turn), 4),
                counted_px=earlier.counted_px if earlier else outlines_px(counted),
                searched_px=earlier.searched_px if earlier else outlines_px(own & ~counted),
            )
            changes = _as_x_and_y(pose.place_um) | {"by_hand": placement}
            fields.append(entry.record.model_copy(update=changes))
            objects += [e.model_copy(update=_as_x_and_y(pose(at))) for at, e in entry.objects()]
        return fields, objects

    def _entry(self, view: View, number: int, choice: Choice, examined: Examined) -> _Entry:
        """Enter a view's claims to its smear, and list what it shows."""
        quality, coverage = examined.quality, self._coverage
        in_focus = coverage.on_grid(choice.in_focus)
        readable = in_focus & coverage.on_grid(quality.faults == 0) & (quality.fault is None)
        coverage.add(view, quality.faults != NOT_SMEAR, readable, choice.shot.sharpness)
        record = FieldRecord(
            number=number,
            x_um=view.pose.place_um.real,
            y_um=view.pose.place_um.imag,
            z_um=0,
            image=field_image(number),
            standard_fields=0,
            fault=quality.fault if in_focus.any() else "out of focus",
            source=choice.source,
        )
        # A person passes over smear that a scan would avoid, where noise and stain imitate bacilli.
        found = [e for e in examined.found if e.accepted or not self._is_spoilt_at(e, quality)]
        faint = [each for each in found if not each.accepted and each.score < self._doubt_score]
        found = [each for each in found if each.accepted or each.score >= self._doubt_score]
        places_um, sightings = self._places_um(found), []
        for each, graded in zip(found, coverage.is_readable(view, places_um).tolist(), strict=True):
            sighting = object_record(each, record, self._frame_px, self._um_per_px, graded)
            is_spoilt = self._is_spoilt_at(each, quality)
            sightings.append(sighting.model_copy(update=_IN_SPOILT_SMEAR if is_spoilt else {}))
        return _Entry(record, sightings, places_um, faint=faint)

    def _is_spoilt_at(self, found: Detection, quality: Quality) -> bool:
        width, height = self._frame_px
        faults = quality.fault, quality.fault_at(found.x_px / width, found.y_px / height)
        return any(each in _DECEPTIVE_FAULTS for each in faults)

    def _standing_sightings(self, view: View) -> dict[int, ObjectRecord]:
        """Leave each object to the best view that shows it.

        An accepted object never vanishes. If a better view of its place shows nothing there, it
        stays as doubtful.
        """
        entry = self._entries[view]
        ranks = self._sighting_ranks(view)
        is_repeat = np.zeros(len(ranks), bool)
        is_outranked = self._is_outranked(view, entry.places_um)
        for other in view.overlaps:
            is_better = self._sighting_ranks(other) > ranks[:, None]
            is_repeat |= np.any(self._same_objects(view, other) & is_better, axis=1)
        return {
            index: each.model_copy(update=_NOT_FOUND_AGAIN) if is_outranked[index] else each
            for index, each in enumerate(entry.sightings)
            if not is_repeat[index] and (each.state == "accepted" or not is_outranked[index])
        }

    def _is_outranked(self, view: View, places_um: np.ndarray) -> np.ndarray:
        """Say which of these places in a view another view has a better claim to."""
        rank_at, is_outranked = self._coverage.rank_at, np.zeros(len(places_um), bool)
        for other, overlap in view.overlaps.items():
            is_outranked |= rank_at(other, overlap.pose(places_um)) > rank_at(view, places_um)
        return is_outranked

    def _sighting_ranks(self, view: View) -> np.ndarray:
        if (entry := self._entries[view]).is_earlier:
            return np.full(len(entry.places_um), EARLIER_RANK)
        return self._coverage.rank_at(view, entry.places_um)

    def _same_objects(self, view: View, other: View) -> np.ndarray:
        """Return which sightings of a view, in rows, are which of another's, in columns."""
        ours, theirs, overlap = self._entries[view], self._entries[other], view.overlaps[other]
        apart_um = np.abs(overlap.pose(ours.places_um)[:, None] - theirs.places_um)
        # Two views may split a clump differently, so anything that lies on a clump is part of it.
        clumps_um = np.maximum.outer(self._clump_radii_um(ours), self._clump_radii_um(theirs))
        return apart_um < _SAME_PLACE_UM[overlap.is_measured] + clumps_um

    def _clump_radii_um(self, entry: _Entry) -> np.ndarray:
        boxes = np.reshape([each.box_px for each in entry.sightings], (-1, 4))
        sides_um = np.min(boxes[:, 2:] - boxes[:, :2], axis=1) * self._um_per_px
        return sides_um / 2 * [each.count > 1 for each in entry.sightings]

    def _accepted_elsewhere(self, view: View) -> np.ndarray:
        known = np.zeros(len(self._entries[view].sightings), bool)
        for other in view.overlaps:
            accepted = [each.state == "accepted" for each in self._entries[other].sightings]
            known |= self._same_objects(view, other)[:, accepted].any(axis=1)
        return known

    def _mark_dust(self) -> None:
        """Mark objects that recur at one place in the picture, though not on the smear."""
        recent = list(self._entries.values())[-DUST_MEMORY_FIELDS:]
        seen = [(entry, index) for entry in recent for index in entry.listed]
        listed: list[ObjectRecord | Detection] = [entry.sightings[index] for entry, index in seen]
        faint = [each for entry in recent for each in entry.faint]
        # Faint sightings reveal a speck that is seldom listed. They also lower its usual score, so
        # that its plainest sightings pass for a bacillus behind it. Either test is thus enough.
        for candidates in (listed, listed + faint):
            places_um, scores = self._places_um(candidates), np.array([e.score for e in candidates])
            is_dust = dust.recurring(np.c_[places_um.real, places_um.imag], scores, self._frame_um2)
            for entry, index in compress(seen, is_dust):
                entry.dusty.add(index)

    def _places_um(self, objects: Sequence[ObjectRecord | Detection]) -> np.ndarray:
        places_px = np.array([complex(each.x_px, each.y_px) for each in objects], complex)
        return self._coverage.from_middle_um(places_px)


def _as_x_and_y(place_um: complex) -> dict[str, object]:
    return {"x_um": round(float(place_um.real), 2), "y_um": round(float(place_um.imag), 2)}
