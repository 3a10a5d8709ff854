"""Define the first stage's network in PyTorch, and optimise and export any network."""

import copy
import io
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import parametrize
from torch.utils.data import DataLoader, Dataset

Batch = Sequence[np.ndarray]  # one or more inputs, and then the targets
COLOUR_CONTRASTS = ((0.3, 0.4, 0.3), (2, -2, 0), (-1, -1, 2))  # brightness, redness, blueness
_PLANES = [4, 1, 1]  # the four fine cells of `single` in a coarse one, `clump`, `density`


def layer(
    inputs: int,
    outputs: int,
    stride: int = 1,
    dilation: int = 1,
    size: int = 3,
    padded: bool = True,
) -> nn.Module:
    """Build a convolution with batch normalisation and a ReLU."""
    convolution = nn.Conv2d(inputs, outputs, size, stride, padded * dilation, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class _ColourContrasts(nn.Module):
    """Re-expresses a first layer's weights in terms of brightness, redness and blueness.

    Most of an image's variance is brightness, so on plain RGB a network is slow to learn hue.
    Most filters also lose their mean, and so respond alike on any background.
    """

    contrasts: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("contrasts", torch.tensor(COLOUR_CONTRASTS))

    def forward(self, weight: Tensor) -> Tensor:
        local = (torch.arange(len(weight), device=weight.device) % 4 > 0)[:, None, None, None]
        weight = weight - local * weight.mean(dim=(2, 3), keepdim=True)
        return torch.einsum("ocyx,cd->odyx", weight, self.contrasts)


class Net(nn.Module):
    """Makes the first stage's maps from detail at stride 4 and 20 um of context at stride 8.

    Widths are multiples of 16, the block size of ONNX Runtime's fastest CPU kernels.
    """

    def __init__(self) -> None:
        super().__init__()
        first = nn.Conv2d(3, 16, 4, 2, 1, bias=False)
        parametrize.register_parametrization(first, "weight", _ColourContrasts())
        self.detail = nn.Sequential(
            first, nn.BatchNorm2d(16), nn.ReLU(inplace=True), layer(16, 32, 2), layer(32, 32)
        )
        self.down = layer(32, 48, 2)
        self.context = nn.Sequential(layer(48, 48), layer(48, 48, dilation=2))
        self.up = nn.Conv2d(48, 32, 1)
        self.join = layer(32, 32)
        self.head = nn.Conv2d(32, sum(_PLANES), 1)
        self.head.bias = nn.Parameter(torch.tensor([-4.0] * 5 + [-5.5]))

    def logits(self, log_image: Tensor) -> Tensor:
        detail = self.detail(log_image)
        coarse = self.down(detail)
        context = functional.interpolate(self.up(coarse + self.context(coarse)), scale_factor=2.0)
        return self.head(self.join(detail + context))

    def forward(self, log_image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        single, clump, density = torch.split(self.logits(log_image), _PLANES, dim=1)
        return functional.pixel_shuffle(single.sigmoid(), 2), clump.sigmoid(), density.exp()


def loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Return the first stage's loss, over the cells whose targets are known."""
    single, clump, density = torch.split(logits, _PLANES, dim=1)
    wanted, known = torch.split(targets[:, :-3], _PLANES, dim=1), targets[:, -3:].chunk(3, dim=1)
    # A Poisson likelihood keeps the sum over a clump unbiased.
    count = ((density.exp() - wanted[2] * density) * known[2]).mean()
    return 30 * (
        3 * _entropy(single, wanted[0], known[0])
        + 0.6 * _entropy(clump, wanted[1], known[1])
        + 0.4 * count
    )


def _entropy(logits: Tensor, wanted: Tensor, known: Tensor) -> Tensor:
    """Return a cross-entropy that weights each cell by its error, since most cells are easy."""
    weight = known * (0.04 + (logits.sigmoid() - wanted).abs().detach())
    return functional.binary_cross_entropy_with_logits(logits, wanted, weight)


def training_device() -> str:
    """Return the name of the device to train on: a CUDA card if there is one, or else the CPU."""
    return "cuda" if torch.cuda.is_available() else "cpu"


def batches(
    make: Callable[[np.random.Generator], Batch], seed: int
) -> Callable[[], Sequence[Tensor]]:
    """Return a function that gives the next batch. For a GPU, other processes make them ahead."""
    forked = training_device() == "cuda" and sys.platform == "linux"
    workers = max(cv2.getNumberOfCPUs() - 2, 0) if forked else 0
    cv2.setNumThreads(0)  # its threads do not survive a fork
    loader = DataLoader(_Batches(make, seed), None, sampler=count(), num_workers=workers)
    return iter(loader).__next__


@dataclass
class _Batches(Dataset):
    make: Callable[[np.random.Generator], Batch]
    seed: int

    def __getitem__(self, number: int) -> Batch:
        return self.make(np.random.default_rng([self.seed, number]))


def optimise(
    net: nn.Module,
    logits: Callable[..., Tensor],
    error: Callable[[Tensor, Tensor], Tensor],
    batch: Callable[[], Sequence[Tensor]],
    steps: int,
    rate: float = 5e-3,
) -> Iterator[int]:
    """Train the network, and yield the number of steps done after each.

    A batch is one or more inputs of `logits`, and then the targets of `error`.
    """
    device = training_device()
    net.train().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimiser = torch.optim.AdamW(net.parameters(), weight_decay=0.03, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, steps + 1, pct_start=0.1)
    # Half precision is several times faster where the processor has it, and far slower elsewhere.
    half = device == "cuda" or torch.cpu._is_avx512_bf16_supported()
    for step in range(steps):
        *inputs, targets = (each.to(device) for each in batch())
        inputs[0] = inputs[0].contiguous(memory_format=torch.channels_last)
        with torch.autocast(device, torch.bfloat16, enabled=half):
            outputs = logits(*inputs)
        optimiser.zero_grad()
        error(outputs.float(), targets).backward()  # type: ignore[no-untyped-call]
        optimiser.step()
        schedule.step()
        yield step + 1


def export(
    net: nn.Module,
    outputs: list[str],
    shape: tuple[int, ...],
    free_axes: list[int],
    fold: bool = True,
) -> bytes:
    """Return a network as ONNX, of any size along `free_axes`. Unfolded, it can be trained on."""
    return export_with_inputs(net, {"log_image": shape}, outputs, free_axes, fold)


def export_with_inputs(
    net: nn.Module,
    inputs: Mapping[str, tuple[int, ...]],
    outputs: list[str],
    free_axes: list[int],
    fold: bool = True,
) -> bytes:
    """Export a network that has several inputs, each given by its name and its shape."""
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            copy.deepcopy(net).cpu(),
            tuple(torch.zeros(1, *shape) for shape in inputs.values()),
            file,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=outputs,
            dynamic_axes={
                name: {axis: f"{name}_{axis}" for axis in free_axes} for name in (*inputs, *outputs)
            },
            do_constant_folding=fold,
            opset_version=17,
            dynamo=False,
        )
    return file.getvalue()
