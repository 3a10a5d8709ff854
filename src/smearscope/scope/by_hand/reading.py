"""One slide read by hand: frames go in, and an ordinary scan comes out."""

import shutil
from collections import defaultdict, deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from smearscope.analysis.bacilli.files import checked_pixel_size_um
from smearscope.analysis.bacilli.jobs import Examined
from smearscope.analysis.images import encode, read_rgb
from smearscope.analysis.tracking.focus_judge import FocusJudge
from smearscope.analysis.tracking.mosaic import View
from smearscope.analysis.tracking.selection import Choice, ShotSelector
from smearscope.analysis.tracking.thumbnails import ThumbnailMaker
from smearscope.analysis.tracking.tracker import Position, Shot, Tracker
from smearscope.assays.catalogue import image_assay
from smearscope.atomic_files import write_whole
from smearscope.errors import InputError, SmearscopeError
from smearscope.scans.folder import IF_INTERRUPTED, ScanFolder, read_manifest
from smearscope.scans.manifest import MAX_FIELDS, FieldRecord, ObjectRecord, Order
from smearscope.scope.by_hand.unique_fields import UniqueFields
from smearscope.scope.imports import results
from smearscope.scope.imports.sources import AnalysedFields
from smearscope.scope.protocol import ScanProtocol
from smearscope.scope.result import Result

_FINEST_UM_PER_PX = 0.1  # finer frames are binned, which loses nothing that optics can show
_SMALLEST_VIEW_UM, _LARGEST_VIEW_UM = 30, 1200
_MOST_WAITING, _PATIENCE_S = 6, 120
_FIELD_QUALITY = 92
_FIRST_CHOICES = 16  # by then the camera and the dirt on its optics are known
NO_SMEAR = "{name} adds no fields, because it shows no readable Ziehl-Neelsen smear in focus."
_INTERRUPTED = "The reading was cut short by a crash or a power cut. Read the slide again."


@dataclass(frozen=True)
class HandRequest:
    slide_id: str
    assay: str
    protocol: ScanProtocol
    order: Order | None = None  # its `continues` names the reading by hand that this one adds to
    simulated: bool = False
    rejected: frozenset[int] = frozenset()  # that one's objects, by a reviewer's verdict

    def __post_init__(self) -> None:
        if not image_assay(self.assay).can_be_read_by_hand:
            raise InputError(f"The assay {self.assay} cannot be read by hand, or from a video.")


@dataclass(frozen=True)
class Counted:
    """What the analysis has made of the reading so far. Places are x + iy."""

    standard_fields: float = 0
    fields_wanted: float = 0
    grade: str | None = None  # once enough has been read
    accepted: int = 0
    doubtful: int = 0
    views: int = 0  # it changes whenever the trail does
    trail: tuple[
        tuple[complex, str], ...
    ] = ()  # each field's place, and "found", "read" or "unread"
    # The rest is about the view that was placed last.
    position: Position | None = None
    trail_place_um: complex = 0
    trail_turn: complex = 1
    fault: str | None = None
    objects: tuple[tuple[complex, ObjectRecord], ...] = ()  # with their places from its middle


