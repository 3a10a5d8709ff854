"""The default method: the network proposes, and the second stage decides."""

import numpy as np

from smearscope.analysis.bacilli.candidates import find_candidates, in_the_middle
from smearscope.analysis.bacilli.finding import Detection
from smearscope.analysis.bacilli.network import Network
from smearscope.analysis.bacilli.second_stage import METADATA_KEY, Evidence, SecondStage


class TwoStages:
    def __init__(self, onnx: bytes, threads: int) -> None:
        self._network = Network(onnx, threads)
        self.model = SecondStage.model_validate_json(self._network.metadata[METADATA_KEY])
        self._evidence = Evidence(self.model.close_up_onnx)

    def __call__(
        self, working: np.ndarray, level: np.ndarray
    ) -> tuple[list[Detection], np.ndarray]:
        maps = self._network(working, level)
        found = find_candidates(maps)
        if len(found) == 0:
            return [], maps.density
        scores, clustered = self.model.judge(self._evidence(maps, found))
        counts = np.where(
            found["is_cluster"] | clustered, np.maximum(np.rint(found["bacilli"]), 1), 1
        )
        # A peak beside a stronger one is a rod of the same clump, and must not count it again.
        counts[np.any(found["rival_px"], axis=1)] = 1
        return [
            Detection(
                float(each["x_px"]),
                float(each["y_px"]),
                tuple(each["box_px"].tolist()),
                score,
                "cluster" if cluster or count > 1 else "single",
                int(count),
                score >= self.model.accept_score,
            )
            for each, score, cluster, count in zip(
                found, scores.tolist(), clustered, counts, strict=True
            )
        ], maps.density

    def embed(self, crop: np.ndarray) -> np.ndarray:
        """What the perceptron makes of the object in the middle, as a unit vector."""
        maps = self._network(crop)
        hidden = self.model.hidden(self._evidence(maps, in_the_middle(maps, crop.shape[1::-1])))[0]
        return hidden / np.linalg.norm(hidden)
