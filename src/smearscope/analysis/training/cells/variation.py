"""Varies whole batches of training cells in PyTorch, on the device that trains the network.

Blasts come from one laboratory only. Whatever marks a laboratory or a patient is therefore drawn
afresh for every view: the neighbouring cells, the stain, the lamp, the lens and the camera.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from smearscope.analysis.cells.cell import NUCLEUS, VIEW_DIAMETERS, Cell
from smearscope.analysis.training.cells.augmentation import DYES

_SWAPPED_SHARE, _BARE_SHARE = 0.35, 0.07  # of the views get other red cells, or hardly any


class VariedCells:
    """Holds cells on a device, and makes randomly varied views of them as a network's input."""

    def __init__(self, cells: Sequence[Cell], side_px: int, diameters: float, device: str) -> None:
        def held(arrays: Sequence[np.ndarray] | np.ndarray) -> Tensor:
            return torch.from_numpy(np.array(arrays)).to(device)

        self._side_px, self._zoom, self._device = side_px, diameters / VIEW_DIAMETERS, device
        self._pixels = held([each.pixels for each in cells]).permute(0, 3, 1, 2)
        self._masks = held([each.mask for each in cells])[:, None]
        self._whites = held([each.white for each in cells]).float()[..., None, None]
        self._by_size = held(np.array([each.um_per_px for each in cells])).argsort()
        self._ranks = self._by_size.argsort()
        self._dyes, self._unmix = held(DYES).float(), held(np.linalg.inv(DYES)).float()

    def __call__(self, drawn: Tensor) -> Tensor:
        """Return a view of each of the cells whose indices are `drawn`."""
        planes = self._turned(self._among_others(drawn))
        density, cell, nucleus = torch.split(planes, [3, 1, 1], 1)
        # Some views stay nearly as they were, and others go further than any real laboratory.
        reach = 0.15 + 1.25 * torch.rand_like(cell[:, :, :1, :1])
        density = self._restained(_uneven(density, cell, nucleus, reach), reach)
        return _photographed(density, reach)

    def _planes(self, drawn: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the cells' optical densities, and masks of their bodies and their nuclei."""
        density = torch.log((self._whites[drawn] + 6) / (self._pixels[drawn].float() + 6))
        masks = self._masks[drawn]
        return density, (masks > 0).float(), (masks == NUCLEUS).float()

    def _among_others(self, drawn: Tensor) -> Tensor:
        """Give some cells the surroundings of a cell of like size, so that red cells keep scale."""
        ranks = self._ranks[drawn] + torch.randint_like(drawn, -40, 41)
        other, other_cell, _ = self._planes(self._by_size[ranks.clamp(0, len(self._ranks) - 1)])
        density, cell, nucleus = self._planes(drawn)
        around = torch.where(
            _chance(cell, _SWAPPED_SHARE) > 0, other * (1 - _widened(other_cell, 9)), density
        )
        around = around * (1 - _chance(cell, _BARE_SHARE) * _uniform(cell, 0.6, 1))
        return torch.cat([torch.lerp(around, density, _widened(cell, 5)), cell, nucleus], 1)

    def _turned(self, planes: Tensor) -> Tensor:
        """Turn, mirror, scale, shift and slightly bend each view."""
        count, size = len(planes), [self._side_px] * 2
        angle = _uniform(planes, 0, 2 * np.pi).flatten()
        turn = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], 1).view(-1, 2, 2)
        stretch = self._zoom * torch.exp(_normal(planes, 0.1) + _normal(planes, 0.05, 2)).flatten(1)
        stretch[:, 0] *= 1 - 2 * _chance(planes, 0.5).flatten()
        warp = torch.cat([turn * stretch[:, None], _normal(planes, 0.035, 2)[..., 0]], 2)
        bend = 0.014 * torch.randn(count, 2, 7, 7, device=self._device)
        grid = functional.affine_grid(warp, [count, 1, *size], align_corners=False)
        grid = grid + functional.interpolate(bend, size, mode="bilinear").permute(0, 2, 3, 1)
        return functional.grid_sample(planes, grid, "bicubic", "reflection", align_corners=False)

    def _restained(self, density: Tensor, reach: Tensor) -> Tensor:
        """Change the contrast, and the hue and the strength of each dye."""
        tone = torch.exp(reach * (_normal(density, 0.22) + _normal(density, 0.06, 3)))
        density = density.sign() * density.abs() ** tone
        dyes = self._dyes + (reach * _normal(density, 0.08, 9)).view(-1, 3, 3)
        dyes = dyes * torch.exp(reach * _normal(density, 0.3, 3)).view(-1, 1, 3)
        mixing = (dyes @ self._unmix)[..., None, None]
        density = (mixing * density[:, None]).sum(2)
        colourful = torch.exp(reach * (_normal(density, 0.35) - 0.1))
        density = torch.lerp(density.mean(1, keepdim=True), density, colourful)
        return density * torch.exp(reach * (_normal(density, 0.3) + _normal(density, 0.13, 3)))


