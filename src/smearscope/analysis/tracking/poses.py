"""Where a view lies: a turn and a shift."""

from dataclasses import dataclass
from typing import TypeVar

import numpy as np

Places = TypeVar("Places", complex, np.ndarray)


@dataclass(frozen=True)
class Pose:
    """Takes places measured from a view's middle into another frame of reference."""

    place_um: complex = 0  # of the view's middle
    turn: complex = 1  # its length is 1

    def __call__(self, places_um: Places) -> Places:
        return self.place_um + self.turn * places_um

    def __matmul__(self, inner: "Pose") -> "Pose":
        """Return the pose that applies `inner` first, and then this one."""
        return Pose(self(inner.place_um), self.turn * inner.turn)

    @property
    def inverse(self) -> "Pose":
        return Pose(-self.place_um / self.turn, 1 / self.turn)
