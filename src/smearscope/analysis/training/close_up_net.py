"""Define the second stage's networks in PyTorch, and their loss."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from smearscope.analysis.bacilli.close_up import NEAR_PX, WIDE_PX, Kind, Views
from smearscope.analysis.training.net import COLOUR_CONTRASTS, export_with_inputs, layer

_LEAST_CONTRAST = 0.015
_OFFSET_UNIT_PX = 4
_USUAL_LENGTH_PX = 16
_OUTPUTS = [len(Kind), 2, 1]  # kinds, the way to a rod's centre, and its length
TARGETS = sum(_OUTPUTS)


class CloseUpNet(nn.Module):
    """Tells the `Kind` of the object in the middle of its views, and the way to a rod's centre.

    Both views are divided by the object's own contrast, so that a pale rod and a dark one look
    alike to the convolutions. The contrast itself, and the mean colour, are given to a later layer.
    """

    window: Tensor
    contrasts: Tensor

    def __init__(self) -> None:
        super().__init__()
        at_px = torch.arange(NEAR_PX) - (NEAR_PX - 1) / 2
        window = torch.exp(-(at_px**2 + at_px[:, None] ** 2) / (2 * 5.5**2))
        self.register_buffer("window", (window / window.sum()).flatten())
        self.register_buffer("contrasts", torch.tensor(COLOUR_CONTRASTS))
        self.near = nn.Sequential(
            layer(3, 32, 2, size=4),
            layer(32, 32),
            layer(32, 64, 2),
            layer(64, 64),
            layer(64, 96, 2),
            layer(96, 96, 2),
            nn.Flatten(),
        )
        self.wide = nn.Sequential(
            layer(3, 16, 2, size=4),
            layer(16, 32, 2),
            layer(32, 48, 2),
            layer(48, 64, 2),
            nn.Flatten(),
        )
        self.mix = nn.Linear((96 + 64) * 3 * 3, 128)
        self.colour = nn.Linear(4, 128)
        self.head = nn.Sequential(
            nn.ReLU(), nn.Linear(128, 64), nn.ReLU(), nn.Linear(64, sum(_OUTPUTS))
        )

    def outputs(self, near: Tensor, wide: Tensor) -> Tensor:
        with torch.autocast(near.device.type, enabled=False):
            near, wide = (self.contrasts @ each.flatten(2) for each in (near, wide))
            middle = (near @ self.window)[..., None]
            near, wide = near - middle, wide - middle
            contrast = (near.square() @ self.window).mean(dim=1).sqrt() + _LEAST_CONTRAST
            gain = 0.25 / contrast[:, None, None]
            near, wide = (
                _square((near * gain).tanh(), NEAR_PX),
                _square((wide * gain / 2).tanh(), WIDE_PX),
            )
            colour = torch.cat([middle[..., 0], contrast.log()[:, None] + 2], dim=1)
        seen = torch.cat([self.near(near), self.wide(wide)], dim=1)
        return self.head(self.mix(seen) + self.colour(colour))

    def forward(self, near: Tensor, wide: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        logits, offsets, lengths = torch.split(self.outputs(near, wide), _OUTPUTS, dim=1)
        return logits, offsets * _OFFSET_UNIT_PX, (lengths / 2).exp() * _USUAL_LENGTH_PX

    def as_onnx(self) -> bytes:
        shapes = (3, NEAR_PX, NEAR_PX), (3, WIDE_PX, WIDE_PX)
        inputs = dict(zip(Views._fields, shapes, strict=True))
        return export_with_inputs(
            self, inputs, ["kinds", "offsets_px", "lengths_px"], free_axes=[0]
        )


def losses(outputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """Return each candidate's loss for its kind, and for its rod's centre and length.

    A target holds the likelihood of the candidate's label under each `Kind`, and then the way to
    the centre and the length, in pixels, which are NaN where they are not known.
    """
    logits, measures = outputs[:, : len(Kind)], outputs[:, len(Kind) :]
    likelihoods, ways_px, lengths_px = torch.split(targets, _OUTPUTS, dim=1)
    kind = -torch.logsumexp(logits.log_softmax(dim=1) + (likelihoods + 1e-6).log(), dim=1)
    wanted = torch.cat(
        [ways_px / _OFFSET_UNIT_PX, 2 * (lengths_px / _USUAL_LENGTH_PX).log()], dim=1
    )
    errors = functional.smooth_l1_loss(measures, wanted.nan_to_num(), reduction="none", beta=0.5)
    return kind, 0.3 * (errors * wanted.isfinite()).sum(dim=1)


def _square(flat: Tensor, side_px: int) -> Tensor:
    return flat.reshape(-1, 3, side_px, side_px).contiguous(memory_format=torch.channels_last)
