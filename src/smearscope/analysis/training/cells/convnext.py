"""Defines the network that gives a cell's features: ConvNeXt Femto (Liu et al. 2022).

The layers are named as in the `timm` library, so that its pretrained weights load unchanged.
"""

from collections import OrderedDict
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

WIDTHS, _DEPTHS = (48, 96, 192, 384), (2, 2, 6, 2)
_SKIP_SHARE = 0.1  # of the training views bypass any one block


class _PlaneNorm(nn.LayerNorm):
    """Normalises the channels of each pixel."""

    def forward(self, planes: Tensor) -> Tensor:
        return super().forward(planes.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class _Block(nn.Module):
    """A residual block that mixes each channel over space, and then the channels of each pixel."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv_dw = nn.Conv2d(width, width, 7, padding=3, groups=width)
        self.norm = nn.LayerNorm(width, 1e-6)
        self.mlp = nn.Sequential(
            OrderedDict(
                fc1=nn.Linear(width, 4 * width), act=nn.GELU(), fc2=nn.Linear(4 * width, width)
            )
        )
        self.gamma = nn.Parameter(torch.full((width,), 0.1))

    def forward(self, planes: Tensor) -> Tensor:
        change = self.mlp(self.norm(self.conv_dw(planes).permute(0, 2, 3, 1)))
        gain: Tensor = self.gamma
        if self.training:
            gain = gain * functional.dropout(planes.new_ones(len(planes), 1, 1, 1), _SKIP_SHARE)
        return planes + (change * gain).permute(0, 3, 1, 2)


class FeatureNet(nn.Module):
    """Turns planes of optical density into the means of every stage's channels."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, WIDTHS[0], 4, 4), _PlaneNorm(WIDTHS[0], 1e-6))
        halvings = [
            nn.Sequential(_PlaneNorm(a, 1e-6), nn.Conv2d(a, b, 2, 2)) for a, b in pairwise(WIDTHS)
        ]
        self.stages = nn.ModuleList(
            nn.Sequential(
                OrderedDict(
                    downsample=halving, blocks=nn.Sequential(*(_Block(width) for _ in range(depth)))
                )
            )
            for halving, width, depth in zip(
                [nn.Identity(), *halvings], WIDTHS, _DEPTHS, strict=True
            )
        )

    def forward(self, density: Tensor) -> Tensor:
        # The cell fills the middle half. Dividing each colour by its depth there cancels the hue.
        margin = density.shape[-1] // 4
        middle = density[..., margin:-margin, margin:-margin]
        depth = middle.square().mean((2, 3), keepdim=True).sqrt()
        planes, means = self.stem(1.6 - 2 * density / (depth + 0.05)), []
        for stage, width in zip(self.stages, WIDTHS, strict=True):
            planes = stage(planes)
            means.append(functional.layer_norm(planes.mean((2, 3)), (width,)))
        return torch.cat(means, 1)
