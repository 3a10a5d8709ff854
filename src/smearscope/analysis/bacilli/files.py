"""Run the detector over many image files."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from smearscope.analysis.bacilli.jobs import Examined, Examiner
from smearscope.analysis.images import SUFFIXES, encode, loaded, stored_um_per_px
from smearscope.analysis.overlay import draw_boxes
from smearscope.analysis.sections.reader import SCANNER_SUFFIXES, is_whole_slide, open_slide
from smearscope.analysis.workers import Workers
from smearscope.errors import InputError

COARSEST_UM_PER_PX = 0.6  # a bacillus is no wider than this
_FINEST_UM_PER_PX = 0.01
MADE_HERE = ".afb"  # ends the stem of every picture that `detect` writes
WITH_SLIDES = SUFFIXES | SCANNER_SUFFIXES - {".dcm"}  # a DICOM slide is many files: name one
Outcome = Examined | InputError  # its JPEG is a copy that has boxes drawn


def recorded_um_per_px(file: Path) -> float | None:
    """Return the pixel size that an image file or a whole slide records, if any."""
    return open_slide(file).um_per_px if is_whole_slide(file) else stored_um_per_px(file)


def pixel_size_um(file: Path, given: float | None) -> float:
    """Return the pixel size that is given, or else the one that the file records."""
    um_per_px = given or recorded_um_per_px(file)
    if um_per_px is None:
        raise InputError(
            f"{file} records no pixel size. Give it with --um-per-px: the camera's pixel pitch "
            "in micrometres over the total magnification, often 0.03 to 0.2 at 100x."
        )
    return checked_pixel_size_um(um_per_px, file)


def checked_pixel_size_um(um_per_px: float, name: object) -> float:
    """Return the pixel size, or refuse one at which bacilli cannot be read."""
    if not um_per_px >= _FINEST_UM_PER_PX:
        raise InputError(f"{name}: {um_per_px:g} um per pixel is under {_FINEST_UM_PER_PX}.")
    if um_per_px > COARSEST_UM_PER_PX:
        raise InputError(
            f"{name}: at {um_per_px:g} um per pixel a bacillus cannot be seen; "
            f"the limit is {COARSEST_UM_PER_PX}."
        )
    return um_per_px


def examine_picture(
    examiner: Examiner, pixels: np.ndarray, um_per_px: float, name: object
) -> Examined:
    """Return one picture's objects, best first, or refuse a picture of another kind."""
    examined = replace(examiner, check_focus=False)(pixels, um_per_px)
    if foreign := examined.quality.foreign:
        raise InputError(f"{name}: {foreign}; a bright-field Ziehl-Neelsen image is needed")
    return replace(examined, found=sorted(examined.found, key=lambda each: -each.score))


def detect_all(
    files: Sequence[Path],
    um_per_px: float | None,
    examiner: Examiner,
    boxed: bool,
    workers: Workers,
) -> Iterator[Outcome]:
    """Yield each file's objects in order. A file that cannot be used gives its error instead."""
    if files and (um_per_px or all(map(_records_no_size, files))):
        pixel_size_um(files[0], um_per_px)  # one message serves for all
    job = partial(_detect, examiner, um_per_px, boxed)
    return workers.map(job, map(Path.absolute, files))


def _records_no_size(file: Path) -> bool:
    try:
        return stored_um_per_px(file) is None
    except InputError:  # which is reported in the file's turn
        return False


def _detect(examiner: Examiner, um_per_px: float | None, boxed: bool, file: Path) -> Outcome:
    examiner.detector()  # a fault of the model's is not the file's
    try:
        with loaded(file) as pixels:
            examined = examine_picture(examiner, pixels, pixel_size_um(file, um_per_px), file)
            boxes = [(each.box_px, each.accepted) for each in examined.found]
            jpeg = encode(draw_boxes(pixels, boxes), ".jpg") if boxed else None
            return replace(examined, jpeg=jpeg)
    except InputError as error:
        return error
