"""Both stages together: an image in, scored bacilli and clumps out."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import resources
from itertools import product
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import ValidationError

from smearscope.analysis.bacilli.candidates import find_candidates
from smearscope.analysis.bacilli.network import Maps, Network, background, to_working_scale
from smearscope.analysis.bacilli.second_stage import METADATA_KEY, Evidence, SecondStage
from smearscope.errors import InputError

_PIECE_PX = 1536  # a larger image is read in pieces, which bounds memory
_CONTEXT_PX = 64


@dataclass(frozen=True)
class Detection:
    x_px: float  # from the image's corner
    y_px: float
    box_px: tuple[float, float, float, float]
    score: float
    kind: Literal["single", "cluster"]
    bacilli: int  # a cluster's leaves out the rods on it that are listed apart
    accepted: bool


class Detector:
    """Safe to call from several threads."""

    def __init__(self, model: Path | None = None, threads: int = 0) -> None:
        """`model` defaults to the shipped one; 0 threads means one for each core."""
        file = model or resources.files(__package__) / "model.onnx"
        try:
            onnx = file.read_bytes()
            self.network = Network(onnx, threads)
            self.second_stage = SecondStage.model_validate_json(self.network.metadata[METADATA_KEY])
            self._evidence = Evidence(self.second_stage.close_up_onnx)
        except OSError as error:
            raise InputError(f"{file}: {error.strerror}") from error
        except (KeyError, ValidationError, InputError) as error:
            raise InputError(f"{file}: not a model made by `smearscope train`") from error
        self.version = hashlib.sha256(onnx).hexdigest()[:12]

    def __call__(
        self, pixels: np.ndarray, um_per_px: float, level: np.ndarray | None = None
    ) -> list[Detection]:
        """Every candidate, however weak, best first. A crop needs its field's `level`."""
        working = to_working_scale(pixels, um_per_px)
        scale = np.divide(pixels.shape[1::-1], working.shape[1::-1])
        level = background(working) if level is None else level
        found = []
        for (left, x0, x1), (top, y0, y1) in product(*map(_pieces, working.shape[1::-1])):
            maps = self.network(working[top : y1 + _CONTEXT_PX, left : x1 + _CONTEXT_PX], level)
            found += [
                each
                for each in self.decide(maps, scale, (left, top))
                if x0 <= each.x_px / scale[0] < x1 and y0 <= each.y_px / scale[1] < y1
            ]
        return sorted(found, key=lambda each: -each.score)

    def decide(
        self, maps: Maps, scale: np.ndarray, corner_px: tuple[int, int] = (0, 0)
    ) -> list[Detection]:
        """The second stage alone. `scale` is image pixels per working pixel, in x and y."""
        found = find_candidates(maps)
        if len(found) == 0:
            return []
        scores, clustered = self.second_stage.judge(self._evidence(maps, found))
        places_px = (np.c_[found["x_px"], found["y_px"]] + corner_px) * scale
        boxes_px = (found["box_px"] + np.tile(corner_px, 2)) * np.tile(scale, 2)
        counts = np.where(
            found["is_cluster"] | clustered, np.maximum(np.rint(found["bacilli"]), 1), 1
        )
        # A peak beside a stronger one is a rod of the same clump, and must not count it again.
        counts[np.any(found["rival_px"], axis=1)] = 1
        accept_score = self.second_stage.accept_score
        return [
            Detection(
                x,
                y,
                tuple(box),
                score,
                "cluster" if cluster else "single",
                int(count),
                score >= accept_score,
            )
            for (x, y), box, score, cluster, count in zip(
                places_px.tolist(),
                boxes_px.tolist(),
                scores.tolist(),
                clustered | (counts > 1),
                counts,
                strict=True,
            )
        ]


def _pieces(side_px: int) -> Iterator[tuple[int, int, int]]:
    """Where each piece starts, and the span that it answers for."""
    for start in range(0, side_px, _PIECE_PX):
        yield max(start - _CONTEXT_PX, 0), start, min(start + _PIECE_PX, side_px)
