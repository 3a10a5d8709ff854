"""From labelled images to a model file: both stages, calibrated on held-out groups."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

import numpy as np
import onnx

from smearscope.analysis.bacilli.detector import METADATA_KEY, Detector, SecondStage
from smearscope.analysis.bacilli.files import pixel_size_um
from smearscope.analysis.bacilli.network import Network
from smearscope.analysis.images import read_rgb
from smearscope.analysis.training.crops import Crops
from smearscope.analysis.training.evaluation import Progress, judge_images
from smearscope.analysis.training.examples import Example, from_boxes, from_points
from smearscope.analysis.training.first_stage import fit_network
from smearscope.analysis.training.labels import LabelledImage
from smearscope.analysis.training.second_stage import View, calibrate, fit_second_stage, views
from smearscope.errors import InputError

_UNSEEN_SHARE = 0.25  # of the generated fields, kept for the second stage


@dataclass(frozen=True)
class Material:
    labelled: list[Example]
    generated: list[Example]
    negatives: list[Example]


def prepare(
    images: Sequence[LabelledImage],
    negatives: Sequence[Path],
    um_per_px: float | None,
    generated: Iterable[Example],
    generated_count: int,
    progress: Progress,
) -> Material:
    done, total = count(1), len(images) + len(negatives) + generated_count

    def gather(examples: Iterable[Example]) -> list[Example]:
        gathered = []
        for example in examples:
            gathered.append(example)
            progress("Preparing images", next(done), total)
        return gathered

    nothing = np.empty((0, 2)), np.empty(0)
    return Material(
        labelled=gather(map(_example, images)),
        negatives=gather(
            from_points(read_rgb(file), pixel_size_um(file, um_per_px), *nothing, faint=False)
            for file in negatives
        ),
        generated=gather(generated),
    )


def train(
    material: Material,
    validation: Sequence[LabelledImage],
    out: Path,
    steps: int,
    seed: int,
    progress: Progress,
) -> None:
    """`out` is replaced only by a finished model."""
    step = count(1)
    seen = round(len(material.generated) * (1 - _UNSEEN_SHARE))
    network = fit_network(
        material.labelled,
        material.generated[:seen],
        material.negatives,
        steps,
        seed,
        lambda loss: progress("Training the network", next(step), steps),
    )
    unseen = replace(material, generated=material.generated[seen:])
    finish(network, unseen, validation, out, seed, progress)


def finish(
    network: bytes,
    material: Material,
    validation: Sequence[LabelledImage],
    out: Path,
    seed: int,
    progress: Progress,
) -> None:
    """Add a calibrated second stage to a trained network."""
    rng, draft = np.random.default_rng([seed, 1]), out.with_name(f".{out.name}.partial")
    crops = Crops(material.labelled, material.generated, material.negatives, rng)
    examples = [*material.labelled, *material.generated, *material.negatives]

    def seen() -> Iterator[View]:
        for done, each in enumerate(views(examples, crops, rng), 1):
            yield from each
            progress("Second stage", done, len(examples))

    stage = fit_second_stage(Network(network), seen(), seed)
    try:
        _save(network, stage, draft)
        _save(network, calibrate(stage, judge_images(Detector(draft), validation, progress)), draft)
        draft.replace(out)
    finally:
        draft.unlink(missing_ok=True)


def _example(image: LabelledImage) -> Example:
    pixels = read_rgb(image.file)
    corners_px = image.boxes_px.reshape(-1, 2, 2)
    if np.any(corners_px[:, 0] >= pixels.shape[1::-1]) or np.any(corners_px[:, 1] <= 0):
        raise InputError(f"{image.file}: a box lies outside the image; was the image resized?")
    return from_boxes(pixels, image.um_per_px, image.boxes_px, image.labels)


def _save(network: bytes, stage: SecondStage, path: Path) -> None:
    model = onnx.load_from_string(network)
    onnx.helper.set_model_props(model, {METADATA_KEY: stage.model_dump_json()})
    path.write_bytes(model.SerializeToString())