class HandReading:
    """Follows frames on the caller's thread, and analyses the chosen ones on another."""

    def __init__(
        self, request: HandRequest, data: Path, first_px: tuple[int, int], um_per_px: float
    ) -> None:
        """The first frame's size and scale become the scan's, unless it adds to an earlier one."""
        self._request, self._assay = request, image_assay(request.assay)
        continued = request.order and request.order.continues
        earlier = read_manifest(data / "scans" / continued) if continued else None
        self.frame_px, self.um_per_px = (
            (earlier.frame_px, earlier.um_per_px) if earlier else _binned(first_px, um_per_px)
        )
        settings = request.protocol.settings_of(request.assay)
        examiner = self._assay.examiner(settings)
        self._examiner = replace(examiner, weakest=0)  # faint candidates show where dust lies
        field_mm2 = self._assay.standard_field_mm2(settings)
        if earlier and earlier.findings.standard_field_mm2 != field_mm2:
            raise InputError("The standard field has changed since this slide was first read.")
        self._protocol = request.protocol.model_dump(mode="json") | {"fields": None}
        self._fields = UniqueFields(self.frame_px, self.um_per_px, field_mm2, examiner.weakest)
        self.focus = judge = FocusJudge()
        self._tracker, self._selector = Tracker(self.um_per_px, judge), ShotSelector(judge)
        self._worker, self._waiting = ThreadPoolExecutor(1), deque[Future[None]]()
        self._first_choices: list[Choice] | None = []  # until they have been judged again
        self._first_views: dict[Choice, tuple[View, Examined]] = {}
        self._started_at, self._earlier = datetime.now(UTC), earlier
        self.readable_shots = 0  # chosen frames that showed readable smear, whether new or not
        self.folder = ScanFolder.create(data)
        try:
            self._prepare_folder()
        except BaseException:
            self.abandon()
            raise
        self.counted = self._count(None)

    @property
    def is_paused(self) -> bool:
        return self._selector.is_paused

    def add_frame(self, pixels: np.ndarray, um_per_px: float, is_live: bool = False) -> Shot:
        """Follow the next RGB frame. A live one is analysed as soon as the stage pauses."""
        shot = self._tracker.follow(self._conformed(pixels, um_per_px))
        is_idle = all(each.done() for each in self._waiting)
        self._submit(self._selector.offer(shot, at_once=is_live and is_idle))
        return shot

    def add_photo(self, pixels: np.ndarray, um_per_px: float, name: str | None = None) -> Shot:
        """Take in a picture that may lie anywhere on the slide."""
        shot = self._tracker.follow(self._conformed(pixels, um_per_px), is_consecutive=False)
        self._submit([*self._selector.flush(), self._selector.photo(shot, name)])
        return shot

    def catch_up(self) -> None:
        """Wait until every frame so far has been dealt with."""
        self._submit(self._selector.flush())
        self.wait_for_analysis()

    def wait_for_analysis(self) -> None:
        self._wait_for(0)

    def finish(self, source: str, flags: Sequence[str] = ()) -> Result:
        """Store the scan. If no smear was seen, refuse and store nothing."""
        try:
            self.catch_up()
            self._judge_first_choices_again()
            self.wait_for_analysis()
        except (SmearscopeError, OSError) as error:  # what was analysed before it is sound
            flags = [*flags, f"The last frames were not analysed: {error}"]
        self._worker.shutdown(cancel_futures=True)
        fields, objects = self._fields.final()
        if not fields:
            self.abandon()
            raise InputError(
                f"{source}: no smear was seen in focus. Check that it shows a slide through the "
                "100x objective, with a pause on each field, and check the scale."
            )
        record = self._record(source, fields)
        record["flags"] = (*(self._earlier.flags if self._earlier else ()), *flags)
        folder, read = self.folder, AnalysedFields(fields, objects)
        try:
            for file in set(folder.path.glob("fields/*")) - {folder.path / e.image for e in fields}:
                file.unlink()
            manifest = results.finish(folder, self._examiner.version, read, record, folder.path)
        finally:
            folder.release()  # if the disk is full, it is recovered as after a crash
        return Result(manifest, self.folder.path.resolve())

    def abandon(self) -> None:
        self._worker.shutdown(cancel_futures=True)
        self.folder.discard()

    def _prepare_folder(self) -> None:
        """Write what a crash would need, and take in the fields of the earlier reading."""
        record, nothing = (
            self._record("a camera", []) | {"status": "failed"},
            AnalysedFields([], []),
        )
        stub = results.conclude(self.folder, self._examiner.version, nothing, record, _INTERRUPTED)
        write_whole(self.folder.path / IF_INTERRUPTED, stub.model_dump_json().encode())
        if (earlier := self._earlier) is None:
            return
        objects, thumbnail = defaultdict(list), ThumbnailMaker(self.um_per_px)
        for each in earlier.findings.objects:
            objects[each.field].append(each.model_copy(update={"crop": None}))
        (self.folder.path / "fields").mkdir()
        for field in earlier.findings.fields:
            pixels = read_rgb(image := self.folder.path.with_name(earlier.scan_id) / field.image)
            shutil.copyfile(image, self.folder.path / field.image)
            self._fields.restore(field, objects[field.number], thumbnail(pixels))

    def _record(self, source: str, fields: Sequence[FieldRecord]) -> dict[str, Any]:
        """Return the manifest's keys, other than the result."""
        places_um = np.reshape([(each.x_um, each.y_um) for each in fields] or (0, 0), (-1, 2))
        far_um = places_um.max(axis=0) + 0.6 * np.multiply(self.frame_px, self.um_per_px)
        request = self._request
        return {
            "slide_id": request.slide_id,
            "assay": request.assay,
            "source": source,
            "by_hand": True,
            "order": request.order,
            "lot": request.order and request.order.lot,
            "started_at": self._started_at,
            "rig_time_s": 0,
            "simulated": request.simulated,
            "protocol": self._protocol,
            "rig": {"slide": {"search_area_um": (0, 0, *far_um.tolist())}},
            "frame_px": self.frame_px,
            "um_per_px": self.um_per_px,
            "map": None,
        }

    def _conformed(self, pixels: np.ndarray, um_per_px: float) -> np.ndarray:
        """Bring a frame to the scan's scale and size. What it lacks is black, like a surround."""
        width, height = self.frame_px
        if (pixels.shape[1] - pixels.shape[0]) * (width - height) < 0:  # a phone held the other way
            pixels = cv2.rotate(pixels, cv2.ROTATE_90_CLOCKWISE)
        if abs((zoom := um_per_px / self.um_per_px) - 1) > 0.002:
            pixels = cv2.resize(pixels, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
        if pixels.shape[:2] == (height, width):
            return pixels
        shift_px = np.subtract(self.frame_px, pixels.shape[1::-1]) // 2
        return cv2.warpAffine(pixels, np.c_[np.eye(2), shift_px], self.frame_px)

    def _submit(self, chosen: list[Choice]) -> None:
        first = self._first_choices
        self._waiting += [self._worker.submit(self._analyse, e, first is not None) for e in chosen]
        if first is not None:
            first += chosen
            if len(first) >= _FIRST_CHOICES:
                self._judge_first_choices_again()
        self._wait_for(_MOST_WAITING)

    def _judge_first_choices_again(self) -> None:
        """Correct the frames that were judged before the camera and its dirt were known."""
        first, self._first_choices = self._first_choices or [], None
        for old in first:
            new = self._selector.judged_again(old, self._tracker.measured_again(old.shot))
            self._waiting.append(self._worker.submit(self._revise, old, new))

    def _wait_for(self, most_waiting: int) -> None:
        """Wait until no more than so many shots await analysis, and raise what any has raised."""
        try:
            while self._waiting and (len(self._waiting) > most_waiting or self._waiting[0].done()):
                self._waiting.popleft().result(_PATIENCE_S)
        except TimeoutError as error:
            raise SmearscopeError(f"Analysis has stalled for {_PATIENCE_S} s.") from error

    def _analyse(self, choice: Choice, is_among_first: bool) -> None:
        fields, shot = self._fields, choice.shot
        if len(fields.mosaic.views) >= MAX_FIELDS:
            raise SmearscopeError(f"A reading can hold no more than {MAX_FIELDS} views.")
        view = fields.mosaic.place(shot.thumbnail, shot.position)
        fields.settle()
        fault = None if choice.in_focus.any() else "out of focus"
        if fields.is_worth_analysing(view, choice):
            examined = self._examiner(shot.pixels, self.um_per_px)
            self.folder.save(fields.next_image, encode(shot.pixels, ".jpg", _FIELD_QUALITY))
            self.folder.log_field(*fields.add(view, choice, examined))
            fault = fields.field_of(view).fault
            if is_among_first:
                self._first_views[choice] = view, examined
        self.readable_shots += fault is None
        self.counted = replace(self._count(view), fault=fault)

    def _revise(self, old: Choice, new: Choice) -> None:
        if old in self._first_views:
            view, examined = self._first_views.pop(old)
            self._fields.revise(view, new, examined)
            self.counted = replace(
                self._count(self._fields.mosaic.latest), fault=self.counted.fault
            )

    def _count(self, view: View | None) -> Counted:
        (fields, objects), mosaic = self._fields.so_far(), self._fields.mosaic
        # The earlier reading's objects come first. Without its false ones, more may be needed.
        objects = [each for n, each in enumerate(objects) if n not in self._request.rejected]
        findings = self._assay.conclude_images(self._protocol, fields, objects, {}, "")
        standing = [each for each in objects if each.state != "rejected"]
        positive = {each.field for each in standing if each.state == "accepted"}
        shifts, trail = mosaic.layout(), []
        for each in mosaic.views:
            field = self._fields.field_of(each)
            kind = "found" if field.number in positive else "unread" if field.fault else "read"
            trail.append((shifts[each.patch] + each.pose.place_um, kind))
        counted = Counted(
            standard_fields=findings.standard_fields,
            fields_wanted=self._assay.fields_wanted(self._protocol, fields, objects),
            grade=findings.grade,
            accepted=sum(each.count for each in standing if each.state == "accepted"),
            doubtful=sum(each.state == "doubtful" for each in standing),
            views=len(mosaic.views),
            trail=tuple(trail),
        )
        if view is None or view.patch not in shifts:
            return counted
        return replace(
            counted,
            position=view.position,
            trail_place_um=shifts[view.patch] + view.pose.place_um,
            trail_turn=view.pose.turn,
            objects=tuple(self._fields.objects_around(view)),
        )


def is_plausible_view(frame_px: tuple[int, int], um_per_px: float) -> bool:
    """Say whether a frame of this size and scale can be a view through a 100x objective."""
    return all(_SMALLEST_VIEW_UM <= side * um_per_px <= _LARGEST_VIEW_UM for side in frame_px)


def _binned(frame_px: tuple[int, int], um_per_px: float) -> tuple[tuple[int, int], float]:
    """Return the size and the scale at which frames are kept, or refuse an impossible scale."""
    checked_pixel_size_um(um_per_px, "The scale")
    if not is_plausible_view(frame_px, um_per_px):
        narrowest_um, widest_um = (side * um_per_px for side in sorted(frame_px))
        raise InputError(
            f"At {um_per_px:g} um per pixel the picture would show {widest_um:.0f} by "
            f"{narrowest_um:.0f} um of smear. Each side must be from {_SMALLEST_VIEW_UM} to "
            f"{_LARGEST_VIEW_UM} um, so check the scale."
        )
    binning = max(int(_FINEST_UM_PER_PX / um_per_px), 1)
    return (round(frame_px[0] / binning), round(frame_px[1] / binning)), um_per_px * binning
