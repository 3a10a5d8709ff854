"""Measure each candidate's colour and shape, for models in format 1."""

import cv2
import numpy as np
from scipy.special import logit

from smearscope.analysis.bacilli.candidates import RIVAL_REACH_PX
from smearscope.analysis.bacilli.network import FINE_STRIDE_PX, STRIDE_PX, Maps

CLOSE_UP_PX = 56
_OFFSETS_PX = np.mgrid[-14:15, -14:15][::-1].reshape(2, -1).astype(np.float32)  # x, then y
_RADIUS_PX = np.hypot(*_OFFSETS_PX)
_WINDOW = np.exp(-0.5 * (_RADIUS_PX / 7) ** 2)
_BEYOND_PX = np.arange(20, 48, 2, dtype=np.float32)  # past the ends of any bacillus
_FLANK_PX = 5
_ALONG = np.linspace(0, 1, 7)
_CUT_OFF_PX = 8  # nearer the edge than this, part of a rod is out of sight


def describe(maps: Maps, candidates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a row of measurements for each candidate, and the angle of its long axis."""
    x_px, y_px = candidates["x_px"][:, None] - 0.5, candidates["y_px"][:, None] - 0.5
    patch = _sample(maps.log_image, x_px + _OFFSETS_PX[0], y_px + _OFFSETS_PX[1])
    around = np.median(patch[..., _RADIUS_PX > 10][..., ::4], axis=2)
    density = around[..., None] - patch
    red = np.maximum(density[1] - density[0], 0)
    peak = np.maximum((red * _WINDOW).max(axis=1), 0.01)
    body = np.maximum(red - 0.35 * peak[:, None], 0) * _WINDOW + 1e-7
    body /= body.sum(axis=1, keepdims=True)
    absorbed = (density * body).sum(axis=2)
    green = np.maximum(absorbed[1], 0.03)

    dx, dy = _OFFSETS_PX[:, None] - (body @ _OFFSETS_PX.T).T[..., None]
    xx, yy, xy = ((body * product).sum(axis=1) for product in (dx * dx, dy * dy, dx * dy))
    stretch = np.hypot((xx - yy) / 2, xy)
    angle = (np.arctan2(2 * xy, xx - yy) / 2)[:, None]
    cos, sin = np.cos(angle), np.sin(angle)

    def ridge(along_px: np.ndarray) -> np.ndarray:
        """Return how much redder the axis is than its flanks. A scratch or a needle carries on."""
        lines = [
            _sample(
                maps.log_image[:2],
                x_px + along_px * cos - at * sin,
                y_px + along_px * sin + at * cos,
            )
            for at in (0, -_FLANK_PX, _FLANK_PX)
        ]
        axis, left, right = (line[0] - line[1] for line in lines)
        return np.clip((axis - (left + right) / 2).mean(axis=1) / peak, -1, 2)

    ends = ridge(_BEYOND_PX), ridge(-_BEYOND_PX)
    around_px = x_px + 0.5 + _OFFSETS_PX[0, ::4], y_px + 0.5 + _OFFSETS_PX[1, ::4]
    single, clump = (
        _sample(plane[None], around_px[0] / stride_px - 0.5, around_px[1] / stride_px - 0.5)[0]
        for plane, stride_px in ((maps.single, FINE_STRIDE_PX), (maps.clump, STRIDE_PX))
    )
    # A second peak along one unbroken rod is a repeat; one beside it or past a gap is not.
    rival_px = candidates["rival_px"]
    apart_px = np.linalg.norm(rival_px, axis=1)
    aligned = np.abs(rival_px[:, 0] * cos[:, 0] + rival_px[:, 1] * sin[:, 0]) / (apart_px + 1e-6)
    between = _sample(
        maps.log_image[:2], x_px + rival_px[:, :1] * _ALONG, y_px + rival_px[:, 1:] * _ALONG
    )
    unbroken = ((between[0] - between[1]).min(axis=1) - around[0] + around[1]) / peak
    height, width = maps.log_image.shape[1:]
    measured = np.c_[
        logit(np.clip(candidates["single"] + candidates["clump"], 0.01, 0.99)),
        candidates["single"],
        candidates["clump"],
        candidates["is_cluster"],
        np.minimum(np.c_[x_px, y_px, width - x_px, height - y_px].min(axis=1), _CUT_OFF_PX),
        np.log(np.clip(candidates["bacilli"], 0.02, 8)),
        np.log(single[:, _RADIUS_PX[::4] < 7].mean(axis=1) + 0.01),
        single[:, _RADIUS_PX[::4] > 9].mean(axis=1),
        clump.mean(axis=1),
        (apart_px > 0) * (1 - apart_px / RIVAL_REACH_PX),
        aligned,
        (apart_px > 0) * np.clip(unbroken, 0, 1),
        np.log(peak),
        np.log(green),
        np.clip(absorbed[[0, 2]] / green, -1, 2).T,
        np.log((xx + yy) / 2 + stretch + 0.3),
        np.log(np.maximum((xx + yy) / 2 - stretch, 0) + 0.3),
        np.minimum(*ends),
        np.maximum(*ends),
        np.clip(around[1], -2, 1),
        np.clip(around[0] - around[1], -1, 1),
    ]
    return measured, angle[:, 0]


def close_ups(maps: Maps, candidates: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """Cut the network's input around each candidate, turned so that its long axis lies along x."""
    patches = np.empty((len(candidates), 3, CLOSE_UP_PX, CLOSE_UP_PX), np.float32)
    flags, middle = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, (CLOSE_UP_PX - 1) / 2
    for patch, each, cos, sin in zip(
        patches, candidates, np.cos(angles), np.sin(angles), strict=True
    ):
        left, top = (
            each["x_px"] - 0.5 - (cos - sin) * middle,
            each["y_px"] - 0.5 - (sin + cos) * middle,
        )
        warp = np.array([[cos, -sin, left], [sin, cos, top]])
        for plane, out in zip(maps.log_image, patch, strict=True):
            cv2.warpAffine(plane, warp, out.shape, out, flags, cv2.BORDER_REPLICATE)
    return patches


def _sample(planes: np.ndarray, x_px: np.ndarray, y_px: np.ndarray) -> np.ndarray:
    at = x_px.astype(np.float32), y_px.astype(np.float32)
    return np.stack(
        [cv2.remap(p, *at, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT) for p in planes]
    )
