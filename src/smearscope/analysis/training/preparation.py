"""Read the images that a detector learns from, and bring them to the working scale."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from smearscope.analysis.bacilli.files import pixel_size_um
from smearscope.analysis.images import read_rgb
from smearscope.analysis.training.examples import Example, TrainingSets, from_boxes, from_points
from smearscope.analysis.training.labels import LabelledImage
from smearscope.errors import InputError
from smearscope.progress import Progress, ticker


def prepare(
    images: Sequence[LabelledImage],
    negatives: Sequence[Path],
    um_per_px: float | None,
    generated: Iterable[Example],
    generated_count: int,
    progress: Progress,
) -> TrainingSets:
    """Read the labelled and the bacillus-free images, and collect the generated ones."""
    tick = ticker(progress, "Preparing images", len(images) + len(negatives) + generated_count)

    def gather(examples: Iterable[Example]) -> list[Example]:
        gathered = []
        for example in examples:
            gathered.append(example)
            tick()
        return gathered

    nothing = np.empty((0, 2)), np.empty(0)
    return TrainingSets(
        labelled=gather(map(_example, images)),
        negatives=gather(
            from_points(read_rgb(file), pixel_size_um(file, um_per_px), *nothing)
            for file in negatives
        ),
        generated=gather(generated),
    )


def _example(image: LabelledImage) -> Example:
    pixels = image.pixels()
    corners_px = image.boxes_px.reshape(-1, 2, 2)
    if np.any(corners_px[:, 0] >= pixels.shape[1::-1]) or np.any(corners_px[:, 1] <= 0):
        raise InputError(f"{image.file}: a box lies outside the image; was the image resized?")
    return from_boxes(pixels, image.um_per_px, image.boxes_px, image.labels)
