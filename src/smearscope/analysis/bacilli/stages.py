"""Run the default method, in which one network proposes candidates and another scores them."""

import json
from functools import partial

import numpy as np
from scipy.spatial.distance import cdist

from smearscope.analysis.bacilli.candidates import find_candidates
from smearscope.analysis.bacilli.close_up import CloseUp, CloseUpModel
from smearscope.analysis.bacilli.finding import Detection
from smearscope.analysis.bacilli.neighbours import is_crowded, supported_scores
from smearscope.analysis.bacilli.network import Network
from smearscope.analysis.bacilli.other_views import averaged_scores
from smearscope.analysis.bacilli.perceptron import Perceptron, PerceptronModel

METADATA_KEY = "smearscope"
_VIEW_REACH_PX = 18


class TwoStages:
    """Finds bacilli with a model file of the default method, in either stored format."""

    def __init__(self, onnx: bytes, threads: int) -> None:
        self._network = Network(onnx, threads)
        stored = self._network.metadata[METADATA_KEY]
        self._second_stage: CloseUp | Perceptron
        if json.loads(stored)["format_version"] == 1:
            self._second_stage = Perceptron(PerceptronModel.model_validate_json(stored))
        else:
            self._second_stage = CloseUp(CloseUpModel.model_validate_json(stored), threads)
        self.model = self._second_stage.model

    def __call__(
        self, working: np.ndarray, level: np.ndarray
    ) -> tuple[list[Detection], np.ndarray]:
        maps = self._network(working, level)
        found = find_candidates(maps, self._second_stage.peak_rules)
        if len(found) == 0:
            return [], maps.density
        found, scores, clustered = self._second_stage(maps, found)
        places_px, boxes_px = _places_px(found), found["box_px"]
        if isinstance(self._second_stage, CloseUp):
            if not is_crowded(scores):
                read = partial(self._read_views, self._second_stage, level)
                scores = averaged_scores(working, level, places_px, scores, clustered, read)
            scores = supported_scores(places_px, scores)
        bacilli = np.maximum(np.rint(self._second_stage.count_scale * found["bacilli"]), 1)
        counts = np.where(found["is_cluster"] | clustered, bacilli, 1)
        # A peak beside a stronger one is a rod of the same clump, and must not count it again.
        counts[np.any(found["rival_px"], axis=1)] = 1
        # Nor must a peak on a clump that is listed itself.
        for box_px in boxes_px[found["is_cluster"] & (scores >= self.model.accept_score)]:
            inside = np.all((places_px >= box_px[:2]) & (places_px <= box_px[2:]), axis=1)
            counts[inside & ~found["is_cluster"]] = 1
        return [
            Detection(
                float(each["x_px"]),
                float(each["y_px"]),
                tuple(each["box_px"].tolist()),
                score,
                "cluster" if cluster or count > 1 else "single",
                int(count),
                score >= self.model.accept_score,
                float(each["length_px"]),
            )
            for each, score, cluster, count in zip(
                found, scores.tolist(), clustered, counts, strict=True
            )
        ], maps.density

    def _read_views(
        self, close_up: CloseUp, level: np.ndarray, views: np.ndarray, middles_px: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the places and scores of the objects near the middles of some views."""
        maps = self._network(views, level)
        found = find_candidates(maps, close_up.peak_rules)
        found = found[cdist(_places_px(found), middles_px).min(axis=1) < _VIEW_REACH_PX]
        if len(found) == 0:
            return np.empty((0, 2)), np.empty(0)
        found, scores, _ = close_up(maps, found)
        return _places_px(found), scores


def _places_px(found: np.ndarray) -> np.ndarray:
    return np.c_[found["x_px"], found["y_px"]]
