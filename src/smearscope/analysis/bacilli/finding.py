"""Define what every detection method takes and gives."""

from dataclasses import dataclass, replace
from typing import Literal, Protocol, Self

import numpy as np
from scipy.special import expit

from smearscope.analysis.model_files import ModelFile


@dataclass(frozen=True)
class Detection:
    """Describes one bacillus or clump that a detector found, accepted or not."""

    x_px: float  # from the image's corner
    y_px: float
    box_px: tuple[float, float, float, float]
    score: float
    kind: Literal["single", "cluster"]
    bacilli: int  # a cluster's leaves out the rods on it that are listed apart
    accepted: bool
    length_px: float = 0  # of a single, if the method measures it

    def moved(self, dx_px: float, dy_px: float, zoom: tuple[float, float] = (1, 1)) -> Self:
        """Return the detection shifted, and then scaled."""
        x0, y0, x1, y1 = self.box_px
        xs = [(each + dx_px) * zoom[0] for each in (self.x_px, x0, x1)]
        ys = [(each + dy_px) * zoom[1] for each in (self.y_px, y0, y1)]
        box_px, length_px = (xs[1], ys[1], xs[2], ys[2]), self.length_px * zoom[0]
        return replace(self, x_px=xs[0], y_px=ys[0], box_px=box_px, length_px=length_px)


class Scoring(ModelFile):
    """Holds a model's calibration, and the scores from which objects are accepted or doubtful."""

    calibration: tuple[float, float] = (1, 0)  # slope and offset of the log odds
    accept_score: float = 0.5  # an object counts from here up
    doubt_score: float = 0.2  # and from here up is worth a person's look

    def score(self, log_odds: np.ndarray) -> np.ndarray:
        """Turn a method's raw log odds into calibrated scores from 0 to 1."""
        return expit(self.calibration[0] * log_odds + self.calibration[1])


class Finder(Protocol):
    """Finds objects in a piece of a field. Each detection method provides one."""

    @property
    def model(self) -> Scoring: ...

    def __call__(
        self, working: np.ndarray, level: np.ndarray
    ) -> tuple[list[Detection], np.ndarray | None]:
        """Return every candidate at the working scale, and any map of bacilli per cell."""
