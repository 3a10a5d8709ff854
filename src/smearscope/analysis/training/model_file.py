"""Train any method, calibrate it on held-out images, and write its model."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from scipy.special import logit
from sklearn.linear_model import LogisticRegression

from smearscope.analysis.bacilli.detector import Detector
from smearscope.analysis.bacilli.finding import Scoring
from smearscope.analysis.bacilli.methods import Method
from smearscope.analysis.training import recipe, scoring
from smearscope.analysis.training.evaluation import judge_images
from smearscope.analysis.training.labels import LabelledImage
from smearscope.analysis.training.material import Material
from smearscope.analysis.training.published import jadhav, khutlang, tbai
from smearscope.atomic_files import replacing
from smearscope.progress import Progress


def generated_count(method: Method, steps: int) -> int:
    """The papers' simpler classifiers have no room for the simulator's variety."""
    return {"network": min(max(steps // 4, 40), 6000), "tbai": min(max(steps // 16, 20), 1500)}.get(
        method, 0
    )


def write_model(
    method: Method,
    material: Material,
    validation: Sequence[LabelledImage],
    choices: khutlang.Choices,
    steps: int,
    seed: int,
    out: Path,
    progress: Progress,
) -> None:
    """`out` is replaced only by a finished model."""
    model: Scoring
    encode: Callable[..., bytes] = _as_json
    if method == "network":
        network = recipe.first_stage(material, steps, seed, progress)
        model = recipe.second_stage(network, material, steps * 3 // 4, seed, progress)
        encode = partial(recipe.with_second_stage, network)
    elif method == "tbai":
        sets = material.labelled, material.generated, material.negatives
        model = tbai.train(sets, steps, seed, progress)
    elif method == "khutlang":
        model = khutlang.train(material.labelled + material.negatives, choices, seed, progress)
    else:
        model = jadhav.train(material.labelled + material.negatives, seed, progress)
    with replacing(out) as draft:
        draft.write_bytes(encode(model))
        if method != "tbai":  # whose paper fixes its threshold
            judged = judge_images(Detector(draft), validation, progress)
            calibration = _calibration(judged, at_best_f1=method != "network")
            draft.write_bytes(encode(model.model_copy(update={"calibration": calibration})))


def _as_json(model: Scoring) -> bytes:
    return model.model_dump_json().encode()


def _calibration(judged: Sequence[scoring.Judged], at_best_f1: bool) -> tuple[float, float]:
    """Make a score the chance that a person would box the object.

    A weak method may never reach even odds, so its 0.5 is put where its F1 is best.
    """
    odds = logit(np.clip([f.score for each in judged for f in each.detections], 1e-6, 1 - 1e-6))
    hits = [hit for each in judged for hit in each.hits]
    if all(hits) or not any(hits):
        return 1, 0
    platt = LogisticRegression().fit(odds[:, None], hits)
    if not at_best_f1:
        return platt.coef_.item(), platt.intercept_.item()
    _, precision, recall = scoring.curve(judged)
    best = np.sort(odds)[::-1][np.argmax(precision * recall / (precision + recall + 1e-9))]
    slope = max(platt.coef_.item(), 0.1)
    return slope, float(1e-6 - slope * best)
