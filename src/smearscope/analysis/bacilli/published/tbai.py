"""Detect as TB-AI does (Xiong et al. 2018): a patch network, filtered by a random forest."""

from typing import Literal

import cv2
import numpy as np
from skimage.measure import regionprops

from smearscope.analysis.bacilli.finding import Detection, Scoring
from smearscope.analysis.bacilli.network import log_ratio
from smearscope.analysis.bacilli.published import descriptors
from smearscope.analysis.bacilli.published.bodies import Body, as_detections
from smearscope.analysis.bacilli.stain import local_density, redness
from smearscope.analysis.model_files import Array, open_session

PATCH_PX, STEP_PX = 32, 16
_FAINTEST = 0.1  # weaker patches are not even listed
_REACH_PX = 22  # from a rod's reddest point to its end
_BODY_SHARE = 0.45  # of that point's redness
_LEAST_BODY_PX = 8
NODE = np.dtype([("feature", "u1"), ("threshold", "f4"), ("next", "i4", 2), ("chance", "f2")])


class TbaiModel(Scoring):
    """Stores the patch network and the forest."""

    method: Literal["tbai"] = "tbai"
    network_onnx: bytes
    nodes: Array  # of all the trees; a leaf leads to itself
    roots: Array


class Patches:
    """Runs the patch network. It has no padding, so one pass gives every window's own answer."""

    def __init__(self, onnx: bytes, threads: int) -> None:
        self._session = open_session(onnx, threads)

    def chances(self, working: np.ndarray, level: np.ndarray) -> np.ndarray:
        """Return the probability map. Each cell is the middle `STEP_PX` square of its window."""
        rim, (rows, columns) = (PATCH_PX - STEP_PX) // 2, -np.array(working.shape[:2]) % STEP_PX
        padded = cv2.copyMakeBorder(
            working, rim, rim + rows, rim, rim + columns, cv2.BORDER_REFLECT
        )
        return self._session.run(None, {"log_image": log_ratio(padded, level)[None]})[0][0, 0]

    def __call__(self, working: np.ndarray, level: np.ndarray) -> tuple[list[Body], np.ndarray]:
        """Return the reddest body in each likely patch, and the rows that the forest sees."""
        chances, density = self.chances(working, level), local_density(working)
        red, labels = redness(density), np.zeros(working.shape[:2], np.int32)
        likely = np.argwhere(chances > _FAINTEST)
        likely = likely[np.argsort(-chances[*likely.T], kind="stable")]
        for number, (top, left) in enumerate(likely * STEP_PX, 1):
            cell = red[top : top + STEP_PX, left : left + STEP_PX]
            peak = np.add(np.unravel_index(cell.argmax(), cell.shape), (top, left))
            if not labels[*peak] and red[*peak] > 0:
                corner = np.maximum(peak - _REACH_PX, 0)
                near = tuple(map(slice, corner, peak + _REACH_PX))
                stained = (red[near] > _BODY_SHARE * red[*peak]) & (labels[near] == 0)
                parts = cv2.connectedComponents(stained.astype(np.uint8))[1]
                labels[near][parts == parts[*peak - corner]] = number
        bodies = [
            each for each in regionprops(labels, density) if each.num_pixels >= _LEAST_BODY_PX
        ]
        if not bodies:
            return [], np.empty((0, 2 + descriptors.WIDTH))
        cells = likely[[body.label - 1 for body in bodies]].T
        around = cv2.blur(chances, (3, 3))[*cells]
        return bodies, np.c_[chances[*cells], around, descriptors.measure(bodies)]


def forest_chances(nodes: np.ndarray, roots: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return the forest's chance that each row is a bacillus."""
    at, before = np.tile(roots, (len(rows), 1)), None
    for _ in nodes:  # no path is longer
        before, here = at, nodes[at]
        higher = np.take_along_axis(rows, here["feature"], axis=1) > here["threshold"]
        if np.array_equal(at := nodes["next"][at, higher.astype(int)], before):
            break
    return nodes["chance"][at].mean(axis=1, dtype=float)


class Tbai:
    """Finds bacilli by TB-AI's method."""

    def __init__(self, model: TbaiModel, threads: int) -> None:
        self.model, self._patches = model, Patches(model.network_onnx, threads)

    def __call__(self, working: np.ndarray, level: np.ndarray) -> tuple[list[Detection], None]:
        bodies, rows = self._patches(working, level)
        second = forest_chances(self.model.nodes, self.model.roots, rows)
        # The forest can only take away: a patch under 0.5 stays under it.
        scores = np.where(rows[:, 0] > 0.5, second, second * rows[:, 0])
        return as_detections(bodies, scores, self.model.accept_score), None


def load(content: bytes, threads: int) -> Tbai:
    return Tbai(TbaiModel.model_validate_json(content), threads)
