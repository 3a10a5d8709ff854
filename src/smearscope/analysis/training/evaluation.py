"""How a model does on labelled images: figures, a precision-recall plot and its worst errors."""

import json
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from smearscope.analysis.bacilli.detector import Detector
from smearscope.analysis.overlay import crop
from smearscope.analysis.training import scoring
from smearscope.analysis.training.labels import LabelledImage
from smearscope.progress import Progress

_WORST = 24  # of each kind
_COLUMNS = 8
_CROP_UM = 11


def judge_images(
    detector: Detector, images: Sequence[LabelledImage], progress: Progress
) -> list[scoring.Judged]:
    found = []
    for image in images:
        found.append(detector(image.pixels(), image.um_per_px))
        progress("Evaluating", len(found), len(images))
    return scoring.judge(images, found)


def evaluate(
    detector: Detector, images: Sequence[LabelledImage], out: Path, progress: Progress
) -> dict[str, Any]:
    """Writes figures.json, precision-recall.png and worst-errors.png into `out`."""
    out.mkdir(parents=True, exist_ok=True)
    judged, accept_score = (
        judge_images(detector, images, progress),
        detector.accept_score,
    )
    spans, resampled = scoring.intervals(judged, accept_score)
    summary = {
        "model": detector.version,
        "accept_score": accept_score,
        "images": len(images),
        "singles": sum(image.labels.count("single") for image in images),
        "resampled": resampled,
        "figures": {
            name: {"value": round(value, 3), "interval_95": [round(end, 3) for end in spans[name]]}
            for name, value in scoring.figures(judged, accept_score).items()
        },
    }
    (out / "figures.json").write_text(json.dumps(summary, indent=2), encoding="utf-8")
    _plot(judged, accept_score).savefig(out / "precision-recall.png")
    _contact_sheet(judged, accept_score).savefig(out / "worst-errors.png")
    return summary


def _plot(judged: Sequence[scoring.Judged], accept_score: float) -> Figure:
    _, precision, recall = scoring.curve(judged)
    at = scoring.figures(judged, accept_score)
    figure = Figure((5.5, 5), dpi=120, layout="constrained")
    axes = figure.add_subplot(
        xlabel="Recall", ylabel="Precision", xlim=(0, 1), ylim=(0, 1.02), title="Single bacilli"
    )
    axes.plot(recall, precision, label=f"Average precision {at['ap']:.3f}")
    axes.plot(at["recall"], at["precision"], "o", label=f"Accepted from {accept_score:.2f}")
    axes.grid(alpha=0.3)
    axes.legend(loc="lower left")
    return figure


def _contact_sheet(judged: Sequence[scoring.Judged], accept_score: float) -> Figure:
    false = [
        (found.score, found.x_px, found.y_px, each.image)
        for each in judged
        for found, hit in zip(each.detections, each.hits, strict=True)
        if not hit and found.score >= accept_score
    ]
    missed = [
        (score, (box[0] + box[2]) / 2, (box[1] + box[3]) / 2, each.image)
        for each in judged
        for score, box, label in zip(
            each.box_scores, each.image.boxes_px, each.image.labels, strict=True
        )
        if label in ("single", "cluster") and score < accept_score
    ]
    figure, read = (
        Figure((12, 10.5), dpi=110, layout="constrained"),
        lru_cache(4)(LabelledImage.pixels),
    )
    for half, title, errors in zip(
        figure.subfigures(2, squeeze=False).flat,
        (f"Accepted, but not boxed: {len(false)}", f"Boxed, but not accepted: {len(missed)}"),
        (sorted(false, key=lambda each: -each[0]), sorted(missed, key=lambda each: each[0])),
        strict=True,
    ):
        half.suptitle(f"{title} (worst first, each in the middle of its picture)")
        for index, (score, x_px, y_px, image) in enumerate(errors[:_WORST], 1):
            axes = half.add_subplot(_WORST // _COLUMNS, _COLUMNS, index, xticks=[], yticks=[])
            axes.imshow(crop(read(image), x_px, y_px, round(_CROP_UM / image.um_per_px)))
            axes.set_title(f"{image.file.name[-16:]}  {score:.2f}", fontsize=8, parse_math=False)
    return figure
