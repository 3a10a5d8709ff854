"""From labelled images to a model file: both stages, calibrated on held-out groups."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np
import onnx

from smearscope.analysis.bacilli.detector import Detector
from smearscope.analysis.bacilli.files import pixel_size_um
from smearscope.analysis.bacilli.network import Network
from smearscope.analysis.bacilli.second_stage import METADATA_KEY, SecondStage
from smearscope.analysis.images import read_rgb
from smearscope.analysis.training.close_ups import fit_close_up
from smearscope.analysis.training.composites import composites
from smearscope.analysis.training.evaluation import Progress, judge_images
from smearscope.analysis.training.examples import Example, from_boxes, from_points
from smearscope.analysis.training.first_stage import fit_network
from smearscope.analysis.training.labels import LabelledImage
from smearscope.analysis.training.weighing import calibrate, fit_perceptron
from smearscope.errors import InputError

_FIRST_STAGE_SHARE = 0.375  # of the generated fields; the second stage meets the rest unseen
_SPARED_EVERY = 6  # one example in so many is kept from the close-up network, for the perceptron
_CLOSE_UP_SHARES = (0.38, 0.35, 0.07, 0.2)  # labelled, generated, negatives, composites
_PERCEPTRON_WEIGHTS = (1, 0.1, 1, 1)  # real images should settle what a score means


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
    tick = _ticker(progress, "Preparing images", len(images) + len(negatives) + generated_count)

    def gather(examples: Iterable[Example]) -> list[Example]:
        gathered = []
        for example in examples:
            gathered.append(example)
            tick()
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


def first_stage(material: Material, steps: int, seed: int, progress: Progress) -> bytes:
    generated = material.generated[: round(_FIRST_STAGE_SHARE * len(material.generated))]
    tick = _ticker(progress, "Training the network", steps)
    return fit_network(material.labelled, generated, material.negatives, steps, seed, tick)


def second_stage(
    network_onnx: bytes, material: Material, steps: int, seed: int, progress: Progress
) -> SecondStage:
    network, rng = Network(network_onnx), np.random.default_rng([seed, 1])
    sets = material.labelled, material.generated, material.negatives
    taught = [[each for n, each in enumerate(examples) if n % _SPARED_EVERY] for examples in sets]
    spared = [examples[::_SPARED_EVERY] for examples in sets]
    for part in (taught, spared):
        part.append(list(composites(part[0], part[1], rng)))
    shares = list(zip(taught, _CLOSE_UP_SHARES, strict=True))
    close_up = fit_close_up(
        network, shares, steps, seed, _ticker(progress, "Training close-ups", steps)
    )
    tick = _ticker(progress, "Weighing the evidence", sum(map(len, spared)))

    def weighted() -> Iterator[tuple[Example, float]]:
        for examples, weight in zip(spared, _PERCEPTRON_WEIGHTS, strict=True):
            for example in examples:
                yield example, weight
                tick()

    return fit_perceptron(network, close_up, weighted(), seed)


def save(
    network_onnx: bytes,
    stage: SecondStage,
    validation: Sequence[LabelledImage],
    out: Path,
    progress: Progress,
) -> None:
    """Calibrate and write the model. `out` is replaced only by a finished one."""
    model, draft = onnx.load_from_string(network_onnx), out.with_name(f".{out.name}.partial")

    def write(stage: SecondStage) -> None:
        onnx.helper.set_model_props(model, {METADATA_KEY: stage.model_dump_json()})
        draft.write_bytes(model.SerializeToString())

    try:
        write(stage)
        write(calibrate(stage, judge_images(Detector(draft), validation, progress)))
        draft.replace(out)
    finally:
        draft.unlink(missing_ok=True)


def _ticker(progress: Progress, step: str, total: int) -> Callable[[], None]:
    done = count(1)
    return lambda: progress(step, next(done), total)


def _example(image: LabelledImage) -> Example:
    pixels = read_rgb(image.file, colour_needed=True)
    corners_px = image.boxes_px.reshape(-1, 2, 2)
    if np.any(corners_px[:, 0] >= pixels.shape[1::-1]) or np.any(corners_px[:, 1] <= 0):
        raise InputError(f"{image.file}: a box lies outside the image; was the image resized?")
    return from_boxes(pixels, image.um_per_px, image.boxes_px, image.labels)
