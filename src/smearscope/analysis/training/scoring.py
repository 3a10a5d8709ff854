"""Match detections with a person's boxes, and give the figures with their intervals."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from smearscope.analysis.bacilli.finding import Detection
from smearscope.analysis.training.labels import LabelledImage

_RESAMPLES = 500
_LEAST_GROUPS = 8  # with fewer, images are resampled instead


@dataclass(frozen=True)
class Judged:
    """Holds one image's detections, matched with its boxes."""

    image: LabelledImage
    detections: list[Detection]  # those that are either hits or false
    hits: list[bool]
    box_scores: np.ndarray  # the best score that each box drew; 0 if none

    def scores_of(self, label: str) -> np.ndarray:
        return self.box_scores[np.array(self.image.labels, str) == label]


def judge(images: Sequence[LabelledImage], found: Sequence[list[Detection]]) -> list[Judged]:
    """Match detections with boxes. One hits a single if its centre lies inside, and only one can.

    Detections in cluster and unsure boxes count neither way. Where the labels have no cluster
    at all, clumps were left unboxed, and detected clusters are left out too.
    """
    clumps_boxed = any("cluster" in image.labels for image in images)
    return [
        _judge(image, [each for each in detections if clumps_boxed or each.kind == "single"])
        for image, detections in zip(images, found, strict=True)
    ]


def _judge(image: LabelledImage, detections: list[Detection]) -> Judged:
    low, high, labels = image.boxes_px[:, :2], image.boxes_px[:, 2:], np.array(image.labels, str)
    box_scores, kept, hits = np.zeros(len(labels)), [], []
    for each in sorted(detections, key=lambda each: -each.score):
        offset = np.abs((2 * np.array([each.x_px, each.y_px]) - low - high) / (high - low)).max(
            axis=1
        )
        free = np.flatnonzero((offset <= 1) & (labels == "single") & (box_scores == 0))
        neutral = (offset <= 1) & np.isin(labels, ("cluster", "unsure"))
        box_scores[neutral] = np.maximum(box_scores[neutral], each.score)
        if len(free):
            box_scores[free[offset[free].argmin()]] = each.score
        if len(free) or not neutral.any():
            kept.append(each)
            hits.append(len(free) > 0)
    return Judged(image, kept, hits, box_scores)


def curve(judged: Sequence[Judged]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return score, precision and recall, from the best detection down."""
    scores = np.array([each.score for image in judged for each in image.detections])
    order = np.argsort(-scores, kind="stable")
    hits = np.cumsum(np.array([hit for image in judged for hit in image.hits], int)[order])
    singles = sum(image.image.labels.count("single") for image in judged)
    return scores[order], hits / np.arange(1, len(hits) + 1), hits / max(singles, 1)


def figures(judged: Sequence[Judged], accept_score: float) -> dict[str, float]:
    """Return average precision, and the other figures at the score that accepts an object."""
    scores, precision, recall = curve(judged)
    accepted = int(np.sum(scores >= accept_score))
    p, r = (float(each[accepted - 1]) if accepted else 0 for each in (precision, recall))
    result = {
        "ap": float(precision @ np.diff(recall, prepend=0)),
        "precision": p,
        "recall": r,
        "f1": 2 * p * r / max(p + r, 1e-9),
    }
    clusters = np.concatenate([image.scores_of("cluster") for image in judged])
    return result | (
        {"cluster_recall": float(np.mean(clusters >= accept_score))} if len(clusters) else {}
    )


def intervals(judged: Sequence[Judged], accept_score: float) -> tuple[dict[str, list[float]], str]:
    """Return 95% bootstrap intervals, and what was resampled."""
    groups: dict[str, list[Judged]] = {}
    for each in judged:
        groups.setdefault(each.image.group, []).append(each)
    by_group = len(groups) >= _LEAST_GROUPS
    units = list(groups.values()) if by_group else [[each] for each in judged]
    draws = np.random.default_rng(0).integers(len(units), size=(_RESAMPLES, len(units)))
    samples = [figures([each for i in draw for each in units[i]], accept_score) for draw in draws]
    return {
        name: np.percentile([each[name] for each in samples if name in each], (2.5, 97.5)).tolist()
        for name in figures(judged, accept_score)
    }, "groups" if by_group else "images"
