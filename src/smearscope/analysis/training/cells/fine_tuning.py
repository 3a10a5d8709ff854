"""Fine-tunes the feature network, together with a last layer, on varied views of cells."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from smearscope.analysis.training.cells.convnext import WIDTHS, FeatureNet
from smearscope.analysis.training.cells.variation import VariedCells

_CONTRASTIVE_WEIGHT, _TEMPERATURE, _PROJECTED = 0.2, 0.15, 128
_WARM_UP = 0.06  # of the training
_SLOWER_BY_STAGE = 0.7  # early stages hold general features, which should change least


def fine_tune(
    net: FeatureNet,
    views: VariedCells,
    classes: Tensor,
    shares_done: Iterable[float],
    pairs: int,
    rate: float,
) -> np.ndarray:
    """Train `net` for a step at each of `shares_done`, and return its last layer.

    That has a column for each class, a row for each of the last stage's features, and then a row
    of biases. A step takes two views of each of `pairs` cells.
    """
    device, count = classes.device.type, int(classes.max()) + 1
    head = nn.Linear(WIDTHS[-1], count + _PROJECTED).to(device)
    net.train().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    parts = [head, *net.stages[::-1], net.stem]
    rates = [3 * rate, *(rate * _SLOWER_BY_STAGE**depth for depth in range(len(parts) - 1))]
    optimiser = torch.optim.AdamW(
        [{"params": list(each.parameters())} for each in parts], weight_decay=0.05
    )
    odds = torch.bincount(classes)[classes].float() ** -0.5
    for done in shares_done:
        for group, most in zip(optimiser.param_groups, rates, strict=True):
            group["lr"] = most * min(done / _WARM_UP + 0.01, float(1 + np.cos(np.pi * done)) / 2)
        drawn = torch.multinomial(odds, pairs, replacement=True).repeat_interleave(2)
        planes = views(drawn).contiguous(memory_format=torch.channels_last)
        with torch.autocast(device, torch.bfloat16, enabled=device == "cuda"):
            features = net(planes)
        optimiser.zero_grad()
        scores = head(features[:, -WIDTHS[-1] :].float())
        _loss(scores[:, :count], scores[:, count:], classes[drawn]).backward()  # type: ignore[no-untyped-call]
        nn.utils.clip_grad_norm_([*net.parameters(), *head.parameters()], 2)
        optimiser.step()
    net.eval()
    return torch.cat([head.weight.T, head.bias[None]])[:, :count].detach().cpu().numpy()


def _loss(scores: Tensor, projected: Tensor, wanted: Tensor) -> Tensor:
    """Return the loss for naming each view rightly, and as the cell's other view is named.

    The network must also pick out that other view. This keeps details in the features which a
    search for similar cells needs.
    """
    partners = torch.arange(len(scores), device=scores.device) ^ 1
    logs, projected = scores.log_softmax(1), functional.normalize(projected)
    similarity = (projected @ projected.T / _TEMPERATURE).fill_diagonal_(-1e4)
    return (
        functional.cross_entropy(scores, wanted, label_smoothing=0.05)
        + 0.5 * functional.kl_div(logs, logs[partners], reduction="batchmean", log_target=True)
        + _CONTRASTIVE_WEIGHT * functional.cross_entropy(similarity, partners)
    )
