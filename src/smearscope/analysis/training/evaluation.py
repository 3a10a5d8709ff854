"""Measure a model on labelled images, and write its figures, its plot and its worst errors."""

import json
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from PIL import Image

from smearscope.analysis.bacilli.detector import Detector
from smearscope.analysis.overlay import crop
from smearscope.analysis.training import charts, scoring
from smearscope.analysis.training.labels import LabelledImage
from smearscope.progress import Progress

_WORST = 24  # of each kind
_CROP_UM = 11


def judge_images(
    detector: Detector, images: Sequence[LabelledImage], progress: Progress
) -> list[scoring.Judged]:
    """Run the detector on each image, and match what it finds with the boxes."""
    found = []
    for image in images:
        found.append(detector(image.pixels(), image.um_per_px))
        progress("Evaluating", len(found), len(images))
    return scoring.judge(images, found)


def evaluate(
    detector: Detector, images: Sequence[LabelledImage], out: Path, progress: Progress
) -> dict[str, Any]:
    """Write figures.json, precision-recall.png and worst-errors.png into `out`."""
    out.mkdir(parents=True, exist_ok=True)
    judged, accept_score = judge_images(detector, images, progress), detector.accept_score
    figures = scoring.figures(judged, accept_score)
    spans, resampled = scoring.intervals(judged, accept_score)
    summary = {
        "model": detector.version,
        "accept_score": accept_score,
        "images": len(images),
        "singles": sum(image.labels.count("single") for image in images),
        "resampled": resampled,
        "figures": {
            name: {"value": round(value, 3), "interval_95": [round(end, 3) for end in spans[name]]}
            for name, value in figures.items()
        },
    }
    (out / "figures.json").write_text(json.dumps(summary, indent=2), encoding="utf-8")
    _, precision, recall = scoring.curve(judged)
    charts.precision_recall(precision, recall, figures, accept_score).save(
        out / "precision-recall.png"
    )
    _worst_errors(judged, accept_score).save(out / "worst-errors.png")
    return summary


def _worst_errors(judged: Sequence[scoring.Judged], accept_score: float) -> Image.Image:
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
    read = lru_cache(4)(LabelledImage.pixels)
    sections = {
        "Accepted, but not boxed": sorted(false, key=lambda each: -each[0]),
        "Boxed, but not accepted": sorted(missed, key=lambda each: each[0]),
    }
    return charts.contact_sheet(
        {
            f"{title}: {len(errors)} (worst first, each in the middle of its picture)": [
                (
                    crop(read(image), x_px, y_px, round(_CROP_UM / image.um_per_px)),
                    f"{image.file.name[-16:]}  {score:.2f}",
                )
                for score, x_px, y_px, image in errors[:_WORST]
            ]
            for title, errors in sections.items()
        }
    )
