"""The network in PyTorch: its layers, its loss and its export."""

import io
import warnings

import torch
from torch import Tensor, nn
from torch.nn import functional

_PLANES = [4, 1, 1]  # the four fine cells of `single` in a coarse one, `clump`, `density`


def _layer(inputs: int, outputs: int, stride: int = 1, dilation: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, 3, stride, dilation, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class Net(nn.Module):
    """Detail at stride 4, joined by about 20 um of context from stride 8.

    Widths are multiples of 16, the block size of ONNX Runtime's fastest CPU kernels.
    """

    def __init__(self) -> None:
        super().__init__()
        self.detail = nn.Sequential(_layer(3, 16, 2), _layer(16, 32, 2), _layer(32, 32))
        self.down = _layer(32, 48, 2)
        self.context = nn.Sequential(_layer(48, 48), _layer(48, 48, dilation=2))
        self.up = nn.Conv2d(48, 32, 1)
        self.join = _layer(32, 32)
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


def export(net: Net) -> bytes:
    """The network as ONNX, for images of any size."""
    file, names = io.BytesIO(), ["single", "clump", "density"]
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        torch.onnx.export(
            net,
            (torch.zeros(1, 3, 64, 64),),
            file,  # type: ignore[arg-type]
            input_names=["log_image"],
            output_names=names,
            dynamic_axes={
                name: {2: f"{name}_rows", 3: f"{name}_columns"} for name in ("log_image", *names)
            },
            opset_version=17,
            dynamo=False,
        )
    return file.getvalue()
