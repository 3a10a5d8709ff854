"""Tells tests and benchmarks what a scan's frames really showed."""

from collections.abc import Iterable

import numpy as np

from smearscope.simulators.bench import Bench
from smearscope.simulators.generated import GeneratedSlide

IN_FOCUS_UM = 0.4


def share_in_focus(bench: Bench, frame_numbers: Iterable[int]) -> float:
    """Return the share of these frames that were still and in focus."""
    shots = [bench.exposure(number) for number in frame_numbers]
    return float(np.mean([abs(s.defocus_um) <= IN_FOCUS_UM and not s.moving for s in shots]))


def bacilli_in(bench: Bench, frame_numbers: Iterable[int]) -> int:
    """Count the bacilli centred within these frames, on a generated slide."""
    if not isinstance(slide := bench.slide, GeneratedSlide):
        raise TypeError("only a generated slide knows its bacilli")
    half_um = np.array(bench.settings.frame_px) * bench.lenses[-1].um_per_px / 2
    count = 0
    for number in frame_numbers:
        centre_um = bench.exposure(number).centre_um
        (x0, y0), (x1, y1) = centre_um - half_um, centre_um + half_um
        count += int(np.count_nonzero(slide.bodies_in((x0, y0, x1, y1))["group_size"]))
    return count
