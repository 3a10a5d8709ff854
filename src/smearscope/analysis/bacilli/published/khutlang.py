"""Detect as Khutlang et al. 2010 do: classify pixels, then the objects that they form."""

from collections.abc import Sequence
from typing import Literal

import cv2
import numpy as np

from smearscope.analysis.bacilli.finding import Detection, Scoring
from smearscope.analysis.bacilli.methods import ObjectClassifier, PixelClassifier, Rule
from smearscope.analysis.bacilli.published import classifiers, descriptors
from smearscope.analysis.bacilli.published.bodies import Body, as_detections, find_bodies
from smearscope.analysis.bacilli.stain import local_density
from smearscope.analysis.model_files import Array

_LEVELS, _LEAST_DENSITY, _DENSITY_STEP = 64, -0.3, 0.022


class KhutlangModel(Scoring):
    """Stores the classifiers as their training tables, from which scikit-learn refits them."""

    method: Literal["khutlang"] = "khutlang"
    pixels: Array
    pixel_truth: Array
    pixel_classifiers: tuple[PixelClassifier, ...]
    rule: Rule
    prior_odds: float  # that a pixel is a bacillus's
    mean: Array  # of each feature
    mapping: Array  # normalises the features, and then selects or Fisher-maps them
    objects: Array  # as mapped
    object_truth: Array
    classifier: ObjectClassifier
    setting: float


def smooth_density(working: np.ndarray) -> np.ndarray:
    return cv2.GaussianBlur(local_density(working), (0, 0), 0.7)


class Segmenter:
    """Finds stained bodies. Every colour is classified once, so a pixel costs one look-up."""

    def __init__(
        self,
        pixels: np.ndarray,
        truth: np.ndarray,
        names: Sequence[PixelClassifier],
        rule: Rule,
        prior_odds: float,
    ) -> None:
        colours = np.indices((_LEVELS,) * 3).reshape(3, -1).T * _DENSITY_STEP + _LEAST_DENSITY
        posteriors = [classifiers.fit(name, pixels, truth)(colours) for name in names]
        posteriors = [prior_odds * each / (prior_odds * each + 1 - each) for each in posteriors]
        self._is_bacillus = classifiers.combine(posteriors, rule) > 0.5

    def mask(self, density: np.ndarray) -> np.ndarray:
        steps = np.clip((density - _LEAST_DENSITY) / _DENSITY_STEP + 0.5, 0, _LEVELS - 1)
        red, green, blue = (each.astype(np.int32) for each in cv2.split(steps))
        return self._is_bacillus[(red * _LEVELS + green) * _LEVELS + blue]

    def __call__(self, working: np.ndarray) -> list[Body]:
        density = smooth_density(working)
        return find_bodies(self.mask(density), density, split=True)


class Khutlang:
    """Finds bacilli by Khutlang's method."""

    def __init__(self, model: KhutlangModel) -> None:
        self.model = m = model
        self._segment = Segmenter(
            m.pixels, m.pixel_truth, m.pixel_classifiers, m.rule, m.prior_odds
        )
        self._classify = classifiers.fit(m.classifier, m.objects, m.object_truth, m.setting)

    def __call__(self, working: np.ndarray, level: np.ndarray) -> tuple[list[Detection], None]:
        if not (bodies := self._segment(working)):
            return [], None
        chances = self._classify(
            (descriptors.measure(bodies) - self.model.mean) @ self.model.mapping
        )
        scores = self.model.score(classifiers.log_odds(chances))
        return as_detections(bodies, scores, self.model.accept_score), None


def load(content: bytes, threads: int) -> Khutlang:
    return Khutlang(KhutlangModel.model_validate_json(content))
