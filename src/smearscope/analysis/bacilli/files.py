"""The detector over many image files, on every core."""

import os
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import cv2

from smearscope.analysis.bacilli.detector import Detection, Detector
from smearscope.analysis.images import encode, find_images, read_rgb, stored_um_per_px
from smearscope.analysis.overlay import draw_boxes
from smearscope.errors import InputError

COARSEST_UM_PER_PX = 0.6  # a bacillus is no wider than this
_MOST_THREADS = 8


@dataclass(frozen=True)
class Job:
    files: list[Path]
    um_per_px: float | None  # overrules what a file records
    min_score: float | None  # lists objects that are not accepted, too
    overlays: Path | None
    model: Path | None


def gather(paths: Sequence[Path], overlays: Path | None) -> list[Path]:
    """Each image once, leaving out the overlays of an earlier run."""
    files = {file.resolve(): file for path in paths for file in find_images(path)}
    kept = [
        file
        for real, file in files.items()
        if not (overlays and real.is_relative_to(overlays.resolve()) and real.stem.endswith(".afb"))
    ]
    if not kept:
        raise InputError(f"{', '.join(map(str, paths))}: no JPEG, PNG, BMP or TIFF images")
    return kept


def pixel_size_um(file: Path, given: float | None) -> float:
    um_per_px = given or stored_um_per_px(file)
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


def detect_all(job: Job) -> Iterator[tuple[Path, list[Detection] | InputError]]:
    """In the files' order. A file that cannot be used gives its error, and stops no other."""
    if job.um_per_px or not any(map(stored_um_per_px, job.files)):
        pixel_size_um(job.files[0], job.um_per_px)  # one message serves for all
    threads = min(cv2.getNumberOfCPUs(), len(job.files), _MOST_THREADS)
    detector = Detector(job.model, threads=int(threads > 1))
    root = (
        Path(os.path.commonpath([file.resolve().parent for file in job.files]))
        if job.overlays
        else Path()
    )

    def detect(file: Path) -> tuple[Path, list[Detection] | InputError]:
        try:
            pixels = read_rgb(file, colour_needed=True)
            found = detector(pixels, pixel_size_um(file, job.um_per_px))
        except InputError as error:
            return file, error
        weakest = 1 if job.min_score is None else job.min_score
        found = [each for each in found if each.accepted or each.score >= weakest]
        if job.overlays:
            copy = job.overlays / f"{file.resolve().relative_to(root)}.afb.jpg"
            copy.parent.mkdir(parents=True, exist_ok=True)
            boxes = [(each.box_px, each.accepted) for each in found]
            copy.write_bytes(encode(draw_boxes(pixels, boxes), ".jpg"))
        return file, found

    waiting: deque[Future] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for file in job.files:
            waiting.append(pool.submit(detect, file))
            if len(waiting) > 2 * threads:
                yield waiting.popleft().result()
        yield from (each.result() for each in waiting)
