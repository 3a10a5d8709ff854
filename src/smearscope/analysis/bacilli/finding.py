"""What every detection method takes and gives."""

from dataclasses import dataclass, replace
from typing import Literal, Protocol, Self

import numpy as np
from scipy.special import expit

from smearscope.analysis.stored import Stored


@dataclass(frozen=True)
class Detection:
    x_px: float  # from the image's corner
    y_px: float
    box_px: tuple[float, float, float, float]
    score: float
    kind: Literal["single", "cluster"]
    bacilli: int  # a cluster's leaves out the rods on it that are listed apart
    accepted: bool

    def moved(self, dx_px: float, dy_px: float, zoom: tuple[float, float] = (1, 1)) -> Self:
        """Shifted, and then scaled."""
        x0, y0, x1, y1 = self.box_px
        xs = [(each + dx_px) * zoom[0] for each in (self.x_px, x0, x1)]
        ys = [(each + dy_px) * zoom[1] for each in (self.y_px, y0, y1)]
        return replace(self, x_px=xs[0], y_px=ys[0], box_px=(xs[1], ys[1], xs[2], ys[2]))


class Scoring(Stored):
    """The part of a model that gives its scores their meaning."""

    calibration: tuple[float, float] = (1, 0)  # slope and offset of the log odds
    accept_score: float = 0.5  # an object counts from here up
    doubt_score: float = 0.2  # and from here up is worth a person's look

    def score(self, log_odds: np.ndarray) -> np.ndarray:
        return expit(self.calibration[0] * log_odds + self.calibration[1])


class Finder(Protocol):
    @property
    def model(self) -> Scoring: ...

    def __call__(
        self, working: np.ndarray, level: np.ndarray
    ) -> tuple[list[Detection], np.ndarray | None]:
        """Every candidate at the working scale, and bacilli per cell if the method maps them."""
