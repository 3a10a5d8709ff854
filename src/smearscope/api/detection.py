"""Finds the bacilli in one image, for `smearscope.detect`."""

import warnings
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from smearscope.analysis.bacilli.custom import DetectorFunction
from smearscope.analysis.bacilli.files import checked_pixel_size_um, examine_picture, pixel_size_um
from smearscope.analysis.bacilli.finding import Detection
from smearscope.analysis.bacilli.jobs import Examiner
from smearscope.analysis.bacilli.methods import Method
from smearscope.analysis.images import as_rgb, read_rgb
from smearscope.assays.afb import advice
from smearscope.errors import InputError


def detect(
    image: np.ndarray | Path | str,
    um_per_px: float | None = None,
    *,
    min_score: float = 1,
    method: Method | None = None,
    model: Path | str | None = None,
    detector: DetectorFunction | str | None = None,
) -> list[Detection]:
    """Return the accepted bacilli and clumps in an RGB array or an image file, best first.

    Objects that are not accepted are listed too if they reach `min_score`. An image that is no
    Ziehl-Neelsen smear raises `InputError`, and one that is hard to read gives a warning.
    `detector` is a function of your own that finds the objects, in place of a model.
    """
    if isinstance(image, Path | str):
        name, pixels = str(image), read_rgb(Path(image), colour_needed=True)
        um_per_px = pixel_size_um(Path(image), um_per_px)
    elif um_per_px is None:
        raise InputError("An array records no pixel size. Give it as um_per_px.")
    else:
        name, pixels = "The image", as_rgb(image)
        checked_pixel_size_um(um_per_px, name)
    file = Path(model) if model else None
    if detector is None:
        examiner = _examiner(file, file.stat().st_mtime_ns if file else 0, method)
    else:
        examiner = Examiner.of(file, method, 1, detector)
    examined = examine_picture(replace(examiner, weakest=min_score), pixels, um_per_px, name)
    if (fault := examined.quality.fault) not in (None, "empty"):
        warnings.warn(
            f"{advice.fault_sentence(str(fault), 1, 1)} Counts in it mean little.", stacklevel=2
        )
    return examined.found


@lru_cache(2)
def _examiner(model: Path | None, changed_ns: int, method: Method | None) -> Examiner:
    return Examiner.of(model, method, 1)
