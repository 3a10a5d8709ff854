"""The detector over many image files."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from smearscope.analysis.bacilli.jobs import Examined, Examiner
from smearscope.analysis.images import SUFFIXES, encode, loaded, stored_um_per_px
from smearscope.analysis.overlay import draw_boxes
from smearscope.analysis.sections.reader import SCANNER_SUFFIXES, is_whole_slide, open_slide
from smearscope.analysis.workers import Workers
from smearscope.errors import InputError

COARSEST_UM_PER_PX = 0.6  # a bacillus is no wider than this
MADE_HERE = ".afb"  # ends the stem of every picture that `detect` writes
WITH_SLIDES = SUFFIXES | SCANNER_SUFFIXES - {".dcm"}  # a DICOM slide is many files: name one
Outcome = Examined | InputError  # its JPEG is a copy that has boxes drawn


def recorded_um_per_px(file: Path) -> float | None:
    return open_slide(file).um_per_px if is_whole_slide(file) else stored_um_per_px(file)


def pixel_size_um(file: Path, given: float | None) -> float:
    um_per_px = given or recorded_um_per_px(file)
    if um_per_px is None:
        raise InputError(
            f"{file} records no pixel size. Give it with --um-per-px: the camera's pixel pitch "
            "in micrometres over the total magnification, often 0.03 to 0.2 at 100x."
        )
    if not um_per_px <= COARSEST_UM_PER_PX:
        raise InputError(
            f"{file}: at {um_per_px:g} um per pixel a bacillus cannot be seen; "
            f"the limit is {COARSEST_UM_PER_PX}."
        )
    return um_per_px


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
    job = partial(_detect, replace(examiner, check_focus=False), um_per_px, boxed)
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
            examined = examiner(pixels, pixel_size_um(file, um_per_px))
            if foreign := examined.quality.foreign:
                raise InputError(f"{file}: {foreign}; a bright-field Ziehl-Neelsen image is needed")
            found = sorted(examined.found, key=lambda each: -each.score)
            boxes = [(each.box_px, each.accepted) for each in found]
            jpeg = encode(draw_boxes(pixels, boxes), ".jpg") if boxed else None
            return Examined(found, examined.quality, jpeg)
    except InputError as error:
        return error