def _uneven(density: Tensor, cell: Tensor, nucleus: Tensor, reach: Tensor) -> Tensor:
    """Stain red cells, cytoplasm and chromatin each in its own way."""
    cell, nucleus = _widened(cell.clamp(0, 1), 1), _widened(nucleus.clamp(0, 1), 1)
    # Some cameras bring out the chromatin, and others show it smooth.
    smooth = _blurred(torch.cat([density * nucleus, nucleus], 1), _uniform(cell, 1, 3.5))
    smoothing = nucleus * _chance(cell, 0.65) * _uniform(cell, -1.2, 0.9)
    density = torch.lerp(density, smooth[:, :3] / (smooth[:, 3:] + 1e-3), smoothing)
    red_cells, cytoplasm, chromatin = (
        reach * (mean + _normal(cell, spread) + _normal(cell, tint, 3))
        for mean, spread, tint in ((0.1, 0.35, 0.15), (-0.05, 0.25, 0.06), (0, 0.13, 0.06))
    )
    return density * torch.lerp(torch.lerp(red_cells, cytoplasm, cell), chromatin, nucleus).exp()


def _photographed(density: Tensor, reach: Tensor) -> Tensor:
    """Return the density that a random lamp, lens and camera would show."""
    lamp = 235 * torch.exp(reach * (_normal(density, 0.25) - 0.2 + _normal(density, 0.12, 3)))
    glare = reach * _uniform(density, -0.12, 0.2) * _chance(density, 0.6)
    shading = reach * 0.035 * torch.randn_like(density[..., :2, :2]) * _chance(density, 0.5)
    shading = functional.interpolate(shading, density.shape[2:], mode="bilinear")
    light = torch.exp(shading - density.clamp(-0.5, 6)) * (1 - glare) + glare
    # A camera that boosts colour or contrast clips the green of a nucleus to black.
    vivid = 1 + reach * _uniform(density, -0.3, 0.9) * _chance(density, 0.4)
    light = torch.lerp(light.mean(1, keepdim=True), light, vivid)
    light = _blurred(light, 0.1 + _uniform(density, 0.3, 1.7) * _chance(density, 0.65))
    soft = _blurred(light, _uniform(density, 0.8, 2.2))
    detail = light - soft
    # Compression keeps less of the colour's detail than of the brightness's.
    detail = torch.lerp(detail, detail.mean(1, keepdim=True), _chance(density, 0.3))
    light = soft + detail * (1 + _uniform(density, 0, 1.3) * _chance(density, 0.25))
    noise = torch.randn_like(light) * _uniform(density, 0, 3.5) * _chance(density, 0.4)
    pixels = (lamp * light + noise).clamp(0, 255).round()
    white = lamp.clamp(max=255) * torch.exp(_normal(density, 0.02, 3) + _normal(density, 0.035))
    density = torch.log((white + 12) / (pixels + 12))  # from here on, as `network_input`
    return density / (density.square().mean((1, 2, 3), keepdim=True).sqrt() + 0.05)


def _blurred(planes: Tensor, sigma_px: Tensor) -> Tensor:
    """Blur each view with a Gaussian of its own width."""
    taps = torch.exp(-0.5 * (torch.arange(-4, 5, device=planes.device) / sigma_px) ** 2)
    taps = (taps / taps.sum(3, keepdim=True)).repeat_interleave(planes.shape[1], 0)
    stacked = functional.pad(planes, [4] * 4, "replicate").flatten(0, 1)[None]
    for kernel in (taps, taps.view(-1, 1, 9, 1)):
        stacked = functional.conv2d(stacked, kernel, groups=len(taps))
    return stacked.reshape(planes.shape)


def _widened(mask: Tensor, side_px: int) -> Tensor:
    """Dilate a mask with a square, and soften its edge."""
    return functional.avg_pool2d(functional.max_pool2d(mask, side_px, 1, side_px // 2), 3, 1, 1)


def _normal(batch: Tensor, spread: float, channels: int = 1) -> Tensor:
    return spread * torch.randn(len(batch), channels, 1, 1, device=batch.device)


def _uniform(batch: Tensor, low: float, high: float) -> Tensor:
    return low + (high - low) * torch.rand(len(batch), 1, 1, 1, device=batch.device)


def _chance(batch: Tensor, share: float) -> Tensor:
    """Return 1 for about `share` of the views, and 0 for the others."""
    return (_uniform(batch, 0, 1) < share).float()
