"""Fit the patch network, and then the forest on images that the network has not seen."""

from functools import partial

import numpy as np
import torch
from sklearn.ensemble import RandomForestClassifier
from torch import Tensor, nn
from torch.nn import functional

from smearscope.analysis.bacilli.network import background
from smearscope.analysis.bacilli.published.tbai import NODE, PATCH_PX, STEP_PX, Patches, TbaiModel
from smearscope.analysis.training.examples import Role, TrainingSets, places_of
from smearscope.analysis.training.net import batches, export, layer, optimise
from smearscope.analysis.training.published.objects import object_table, views
from smearscope.analysis.training.synthesis import Synthesiser
from smearscope.progress import Progress, ticker, tracked

_BATCH, _CROP_PX = 32, 112  # crops of 36 overlapping patches each
_SPARED_EVERY = 5
_INSIDE_PX, _OUTSIDE_PX = STEP_PX / 2 + 1, STEP_PX / 2 + 5  # from a patch's middle to a rod's


def patch_network() -> nn.Sequential:
    """Build a network that gives log odds, and sees exactly `PATCH_PX` pixels for each."""
    sizes = (3, 16, 4, 2), (16, 32, 3, 2), (32, 48, 3, 1), (48, 64, 3, 2), (64, 64, 2, 2)
    layers = (layer(a, b, stride, size=size, padded=False) for a, b, size, stride in sizes)
    return nn.Sequential(*layers, nn.Conv2d(64, 1, 1))


def train(sets: TrainingSets, steps: int, seed: int, progress: Progress) -> TbaiModel:
    """Fit the patch network and the forest."""
    torch.manual_seed(seed)
    seen_by_network = ([each for n, each in enumerate(s) if n % _SPARED_EVERY] for s in sets)
    images = Synthesiser(TrainingSets(*seen_by_network))
    batch = batches(partial(images.batch, _BATCH, _CROP_PX, _targets), seed)
    net = patch_network()
    tick = ticker(progress, "Training the network", steps)
    for _ in optimise(net, net, _loss, batch, steps):
        tick()
    onnx = export(nn.Sequential(net, nn.Sigmoid()), ["chance"], (3, 64, 64), free_axes=[2, 3])
    patches = Patches(onnx, threads=1)
    spared = [each for examples in sets for each in examples[::_SPARED_EVERY]]
    seen = views(tracked(progress, "Growing the forest", spared), seed)
    rows, truth = object_table(seen, lambda pixels: patches(pixels, background(pixels)))
    forest = RandomForestClassifier(60, min_samples_leaf=8, max_features=0.3, random_state=seed)
    nodes, roots = flattened(forest.fit(rows, truth))
    return TbaiModel(network_onnx=onnx, nodes=nodes, roots=roots, doubt_score=0.35)


def flattened(forest: RandomForestClassifier) -> tuple[np.ndarray, np.ndarray]:
    """Return the nodes of all the trees in one table, and the index of each root."""
    trees = [each.tree_ for each in forest.estimators_]
    starts = np.cumsum([0, *(tree.node_count for tree in trees)])
    nodes = np.zeros(starts[-1], NODE)
    for tree, start in zip(trees, starts, strict=False):
        own, children = (
            nodes[start:][: tree.node_count],
            np.c_[tree.children_left, tree.children_right],
        )
        own["next"] = start + np.where(children < 0, np.arange(len(own))[:, None], children)
        own["feature"], own["threshold"] = np.maximum(tree.feature, 0), tree.threshold
        own["chance"] = tree.value[:, 0, 1]
    return nodes, starts[:-1]


def _targets(marks: np.ndarray) -> np.ndarray:
    """Return whether each patch has a bacillus in its middle, and whether that is known."""
    middles_px = np.arange(PATCH_PX / 2, _CROP_PX - PATCH_PX / 2 + 1, STEP_PX)

    def apart_px(*roles: Role) -> np.ndarray:
        across, down = np.abs(places_of(marks, *roles).T[..., None] - middles_px)
        return np.maximum(down[:, :, None], across[:, None]).min(axis=0, initial=np.inf)

    positive = apart_px(Role.SINGLE, Role.MEMBER, Role.CLUMP) < _INSIDE_PX
    known = positive | (apart_px(*set(Role) - {Role.DECOY, Role.BODY}) > _OUTSIDE_PX)
    return np.stack([positive, known]).astype(np.float32)


def _loss(logits: Tensor, targets: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(logits, targets[:, :1], targets[:, 1:])
