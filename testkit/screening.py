"""Simulated rigs that screen, and the truth about what they searched."""

from contextlib import contextmanager
from unittest.mock import patch

import numpy as np

from smearscope.assays.afb.screener import BacillusScreener
from smearscope.scope.settings_files import read_toml, shipped
from smearscope.simulators.geometry import SmearGeometry
from smearscope.simulators.settings import SlideSettings
from testkit.rigs import QUICK

IN_FOCUS_UM = {"40x": 0.8, "20x": 1.4}
_READABLE_THICKNESS = 5  # a well-made smear has 1


def screening_rig(objective):
    return read_toml(shipped(f"simulated-{objective}"))


def binned(objective=None):
    """Return the change that gives a rig the same views from a quarter of the pixels."""
    objectives = dict(QUICK["objectives"])
    if objective:
        um_per_px = screening_rig(objective)["objectives"]["screen"]["um_per_px"]
        objectives["screen"] = {"um_per_px": 2 * um_per_px}
    return {"objectives": objectives, "simulator": {"frame_px": QUICK["simulator"]["frame_px"]}}


def places_on_smear(count, seed, **slide):
    """Random places on the readable smear of the slide that these settings describe."""
    settings, rng = SlideSettings(seed=seed, **slide), np.random.default_rng([seed, 9])
    shape = SmearGeometry(settings)
    places_um = settings.centre_um + rng.uniform(-0.5, 0.5, (20 * count, 2)) * settings.size_um
    readable = (shape.cover(*places_um.T) > 0.5) & (
        shape.thickness(*places_um.T) < _READABLE_THICKNESS
    )
    return places_um[readable][:count]


@contextmanager
def watching_the_screen():
    """Gives a list that gains the number of each frame that the screen analyses."""
    numbers, analyse = [], BacillusScreener.analyse

    def noting(screener, frame, centre_um):
        numbers.append(frame.number)
        return analyse(screener, frame, centre_um)

    with patch.object(BacillusScreener, "analyse", noting):
        yield numbers


def share_screened(bench, numbers, places_um):
    """The shares of these places that a still frame showed at all, and showed in focus."""
    lens = next(each for each in bench.lenses if each.uncovered)
    half_um = np.multiply(bench.settings.frame_px, lens.um_per_px / 2) - 3
    shape, (shown, sharp) = bench.slide.geometry, np.zeros((2, len(places_um)), bool)
    heights_um = shape.heights_um(*places_um.T)
    for frame in map(bench.exposure, numbers):
        aside_um = places_um - frame.centre_um
        inside = np.all(np.abs(aside_um) < half_um, axis=1) & (not frame.moving)
        relief_um = (shape.height_um(*frame.centre_um) - heights_um) * bench.toward_slide
        defocus_um = frame.defocus_um + relief_um + lens.curvature_um(np.hypot(*aside_um.T))
        shown |= inside
        sharp |= inside & (np.abs(defocus_um) <= IN_FOCUS_UM[lens.label])
    return float(shown.mean()), float(sharp.mean())
