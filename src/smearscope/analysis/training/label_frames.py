"""Move boxes onto the upright image, from the picture on which they were drawn.

Some labelling programs ignore a photo's orientation tag, and images are often resized afterwards.
"""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from smearscope.analysis import raster
from smearscope.analysis.images import read_header, read_rgb
from smearscope.analysis.input_warnings import Note, listed
from smearscope.analysis.training.label_formats import RawBox
from smearscope.errors import InputError

_TRIAL_IMAGES, _CLEARLY_BETTER = 12, 1.4


def upright_boxes(labels: Mapping[Path, Sequence[RawBox]], note: Note) -> dict[Path, np.ndarray]:
    """Return each image's boxes as rows of x0, y0, x1 and y1, in its upright pixels."""
    readings = {image: _readings(image, boxes) for image, boxes in labels.items() if boxes}
    # A half turn changes no size, and some formats state none. Only the pixels can tell then.
    doubtful = [image for image, each in readings.items() if len(each) == 2]
    trials = [_contrasts(image, readings[image]) for image in doubtful[:_TRIAL_IMAGES]]
    upright, stored = np.sum([(0, 0), *trials], axis=0)
    usual = "stored" if stored > _CLEARLY_BETTER * upright else "upright"
    chosen = {
        image: usual if usual in each else next(iter(each)) for image, each in readings.items()
    }
    if turned := [image.name for image, frame in chosen.items() if frame == "stored"]:
        note(f"Turned the boxes that were drawn before the photo was turned: {listed(turned)}.")
    resized = [image.name for image in readings if _is_resized(image, labels[image][0])]
    if resized:
        note(f"Scaled the boxes that were drawn on a copy of another size: {listed(resized)}.")
    return {image: readings[image][frame] for image, frame in chosen.items()}


def _readings(image: Path, boxes: Sequence[RawBox]) -> dict[str, np.ndarray]:
    """Return the boxes under each assumption that fits: drawn on it "upright", or as "stored"."""
    header, stated = read_header(image), boxes[0].frame_px
    frames = {"upright": header.upright_size_px}
    frames |= {"stored": header.size_px} if header.orientation > 1 else {}
    readings, stray = {}, None
    for name, (width, height) in frames.items():
        if stated and not math.isclose(stated[0] / stated[1], width / height, rel_tol=0.01):
            continue
        corners = np.array([box.box_px for box in boxes], float).reshape(-1, 2, 2)
        corners *= np.divide(
            (width, height), (1, 1) if boxes[0].in_shares else stated or (width, height)
        )
        outside = np.any((corners[:, 0] > (width, height)) | (corners[:, 1] < 0), axis=1)
        if outside.any():
            stray = stray or boxes[outside.argmax()]
            continue
        if name == "stored":
            corners = np.sort(raster.upright_points(corners, header), axis=1)
        readings[name] = corners.reshape(-1, 4)
    if readings:
        return readings
    size = "{} x {} pixels".format(*header.upright_size_px)
    if stray or not stated:
        raise InputError(
            f"{(stray or boxes[0]).source}: the box lies outside {image.name}, of {size}"
        )
    raise InputError(
        f"{boxes[0].source}: drawn on an image of {stated[0]:g} x {stated[1]:g} pixels, but "
        f"{image.name} has {size}. Was it turned or cropped afterwards?"
    )


def _is_resized(image: Path, box: RawBox) -> bool:
    return box.frame_px is not None and max(box.frame_px) != max(read_header(image).size_px)


def _contrasts(image: Path, readings: Mapping[str, np.ndarray]) -> tuple[float, float]:
    """Return how far red stands out within the boxes, if they are upright and if as stored."""
    pixels = read_rgb(image)

    def contrast(box_px: np.ndarray) -> float:
        x0, y0, x1, y1 = np.maximum(box_px, 0).astype(int)
        logs = np.log(pixels[y0:y1, x0:x1] + 8.0)
        redness = logs[..., 0] - logs[..., 1]
        return float(np.percentile(redness, 97) - np.median(redness)) if redness.size else 0

    return sum(map(contrast, readings["upright"])), sum(map(contrast, readings["stored"]))
