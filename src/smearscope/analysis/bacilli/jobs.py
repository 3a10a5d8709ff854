"""What a worker is asked to do with one image. It may be on another computer."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import Self

import numpy as np

import smearscope
from smearscope.analysis.bacilli.detector import Detector
from smearscope.analysis.bacilli.finding import Detection
from smearscope.analysis.bacilli.methods import Method
from smearscope.analysis.bacilli.quality import Quality
from smearscope.analysis.images import encode
from smearscope.errors import SmearscopeError

_loading = Lock()
_KEPT_QUALITY = 92


@dataclass(frozen=True)
class Examined:
    found: list[Detection]
    quality: Quality
    jpeg: bytes | None


@dataclass(frozen=True)
class Examiner:
    """Names its model, which each process loads once."""

    model: Path | None
    method: Method
    version: str
    software: str
    weakest: float  # objects that are not accepted are listed down to this score
    check_focus: bool = True
    keep_image: bool = False

    @classmethod
    def of(cls, model: Path | None, method: Method | None, weakest: float | None) -> Self:
        """`weakest` defaults to the model's own limit of doubt."""
        model = model and model.resolve()
        detector = Detector(model, threads=1, method=method)
        _loaded(model, detector.method, detector.version)[:] = [detector]
        weakest = detector.doubt_score if weakest is None else weakest
        return cls(model, detector.method, detector.version, smearscope.__version__, weakest)

    def detector(self) -> Detector:
        with _loading:
            if not (slot := _loaded(self.model, self.method, self.version)):
                slot.append(Detector(self.model, threads=1, method=self.method))
        if (slot[0].version, smearscope.__version__) != (self.version, self.software):
            raise SmearscopeError("A worker has another release of Smearscope, or another model.")
        return slot[0]

    def listed(self, found: list[Detection]) -> list[Detection]:
        return [each for each in found if each.accepted or each.score >= self.weakest]

    def __call__(self, pixels: np.ndarray, um_per_px: float) -> Examined:
        found, quality = self.detector().examine(pixels, um_per_px, self.check_focus)
        jpeg = encode(pixels, ".jpg", _KEPT_QUALITY) if self.keep_image else None
        return Examined(self.listed(found), quality, jpeg)


@lru_cache(2)
def _loaded(model: Path | None, method: Method, version: str) -> list[Detector]:
    return []
