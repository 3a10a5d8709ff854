"""From labelled images to the default method's two stages."""

from collections.abc import Iterator

import numpy as np
import onnx

from smearscope.analysis.bacilli.network import Network
from smearscope.analysis.bacilli.second_stage import METADATA_KEY, SecondStage
from smearscope.analysis.training.close_ups import fit_close_up
from smearscope.analysis.training.composites import composites
from smearscope.analysis.training.examples import Example
from smearscope.analysis.training.first_stage import fit_network
from smearscope.analysis.training.material import Material
from smearscope.analysis.training.weighing import fit_perceptron
from smearscope.progress import Progress, ticker

_FIRST_STAGE_SHARE = 0.375  # of the generated fields; the second stage meets the rest unseen
_SPARED_EVERY = 6  # one example in so many is kept from the close-up network, for the perceptron
_CLOSE_UP_SHARES = (0.38, 0.35, 0.07, 0.2)  # labelled, generated, negatives, composites
_PERCEPTRON_WEIGHTS = (1, 0.1, 1, 1)  # real images should settle what a score means


def first_stage(material: Material, steps: int, seed: int, progress: Progress) -> bytes:
    generated = material.generated[: round(_FIRST_STAGE_SHARE * len(material.generated))]
    tick = ticker(progress, "Training the network", steps)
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
        network, shares, steps, seed, ticker(progress, "Training close-ups", steps)
    )
    tick = ticker(progress, "Weighing the evidence", sum(map(len, spared)))

    def weighted() -> Iterator[tuple[Example, float]]:
        for examples, weight in zip(spared, _PERCEPTRON_WEIGHTS, strict=True):
            for example in examples:
                yield example, weight
                tick()

    return fit_perceptron(network, close_up, weighted(), seed)


def with_second_stage(network_onnx: bytes, stage: SecondStage) -> bytes:
    model = onnx.load_from_string(network_onnx)
    onnx.helper.set_model_props(model, {METADATA_KEY: stage.model_dump_json()})
    return model.SerializeToString()
