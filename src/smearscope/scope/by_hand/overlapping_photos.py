"""Notices when the photos in a folder show the same smear twice."""

import math
from collections.abc import Sequence
from pathlib import Path

from smearscope.analysis.bacilli.files import pixel_size_um
from smearscope.analysis.images import gather, read_rgb, turned_to, upright_size_px
from smearscope.analysis.tracking.focus_judge import FocusJudge
from smearscope.analysis.tracking.mosaic import Mosaic, View
from smearscope.analysis.tracking.tracker import Tracker
from smearscope.assays.catalogue import image_assay
from smearscope.progress import Progress, tracked
from smearscope.scans.manifest import MAX_FIELDS
from smearscope.scope.by_hand.reading import is_plausible_view
from smearscope.scope.by_hand.scales import Scale
from smearscope.scope.protocol import ScanProtocol

_LEAST_SHIFT_UM = 10  # views that lie closer are copies, or match by the dust on the optics
_CHANCE_OVERLAP = 0.1  # of the area; photos that are meant to show separate fields share less


def scale_if_overlapping(
    folder: Path, um_per_px: float | None, name: str, protocol: ScanProtocol, progress: Progress
) -> Scale | None:
    """Return the photos' scale if they must be read as by hand, which counts overlaps once.

    A little overlap adds area and bacilli alike, and leaves the density as it is. None at all is
    allowed in a folder that is large enough for a negative.
    """
    if not (assay := image_assay(name)).can_be_read_by_hand:
        return None
    files = gather([folder], note=lambda _: None)
    size_um, frame_px = pixel_size_um(files[0], um_per_px), upright_size_px(files[0])
    if len(files) > MAX_FIELDS or not is_plausible_view(frame_px, size_um):
        return None
    area_mm2 = len(files) * math.prod(frame_px) * size_um**2 / 1e6
    fields = area_mm2 / assay.standard_field_mm2(protocol.settings_of(name))
    may_be_negative = fields >= assay.fields_wanted(protocol.model_dump(), [], [])
    views = 0 if may_be_negative else _CHANCE_OVERLAP * len(files)
    return Scale(size_um) if _overlap_by_more(views, files, size_um, progress) else None


def _overlap_by_more(
    views: float, files: Sequence[Path], um_per_px: float, progress: Progress
) -> bool:
    """Say whether the smear that the photos repeat would fill more than so many of them."""
    tracker, mosaic = Tracker(um_per_px, FocusJudge()), Mosaic()
    frame_px = upright_size_px(files[0])
    for file in tracked(progress, "Reading photos", files):
        if sorted(upright_size_px(file)) != sorted(frame_px):
            return False  # the import refuses such a folder, and says why
        pixels = turned_to(read_rgb(file, colour_needed=True), frame_px)
        shot = tracker.follow(pixels, is_consecutive=False)
        mosaic.add(view := mosaic.place(shot.thumbnail, shot.position))
        if (views := views - _repeated_share(view)) < 0:
            return True
    return False


def _repeated_share(view: View) -> float:
    """Return the largest share of a view that any one other shows."""
    size_um = view.thumbnail.view_um
    shifts_um = [each.pose.place_um for each in view.overlaps.values() if each.is_measured]
    shares = (
        max(1 - abs(each.real) / size_um.real, 0) * max(1 - abs(each.imag) / size_um.imag, 0)
        for each in shifts_um
        if abs(each) > _LEAST_SHIFT_UM
    )
    return max(shares, default=0)
