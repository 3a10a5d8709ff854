"""Detect as Jadhav et al. 2011 do: colour thresholds, then Hu's moments in fuzzy sets."""

from typing import Literal

import cv2
import numpy as np
from scipy.ndimage import binary_fill_holes

from smearscope.analysis.bacilli.finding import Detection, Scoring
from smearscope.analysis.bacilli.published import descriptors
from smearscope.analysis.bacilli.published.bodies import Body, as_detections, find_bodies
from smearscope.analysis.bacilli.stain import local_density, redness
from smearscope.analysis.model_files import Array
from smearscope.frozen import Frozen

_CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


class Thresholds(Frozen):
    least_redness: float
    most_red_share: float  # of the light absorbed in green; dirt and nuclei absorb red too


class JadhavModel(Scoring):
    """Stores the colour thresholds, and each class's Gaussian fuzzy sets."""

    method: Literal["jadhav"] = "jadhav"
    thresholds: Thresholds
    means: Array  # of the seven moments: a row for other objects, and one for bacilli
    deviations: Array


def coloured(density: np.ndarray, red: np.ndarray, thresholds: Thresholds) -> np.ndarray:
    """Mark the pixels that pass the colour thresholds."""
    pure = density[..., 0] < thresholds.most_red_share * density[..., 1]
    return (red > thresholds.least_redness) & pure


def segment(working: np.ndarray, thresholds: Thresholds) -> list[Body]:
    """Return the stained bodies, filled in and dilated once, which joins a beaded rod."""
    density = local_density(working)
    within = binary_fill_holes(coloured(density, redness(density), thresholds))
    return find_bodies(cv2.dilate(within.astype(np.uint8), _CROSS), density)


def memberships(moments: np.ndarray, means: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    """Return each object's mean membership of each class."""
    return np.exp(-0.5 * ((moments[:, None] - means) / deviations) ** 2).mean(axis=2)


class Jadhav:
    """Finds bacilli by Jadhav's method."""

    def __init__(self, model: JadhavModel) -> None:
        self.model = model

    def __call__(self, working: np.ndarray, level: np.ndarray) -> tuple[list[Detection], None]:
        if not (bodies := segment(working, self.model.thresholds)):
            return [], None
        moments = descriptors.measure(bodies, [descriptors.hu])
        other, bacillus = memberships(moments, self.model.means, self.model.deviations).T + 1e-3
        scores = self.model.score(np.log(bacillus / other))
        return as_detections(bodies, scores, self.model.accept_score), None


def load(content: bytes, threads: int) -> Jadhav:
    return Jadhav(JadhavModel.model_validate_json(content))
