"""Defines the network that outlines cells in PyTorch."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from smearscope.analysis.training.net import layer


class _Stage(nn.Module):
    """A residual block that halves the width and height of its input."""

    def __init__(self, inputs: int, outputs: int, dilation: int = 1) -> None:
        super().__init__()
        self.down = layer(inputs, outputs, 2)
        self.rest = nn.Sequential(
            layer(outputs, outputs, dilation=dilation), layer(outputs, outputs)
        )

    def forward(self, planes: Tensor) -> Tensor:
        return (halved := self.down(planes)) + self.rest(halved)


class OutlineNet(nn.Module):
    """A U-Net that gives each pixel's log odds of being the central cell, and its nucleus."""

    def __init__(self) -> None:
        super().__init__()
        widths = 16, 32, 48, 64
        self.stages = nn.ModuleList(_Stage(a, b, 1 + (b == 64)) for a, b in pairwise((4, *widths)))
        self.narrow = nn.ModuleList(nn.Conv2d(b, a, 1) for a, b in pairwise(widths))
        self.join = nn.ModuleList(layer(width, width) for width in widths[:-1])
        self.head = nn.Conv2d(widths[0], 2 * 4, 3, padding=1)

    def forward(self, planes: Tensor) -> Tensor:
        # Convolutions cannot tell where the middle is, so a fourth plane shows them.
        across = torch.linspace(-2, 2, planes.shape[-1], device=planes.device) ** 2
        middle = torch.exp(-across - across[:, None]) + torch.zeros_like(planes[:, :1])
        levels = [torch.cat([planes, 2 * middle], 1)]
        for stage in self.stages:
            levels.append(stage(levels[-1]))
        merged = levels.pop()
        for narrow, join in zip(self.narrow[::-1], self.join[::-1], strict=True):
            merged = join(levels.pop() + functional.interpolate(narrow(merged), scale_factor=2.0))
        return functional.pixel_shuffle(self.head(merged), 2)
