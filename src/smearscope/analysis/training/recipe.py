"""Train the default method's two stages, and store them in one file."""

import onnx

from smearscope.analysis.bacilli.close_up import CloseUpModel
from smearscope.analysis.bacilli.network import Network
from smearscope.analysis.bacilli.stages import METADATA_KEY
from smearscope.analysis.training.close_ups import fit_close_up
from smearscope.analysis.training.examples import TrainingSets
from smearscope.analysis.training.first_stage import fit_network
from smearscope.progress import Progress, ticker


def train(
    sets: TrainingSets, steps: int, batch_size: int, seed: int, progress: Progress
) -> tuple[bytes, CloseUpModel]:
    """Train each stage for so many steps. Return the first as ONNX, and the second."""
    tick = ticker(progress, "Training the network", steps)
    network = fit_network(sets, steps, batch_size, seed, tick)
    tick = ticker(progress, "Training close-ups", steps)
    close_up = fit_close_up(Network(network, threads=1), sets, steps, 2 * batch_size, seed, tick)
    return network, CloseUpModel(close_up_onnx=close_up)


def with_second_stage(network_onnx: bytes, stage: CloseUpModel) -> bytes:
    """Return the model file: the first stage, with the second in its metadata."""
    model = onnx.load_from_string(network_onnx)
    onnx.helper.set_model_props(model, {METADATA_KEY: stage.model_dump_json()})
    return model.SerializeToString()
