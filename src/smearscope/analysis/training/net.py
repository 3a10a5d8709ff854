"""The networks in PyTorch: their layers, their optimiser and their export."""

import copy
import io
import sys
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.data import DataLoader, Dataset

Batch = tuple[np.ndarray, np.ndarray]  # inputs and targets
_PLANES = [4, 1, 1]  # the four fine cells of `single` in a coarse one, `clump`, `density`


def layer(
    inputs: int,
    outputs: int,
    stride: int = 1,
    dilation: int = 1,
    size: int = 3,
    padded: bool = True,
) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, size, stride, padded * dilation, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class Net(nn.Module):
    """Detail at stride 4, joined by about 20 um of context from stride 8.

    Widths are multiples of 16, the block size of ONNX Runtime's fastest CPU kernels.
    """

    def __init__(self) -> None:
        super().__init__()
        self.detail = nn.Sequential(layer(3, 16, 2), layer(16, 32, 2), layer(32, 32))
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
    """Easy background is nearly all of every crop, so each cell weighs by how wrong it is."""
    weight = known * (0.04 + (logits.sigmoid() - wanted).abs().detach())
    return functional.binary_cross_entropy_with_logits(logits, wanted, weight)


class CloseUpNet(nn.Module):
    """Tells the `Kind` of the object in the middle of a close-up."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            layer(3, 16, 2),
            layer(16, 32, 2),
            layer(32, 32),
            layer(32, 48, 2),
            layer(48, 64, 2),
            nn.Flatten(),
            nn.Dropout(0.2),
            nn.Linear(64 * 4 * 4, 64),
            nn.ReLU(),
            nn.Linear(64, 3),
        )

    def forward(self, log_image: Tensor) -> Tensor:
        return self.layers(log_image)


def batches(make: Callable[[np.random.Generator], Batch], seed: int) -> Callable[[], Batch]:
    """A GPU would wait for its batches, so other processes make them for it."""
    helpers = (
        cv2.getNumberOfCPUs() - 2 if torch.cuda.is_available() and sys.platform == "linux" else 0
    )
    cv2.setNumThreads(0)  # its threads do not survive a fork
    loader = DataLoader(_Batches(make, seed), None, sampler=count(), num_workers=max(helpers, 0))
    return iter(loader).__next__


@dataclass
class _Batches(Dataset):
    make: Callable[[np.random.Generator], Batch]
    seed: int

    def __getitem__(self, number: int) -> Batch:
        return self.make(np.random.default_rng([self.seed, number]))


def optimise(
    net: nn.Module,
    logits: Callable[[Tensor], Tensor],
    error: Callable[[Tensor, Tensor], Tensor],
    batch: Callable[[], Batch],
    steps: int,
    rate: float = 5e-3,
) -> Iterator[int]:
    """Yields the number of steps done after each."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    net.train().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimiser = torch.optim.AdamW(net.parameters(), weight_decay=0.03, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, steps + 1, pct_start=0.1)
    # Half precision is several times faster where the processor has it, and far slower elsewhere.
    half = device == "cuda" or torch.cpu._is_avx512_bf16_supported()
    for step in range(steps):
        inputs, targets = (torch.as_tensor(each).to(device) for each in batch())
        with torch.autocast(device, torch.bfloat16, enabled=half):
            outputs = logits(inputs.contiguous(memory_format=torch.channels_last))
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
    """The network as ONNX, taking any size along `free_axes`. Unfolded, it can be trained on."""
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            copy.deepcopy(net).cpu(),
            (torch.zeros(1, *shape),),
            file,  # type: ignore[arg-type]
            input_names=["log_image"],
            output_names=outputs,
            dynamic_axes={
                name: {axis: f"{name}_{axis}" for axis in free_axes}
                for name in ("log_image", *outputs)
            },
            do_constant_folding=fold,
            opset_version=17,
            dynamo=False,
        )
    return file.getvalue()
