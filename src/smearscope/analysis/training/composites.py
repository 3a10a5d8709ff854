"""Real fields with known clumps, deposits and generated debris laid on them."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np
from scipy.spatial.distance import cdist

from smearscope.analysis.training.clumps import paste_clump, paste_deposit
from smearscope.analysis.training.examples import Example, Role, marked

_SIZES = (1, 1, 2, 2, 3, 3, 4, 6, 9, 14, 20)
_HALF_PX = 56
_TRIES = 12


def composites(
    labelled: Sequence[Example], generated: Sequence[Example], rng: np.random.Generator
) -> Iterator[Example]:
    rods = [rod for example in labelled for rod in example.rods]
    overlays = [example for example in generated if example.faint]
    for example in labelled if rods else ():
        pixels, marks = example.pixels.copy(), example.marks
        for x, y in rng.integers(0, pixels.shape[1::-1], (_TRIES, 2)):
            window = pixels[y : y + 2 * _HALF_PX, x : x + 2 * _HALF_PX]
            centre_px, taken_px = np.array([x, y]) + _HALF_PX, marks[:, :2]
            if window.shape[:2] != (2 * _HALF_PX,) * 2 or np.any(cdist([centre_px], taken_px) < 40):
                continue
            middle_px = np.full(2, _HALF_PX)
            if rng.random() < 0.5:
                window[:] = paste_deposit(window, rods[rng.integers(len(rods))], middle_px, rng)
                marks = np.r_[marks, marked(centre_px, Role.DECOY)]
            else:
                count = int(rng.choice(_SIZES))
                own = example.rods if len(example.rods) > 2 else rods
                window[:], places_px = paste_clump(window, own, middle_px, count, rng)
                marks = np.r_[
                    marks,
                    marked(np.add(places_px, (x, y)), Role.MEMBER if count > 1 else Role.SINGLE),
                ]
        yield Example(pixels, marks, complete=False)
        if overlays:
            overlay = overlays[rng.integers(len(overlays))]
            height, width = np.minimum(overlay.pixels.shape[:2], example.pixels.shape[:2])
            bodies = overlay.pixels[:height, :width] / overlay.level
            pixels = cv2.convertScaleAbs(example.pixels[:height, :width] * bodies)
            yield Example(pixels, np.r_[example.marks, overlay.marks], complete=False)
