"""The network in PyTorch: its layers, its loss and its export."""

import io
import warnings

import torch
from torch import Tensor, nn
from torch.nn import functional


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
        self.head = nn.Conv2d(32, 3, 1)
        self.head.bias = nn.Parameter(torch.tensor([-4.0, -4.0, -5.5]))

    def logits(self, log_image: Tensor) -> Tensor:
        detail = self.detail(log_image)
        coarse = self.down(detail)
        context = functional.interpolate(self.up(coarse + self.context(coarse)), scale_factor=2.0)
        return self.head(self.join(detail + context))

    def forward(self, log_image: Tensor) -> Tensor:
        logits = self.logits(log_image)
        return torch.cat([logits[:, :2].sigmoid(), logits[:, 2:].exp()], dim=1)


def loss(logits: Tensor, targets: Tensor) -> Tensor:
    wanted, known = targets[:, :3], targets[:, 3:]
    # Easy background is nearly all of every crop; weigh each cell by how wrong it is.
    weight = known[:, :2] * (0.04 + (logits[:, :2].sigmoid() - wanted[:, :2]).abs().detach())
    single, clump = functional.binary_cross_entropy_with_logits(
        logits[:, :2], wanted[:, :2], weight, reduction="none"
    ).mean(dim=(0, 2, 3))
    # A Poisson likelihood keeps the sum over a clump unbiased.
    count = ((logits[:, 2].exp() - wanted[:, 2] * logits[:, 2]) * known[:, 2]).mean()
    return 30 * (2 * single + 0.5 * clump + 0.4 * count)


def export(net: Net) -> bytes:
    """The network as ONNX, for images of any size."""
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        torch.onnx.export(
            net,
            (torch.zeros(1, 3, 64, 64),),
            file,  # type: ignore[arg-type]
            input_names=["log_image"],
            output_names=["maps"],
            dynamic_axes={
                "log_image": {2: "height", 3: "width"},
                "maps": {2: "rows", 3: "columns"},
            },
            opset_version=17,
            dynamo=False,
        )
    return file.getvalue()
