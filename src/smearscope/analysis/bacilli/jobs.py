"""Examine one image in a worker, which may be on another computer."""

import math
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise, product
from pathlib import Path
from threading import Lock
from typing import Self

import cv2
import numpy as np

from smearscope.analysis.bacilli.custom import DetectorFunction, FunctionDetector
from smearscope.analysis.bacilli.detector import Detector
from smearscope.analysis.bacilli.finding import Detection
from smearscope.analysis.bacilli.methods import Method
from smearscope.analysis.bacilli.network import WORKING_UM_PER_PX
from smearscope.analysis.bacilli.quality import Quality
from smearscope.analysis.images import encode
from smearscope.errors import InputError, SmearscopeError
from smearscope.version import VERSION

_loading = Lock()
_KEPT_QUALITY = 92
_PART_PX = 3000  # the side, at the working scale, of the largest square that is examined whole
_PART_MARGIN_UM, _FAULT_CELL_UM = 10, 7


def chosen_detector(
    model: Path | None,
    method: Method | None,
    function: DetectorFunction | str | None,
    threads: int = 0,
) -> Detector:
    """Load the detector that a user chose: their own function, or else a model."""
    if function is None:
        return Detector(model, threads, method)
    if model or method:
        raise InputError("Give either a detector function, or a method and model, but not both.")
    return FunctionDetector(function)


@dataclass(frozen=True)
class _Source:
    """Says how to load a detector, in a form that can be sent to another process."""

    model: Path | None
    method: Method | None
    function: DetectorFunction | str | None = field(hash=False)  # some callables have no hash

    def load(self) -> Detector:
        return chosen_detector(self.model, self.method, self.function, threads=1)


@dataclass(frozen=True)
class Examined:
    """Holds an image's objects and quality, and a JPEG of it if one was asked for."""

    found: list[Detection]
    quality: Quality
    jpeg: bytes | None


@dataclass(frozen=True)
class Examiner:
    """Examines images with a chosen detector, which each process loads once."""

    source: _Source
    method: str
    version: str
    software: str
    weakest: float  # objects that are not accepted are listed down to this score
    check_focus: bool = True
    keep_image: bool = False

    @classmethod
    def of(
        cls,
        model: Path | None,
        method: Method | None,
        weakest: float | None,
        function: DetectorFunction | str | None = None,
    ) -> Self:
        """Choose the detector. `weakest` defaults to the score from which objects are doubtful."""
        source = _Source(model and model.resolve(), method, function)
        detector = source.load()
        _loaded(source, detector.version)[:] = [detector]
        weakest = detector.doubt_score if weakest is None else weakest
        return cls(source, detector.method, detector.version, VERSION, weakest)

    def detector(self) -> Detector:
        """Return this process's copy of the detector, or refuse if it is not the one chosen."""
        with _loading:
            if not (slot := _loaded(self.source, self.version)):
                slot.append(self.source.load())
        if (slot[0].version, VERSION) != (self.version, self.software):
            raise SmearscopeError("A worker has another release of Smearscope, or another model.")
        return slot[0]

    def listed(self, found: list[Detection]) -> list[Detection]:
        """Return the objects that are accepted, or that score enough to be listed."""
        return [each for each in found if each.accepted or each.score >= self.weakest]

    def __call__(self, pixels: np.ndarray, um_per_px: float) -> Examined:
        if math.prod(pixels.shape[:2]) * (um_per_px / WORKING_UM_PER_PX) ** 2 > _PART_PX**2:
            found, quality = self._in_parts(pixels, um_per_px)
        else:
            found, quality = self.detector().examine(pixels, um_per_px, self.check_focus)
        jpeg = encode(pixels, ".jpg", _KEPT_QUALITY) if self.keep_image else None
        return Examined(self.listed(found), quality, jpeg)

    def _in_parts(self, pixels: np.ndarray, um_per_px: float) -> tuple[list[Detection], Quality]:
        """Examine an image that would take too much memory if it were resampled whole."""
        sides_um = np.multiply(pixels.shape[:2], um_per_px)
        counts = np.ceil(sides_um / (_PART_PX * WORKING_UM_PER_PX)).astype(int)
        rows, columns = (
            pairwise(np.linspace(0, side, count + 1).astype(int).tolist())
            for side, count in zip(pixels.shape[:2], counts, strict=True)
        )
        margin_px, found, grids = round(_PART_MARGIN_UM / um_per_px), list[Detection](), []
        foreign: list[str | None] = []
        grid = np.ceil(sides_um / counts / _FAULT_CELL_UM).astype(int)[::-1].tolist()
        for (y0, y1), (x0, x1) in product(rows, columns):
            top, left = max(y0 - margin_px, 0), max(x0 - margin_px, 0)
            part = np.ascontiguousarray(pixels[top : y1 + margin_px, left : x1 + margin_px])
            seen, quality = self.detector().examine(part, um_per_px, self.check_focus)
            seen = [each.moved(left, top) for each in self.listed(seen)]
            found += [each for each in seen if x0 <= each.x_px < x1 and y0 <= each.y_px < y1]
            foreign.append(quality.foreign)
            grids.append(cv2.resize(quality.faults, grid, interpolation=cv2.INTER_NEAREST_EXACT))
        lines = [grids[n : n + counts[1]] for n in range(0, len(grids), counts[1])]
        return found, Quality(np.block(lines), foreign[0] if all(foreign) else None)


@lru_cache(2)
def _loaded(source: _Source, version: str) -> list[Detector]:
    return []
