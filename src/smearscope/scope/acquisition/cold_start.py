"""Finding the smear and its focus, knowing only the search area and the usual height."""

from itertools import islice

import cv2
import numpy as np

from smearscope.analysis.sampling import spread
from smearscope.scope.acquisition.autofocus import Autofocus

_BLIND_SWEEPS = 2
_MOST_SWEEPS = 12
_OIL_PROBES = 15
_STAINED_DENSITY = 0.04
_BLIND_OIL_DEPTH_UM = 25  # past the usual height; with its doubt of 100 um, still clear of glass


def find_focus_dry(autofocus: Autofocus, places_um: np.ndarray) -> bool:
    """Sweep at the first places whatever they show, and then wherever a blurred smear shows."""
    focus, sweeps = autofocus.eye.microscope.rig.focus, 0
    reach_um = focus.search_um * focus.toward_slide
    for index in spread(places_um):
        x_um, y_um = places_um[index].tolist()
        if sweeps < _BLIND_SWEEPS or autofocus.eye.at(x_um, y_um, focus.slide_um).shows_smear:
            if autofocus.find(x_um, y_um, focus.slide_um - reach_um, focus.slide_um + reach_um):
                return True
            sweeps += 1
            if sweeps == _MOST_SWEEPS:
                break
    return False


def find_focus_in_oil(autofocus: Autofocus) -> bool:
    """Over bare glass nothing would stop the lens short of the slide, so go deep only over stain.

    Stain dims the light however far from focus it is.
    """
    rig = autofocus.eye.microscope.rig
    x0, y0, x1, y1 = rig.slide.search_area_um
    grid_um = np.stack(np.meshgrid(np.linspace(x0, x1, 7), np.linspace(y0, y1, 7)), -1)
    grid_um = grid_um.reshape(-1, 2)
    places_um = [
        (grid_um[index, 0], grid_um[index, 1]) for index in islice(spread(grid_um), _OIL_PROBES)
    ]
    places_um.append((x0, y0))  # likely to be bare
    far_um = rig.focus.slide_um - rig.focus.search_um * rig.focus.toward_slide
    light = [cv2.mean(autofocus.eye.at(*at, far_um).frame.pixels)[0] + 1 for at in places_um]
    density = np.log(max(light) / np.array(light))
    for index in np.argsort(np.abs(density - 0.4), kind="stable")[:3]:
        stained = density[index] > _STAINED_DENSITY
        depth_um = rig.focus.search_um if stained else _BLIND_OIL_DEPTH_UM
        near_um = rig.focus.slide_um + depth_um * rig.focus.toward_slide
        x_um, y_um = places_um[index]
        if autofocus.find(x_um, y_um, far_um, near_um):
            return True
    return False
