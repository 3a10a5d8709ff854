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
from smearscope.analysis.training.examples import TrainingSets
from smearscope.analysis.training.labels import LabelledImage
from smearscope.analysis.training.published import jadhav, khutlang, tbai
from smearscope.atomic_files import replacing
from smearscope.progress import Progress

# A larger share lets in specks and the gaps between nuclei, of which one spoils a negative slide.
_BOXED_SHARE_KEPT, _LEAST_PRECISION = 0.94, 0.6


def generated_count(method: Method, steps: int) -> int:
    """Return how many simulated fields to train on. The two simplest methods learn from none."""
    return {
        "network": min(max(steps * 3 // 20, 40), 6000),
        "tbai": min(max(steps // 16, 20), 1500),
    }.get(method, 0)


def write_model(
    method: Method,
    sets: TrainingSets,
    validation: Sequence[LabelledImage],
    choices: khutlang.Choices,
    steps: int,
    seed: int,
    out: Path,
    progress: Progress,
    batch_size: int = 32,
) -> None:
    """Train and calibrate a model. `out` is replaced only once it is finished."""
    model: Scoring
    encode: Callable[..., bytes] = _as_json
    if method == "network":
        network, model = recipe.train(sets, steps, batch_size, seed, progress)
        encode = partial(recipe.with_second_stage, network)
    elif method == "tbai":
        model = tbai.train(sets, steps, seed, progress)
    elif method == "khutlang":
        model = khutlang.train(sets.labelled + sets.negatives, choices, seed, progress)
    else:
        model = jadhav.train(sets.labelled + sets.negatives, seed, progress)
    with replacing(out) as draft:
        draft.write_bytes(encode(model))
        if method != "tbai":  # whose paper fixes its threshold
            judged = judge_images(Detector(draft), validation, progress)
            calibration = fit_calibration(judged, at_best_f1=method != "network")
            draft.write_bytes(encode(model.model_copy(update={"calibration": calibration})))


def _as_json(model: Scoring) -> bytes:
    return model.model_dump_json().encode()


def fit_calibration(judged: Sequence[scoring.Judged], at_best_f1: bool) -> tuple[float, float]:
    """Return the slope and offset of the log odds that put a score of 0.5 where it should accept.

    People leave many true rods unboxed, and faint ones most of all, so accepting only where half
    of the objects are boxed would miss bacilli. The network accepts lower down if it needs to, to
    keep nearly all of the boxed bacilli. A published method accepts where its F1 is best.
    """
    scores, precision, recall = scoring.curve(judged)
    odds, hits = logit(np.clip(scores, 1e-6, 1 - 1e-6)), np.diff(recall, prepend=0) > 0
    if hits.all() or not hits.any():
        return 1, 0
    platt = LogisticRegression().fit(odds[:, None], hits)
    slope = max(platt.coef_.item(), 0.1)
    if at_best_f1:
        best = odds[np.argmax(precision * recall / (precision + recall + 1e-9))]
        return slope, float(1e-6 - slope * best)
    most_kept = odds[np.argmax(recall >= _BOXED_SHARE_KEPT * recall[-1])]
    lowest_safe = odds[precision >= _LEAST_PRECISION].min(initial=np.inf)
    half_boxed = -platt.intercept_.item() / slope
    return 1, float(1e-6 - min(max(most_kept, lowest_safe), half_boxed))
