"""Trains the network that gives a cell's features, and stores its weights in ONNX."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx.numpy_helper import from_array, to_array
from safetensors import SafetensorError
from safetensors.numpy import load

from smearscope.analysis.cells.cell import Cell
from smearscope.analysis.cells.embedding import VIEW
from smearscope.analysis.training.cells.convnext import FeatureNet
from smearscope.analysis.training.cells.fine_tuning import fine_tune
from smearscope.analysis.training.cells.variation import VariedCells
from smearscope.analysis.training.net import export, training_device
from smearscope.errors import InputError

Weights = Mapping[str, np.ndarray]
_RATE, _PAIRS = 2.5e-4, 12
_LEAST_PACKED = 20_000  # numbers in a layer; smaller layers keep their full precision


def fit_features(
    cells: Sequence[Cell],
    classes: np.ndarray,
    start: Weights | None,
    steps: int,
    seed: int,
    on_step: Callable[[], None],
) -> tuple[bytes, np.ndarray]:
    """Train the network from `start`, and return it as ONNX, with the last layer of `fine_tune`."""
    torch.manual_seed(seed)
    net, device = network_with(start), training_device()

    def shares_done() -> Iterator[float]:
        for step in range(steps):
            yield step / steps
            on_step()

    views = VariedCells(cells, VIEW.input_px, VIEW.diameters, device)
    labels = torch.tensor(classes).to(device)
    last_layer = fine_tune(net, views, labels, shares_done(), _PAIRS, _RATE)
    return as_onnx(net), last_layer


def network_with(weights: Weights | None) -> FeatureNet:
    """Return the network with these weights, or with random ones."""
    net = FeatureNet()
    if weights is not None:
        for name, own in net.state_dict().items():
            own.copy_(torch.tensor(weights[name]).reshape(own.shape))
    return net.eval()


def read_backbone(file: Path) -> Weights:
    """Return the weights in a safetensors file, or refuse one that is for another network."""
    try:
        network_with(weights := load(file.read_bytes()))
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}") from error
    except (SafetensorError, KeyError, RuntimeError) as error:
        raise InputError(f"{file}: not the model.safetensors of timm's convnext_femto") from error
    return weights


def as_onnx(net: FeatureNet) -> bytes:
    """Return the network as ONNX, with each weight of a large layer packed into one byte.

    The graph unpacks them once, when it is loaded. The file is then a quarter of the size.
    """
    shape = 3, VIEW.input_px, VIEW.input_px
    model = onnx.load_from_string(export(net, ["features"], shape, free_axes=[0], fold=False))
    graph, make_node = model.graph, onnx.helper.make_node
    for stored in [each for each in graph.initializer if np.prod(each.dims) >= _LEAST_PACKED]:
        name, values = stored.name, to_array(stored)
        step = np.abs(values).max(tuple(range(1, values.ndim)), keepdims=True) / 127 + 1e-12
        stored.CopyFrom(from_array(np.rint(values / step).astype(np.int8), f"{name}:packed"))
        graph.initializer.append(from_array(step.astype(np.float32), f"{name}:step"))
        graph.node.insert(0, make_node("Mul", [f"{name}:whole", f"{name}:step"], [name]))
        graph.node.insert(
            0, make_node("Cast", [stored.name], [f"{name}:whole"], to=onnx.TensorProto.FLOAT)
        )
    return model.SerializeToString()


def weights_in(content: bytes) -> Weights:
    """Return the weights of a network that `as_onnx` wrote."""
    graph = onnx.load_from_string(content).graph
    stored = {each.name: to_array(each) for each in graph.initializer}
    return {
        (layer := name.removesuffix(":packed")): values * stored.get(f"{layer}:step", 1)
        for name, values in stored.items()
    }
