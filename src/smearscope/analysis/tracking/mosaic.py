"""Where the views of one slide lie, and which of them overlap.

Overlaps are measured pair by pair, so drift along a long path never has to be undone. Views whose
places are known relative to each other form a patch. Lost tracking starts a new patch, and two
patches become one when a view is recognised in both.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from smearscope.analysis.tracking.landmarks import LandmarkIndex, Landmarks
from smearscope.analysis.tracking.poses import Pose
from smearscope.analysis.tracking.thumbnails import Match, Thumbnail, match
from smearscope.analysis.tracking.tracker import Position

_CLOSE_UM = 10  # the error of tracking over a short way
_POSSIBLE_CORRELATION, _EXPECTED_CORRELATION, _SURPRISING_CORRELATION = 0.3, 0.4, 0.7
_LEAST_SIGNIFICANCE = 6
_REFUTABLE_OVERLAP = 0.3  # a real overlap this large is always found
_MARGIN = 0.4  # of a view; views that seem to lie this far apart may still overlap
_LATEST_VIEWS = 3


@dataclass(frozen=True)
class Overlap:
    pose: Pose  # takes places in this view to places in the other
    is_measured: bool  # from the two pictures; otherwise it follows from tracking alone


@dataclass(eq=False)
class View:
    thumbnail: Thumbnail
    position: Position | None  # None for a view from an earlier reading
    patch: int
    pose: Pose  # within its patch
    landmarks: Landmarks
    overlaps: dict["View", Overlap] = field(default_factory=dict)


class Mosaic:
    def __init__(self) -> None:
        self.views: list[View] = []
        self._index = LandmarkIndex()
        self.latest: View | None = None  # the last view placed, whether or not it was added
        self._patches = 0
        self._changed: set[View] = set()

    def restore(self, thumbnail: Thumbnail, patch: int, pose: Pose) -> View:
        """Add a view of an earlier reading, at the place that it had."""
        self._patches = max(self._patches, patch)
        self.add(view := View(thumbnail, None, patch, pose, Landmarks.of(thumbnail)))
        return view

    def place(self, thumbnail: Thumbnail, position: Position) -> View:
        """Find where the next view lies and what it overlaps, without adding it."""
        latest, landmarks = self.latest, Landmarks.of(thumbnail)
        if latest and latest.position and latest.position.run == position.run:
            step = Pose(position.place_um - latest.position.place_um)
            view = View(thumbnail, position, latest.patch, latest.pose @ step, landmarks)
        else:
            self._patches += 1
            view = View(thumbnail, position, self._patches, Pose(), landmarks)
            for other in self.views[-_LATEST_VIEWS:]:  # a sliver of overlap has too few landmarks
                if _is_convincing(found := match(other.thumbnail, thumbnail)):
                    self._recognise(view, other, Pose(found.offset_um))
        for other in (self.views[index] for index in self._index.likeliest(landmarks)):
            if pose := _pose_by_landmarks(view, other):
                self._recognise(view, other, pose)
        view.overlaps = _overlaps(view, [each for each in self.views if each.patch == view.patch])
        # Going by the oldest neighbour takes out the drift of the way round since then.
        for other, overlap in view.overlaps.items():
            if overlap.is_measured:
                view.pose = other.pose @ overlap.pose
                break
        self.latest = view
        return view

    def add(self, view: View) -> None:
        self.views.append(view)
        self._index.add(view.landmarks)
        self._link(view, view.overlaps)

    def mark_changed(self, view: View) -> None:
        """Note that a view's claim to its smear has changed, and with it its neighbours' shares."""
        self._changed |= {view, *view.overlaps}

    def take_changed(self) -> set[View]:
        """Return the views whose overlaps have changed since the last call."""
        changed, self._changed = self._changed, set()
        return changed

    def layout(self) -> dict[int, complex]:
        """Return a shift for each patch that sets them out in rows, with none on top of another."""
        places_um = defaultdict(list)
        for view in self.views:
            places_um[view.patch].append(view.pose.place_um)
        if not places_um:
            return {}
        first = self.views[0].thumbnail
        gap_um = 1.2 * first.um_per_px * complex(*first.lit.shape[::-1])
        corners = {patch: _bounds(np.array(each)) for patch, each in places_um.items()}
        sizes_um = [high - low + gap_um for low, high in corners.values()]
        width_um = math.sqrt(2 * sum(each.real * each.imag for each in sizes_um))
        shifts, at_um, bottom_um = {}, 0j, 0.0
        for (patch, (low, _)), size_um in zip(corners.items(), sizes_um, strict=True):
            if at_um.real and at_um.real + size_um.real > width_um:
                at_um = 1j * bottom_um
            shifts[patch] = at_um + gap_um / 2 - low
            at_um, bottom_um = at_um + size_um.real, max(bottom_um, at_um.imag + size_um.imag)
        return shifts

    def _recognise(self, view: View, other: View, pose: Pose) -> None:
        """Take in that a view lies at `pose` in another, and join their patches if they differ."""
        if view.patch == other.patch:
            view.pose = other.pose @ pose
            return
        moved, staying = (
            [each for each in self.views if each.patch == patch]
            for patch in (view.patch, other.patch)
        )
        correction = other.pose @ pose @ view.pose.inverse
        for each in (*moved, view):
            each.patch, each.pose = other.patch, correction @ each.pose
        for each in moved:
            self._link(each, _overlaps(each, staying))

    def _link(self, view: View, overlaps: dict[View, Overlap]) -> None:
        view.overlaps |= overlaps
        for other, overlap in overlaps.items():
            other.overlaps[view] = Overlap(overlap.pose.inverse, overlap.is_measured)
        self._changed |= {view, *overlaps}


def _pose_by_landmarks(view: View, other: View) -> Pose | None:
    """Return where a view lies in another, if the pictures prove it and it is news."""
    if (pose := view.landmarks.pose_in(other.landmarks)) is None:
        return None
    if view.patch == other.patch:
        expected = other.pose.inverse @ view.pose
        error_um = abs(pose.place_um - expected.place_um)
        is_as_expected = error_um < _CLOSE_UM and abs(pose.turn - expected.turn) < 0.03
        if is_as_expected or error_um > _drift_um(view, other):
            return None
    found = match(other.thumbnail, view.thumbnail.turned(pose.turn), pose.place_um, _CLOSE_UM)
    return Pose(found.offset_um, pose.turn) if _is_convincing(found) else None


def _overlaps(view: View, others: list[View]) -> dict[View, Overlap]:
    """Return how a view overlaps each of the others in its patch that it touches."""
    size_um, found = view.thumbnail.view_um, {}
    for other in others:
        if abs(other.pose.place_um - view.pose.place_um) > (1 + _MARGIN) * abs(size_um):
            continue
        expected = other.pose.inverse @ view.pose
        reach_um = min(_drift_um(view, other), _MARGIN * size_um.imag)
        turned_um = _turned_size(size_um, expected.turn)
        across_um, down_um = (
            (ours + theirs) / 2 - abs(apart)
            for ours, theirs, apart in zip(
                *map(_parts, (turned_um, size_um, expected.place_um)), strict=True
            )
        )
        if min(across_um, down_um) < -reach_um:
            continue
        turned = view.thumbnail.turned(expected.turn)
        seen = match(other.thumbnail, turned, expected.place_um, reach_um)
        is_close = abs(seen.offset_um - expected.place_um) < _CLOSE_UM
        share = max(across_um, 0) * max(down_um, 0) / max(size_um.real * size_um.imag, 1)
        if _is_convincing(seen, _EXPECTED_CORRELATION if is_close else _SURPRISING_CORRELATION):
            found[other] = Overlap(Pose(seen.offset_um, expected.turn), is_measured=True)
        elif share and (share < _REFUTABLE_OVERLAP or _is_convincing(seen, _POSSIBLE_CORRELATION)):
            found[other] = Overlap(expected, is_measured=False)
    return found


def _is_convincing(found: Match, least_correlation: float = _SURPRISING_CORRELATION) -> bool:
    return found.likeness >= least_correlation and found.significance >= _LEAST_SIGNIFICANCE


def _drift_um(view: View, other: View) -> float:
    """Return how wrong tracking may be about where one view lies from the other."""
    ours, theirs = view.position, other.position
    if ours is None or theirs is None or ours.run != theirs.run:
        return math.inf
    return _CLOSE_UM + math.sqrt(abs(ours.variance_um2 - theirs.variance_um2))


def _turned_size(size_um: complex, turn: complex) -> complex:
    cos, sin = abs(turn.real), abs(turn.imag)
    return complex(cos * size_um.real + sin * size_um.imag, sin * size_um.real + cos * size_um.imag)


def _parts(place_um: complex) -> tuple[float, float]:
    return place_um.real, place_um.imag


def _bounds(places_um: np.ndarray) -> tuple[complex, complex]:
    xs, ys = places_um.real, places_um.imag
    return complex(xs.min(), ys.min()), complex(xs.max(), ys.max())
