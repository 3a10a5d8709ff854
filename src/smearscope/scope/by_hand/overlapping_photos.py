"""Notices when a folder of fields would reach a negative's area by showing smear twice."""

import math
from collections.abc import Sequence
from pathlib import Path

from smearscope.analysis.bacilli.files import pixel_size_um
from smearscope.analysis.images import gather, read_rgb, turned_to, upright_size_px
from smearscope.analysis.tracking.focus_judge import FocusJudge
from smearscope.analysis.tracking.mosaic import Mosaic
from smearscope.analysis.tracking.tracker import Tracker
from smearscope.assays.catalogue import image_assay
from smearscope.progress import Progress, tracked
from smearscope.scans.manifest import MAX_FIELDS
from smearscope.scope.by_hand.scales import Scale
from smearscope.scope.protocol import ScanProtocol

_LEAST_SHIFT_UM = 10  # views that lie closer are copies, or match by the dust on the optics


def scale_if_overlapping(
    folder: Path, um_per_px: float | None, name: str, protocol: ScanProtocol, progress: Progress
) -> Scale | None:
    """Return the photos' scale if they must be read as by hand, which counts overlaps once.

    Overlaps add area and bacilli alike, so they leave a density as it is. They are looked for only
    where they could make a negative, because the search takes longer than the analysis.
    """
    if not (assay := image_assay(name)).can_be_read_by_hand:
        return None
    files = gather([folder], note=lambda _: None)
    size_um = pixel_size_um(files[0], um_per_px)
    area_mm2 = len(files) * math.prod(upright_size_px(files[0])) * size_um**2 / 1e6
    fields = area_mm2 / assay.standard_field_mm2(protocol.settings_of(name))
    if fields < assay.fields_wanted(protocol.model_dump(), [], []) or len(files) > MAX_FIELDS:
        return None
    return Scale(size_um) if _any_overlap(files, size_um, progress) else None


def _any_overlap(files: Sequence[Path], um_per_px: float, progress: Progress) -> bool:
    tracker, mosaic = Tracker(um_per_px, FocusJudge()), Mosaic()
    frame_px = upright_size_px(files[0])
    for file in tracked(progress, "Reading photos", files):
        if sorted(upright_size_px(file)) != sorted(frame_px):
            return False  # the import refuses such a folder, and says why
        pixels = turned_to(read_rgb(file, colour_needed=True), frame_px)
        shot = tracker.follow(pixels, is_consecutive=False)
        mosaic.add(view := mosaic.place(shot.thumbnail, shot.position))
        shifts_um = (abs(each.pose.place_um) for each in view.overlaps.values() if each.is_measured)
        if max(shifts_um, default=0) > _LEAST_SHIFT_UM:
            return True
    return False
