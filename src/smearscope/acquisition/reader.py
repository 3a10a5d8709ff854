"""Defines what a scan needs from an assay: a reader that chooses and analyses a slide's fields."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Protocol

import numpy as np

from smearscope.acquisition.autofocus import Autofocus, Miss
from smearscope.acquisition.operator import Operator
from smearscope.analysis.smear_map import SmearMap
from smearscope.drivers.microscope import Frame
from smearscope.drivers.rig import Objective
from smearscope.scans.folder import field_image
from smearscope.scans.manifest import CandidateRecord, FieldRecord, Findings


class Screener(Protocol):
    """Searches the frames of the screening pass for an assay's objects."""

    def analyse(self, frame: Frame, centre_um: np.ndarray) -> bool:
        """Take in a focused frame, and say whether the pass may stop. It runs on a worker thread.

        `centre_um` is the stage position at which the detail objective sees the frame's middle.
        """


class SlideReader(ABC):
    """Chooses the fields of one slide, analyses them, and decides when enough are read."""

    compact_images = False  # store the fields as compact JPEGs, and the map at about 2 um a pixel

    def spot(self, tile: np.ndarray, um_per_px: float) -> np.ndarray:
        """Return places in a pilot tile to mark on the map, as x and y. It runs on a worker thread.

        By default there are none, since fields chosen for what they hold would bias a density.
        """
        return np.empty((0, 2))

    def screener(self, objective: Objective) -> Screener | None:
        """Return what searches the whole smear through this dry objective. By default none does."""
        return None

    def candidates(self) -> tuple[CandidateRecord, ...] | None:
        """Return the screener's candidates, or None unless `revisit` has gone to them all."""
        return None

    @abstractmethod
    def targets(self, smear_map: SmearMap) -> Iterator[np.ndarray]:
        """Yield runs of stage positions to visit, best first."""

    @abstractmethod
    def analyse(self, frame: Frame) -> None:
        """Take in a focused frame. It runs on a worker thread while the stage moves on."""

    @abstractmethod
    def missed(self, why: Miss) -> None:
        """Note that a target gave no focused frame."""

    @abstractmethod
    def visits_wanted(self) -> int:
        """Say how many targets to visit before asking again. Every frame has been analysed."""

    @abstractmethod
    def progress(self) -> tuple[float, float, str]:
        """Return how much is done, the total and a note. Frames may be in analysis meanwhile."""

    def revisit(self, autofocus: Autofocus, operator: Operator) -> None:  # noqa: B027
        """Use the microscope once more after reading has ended, if the assay needs to."""

    @abstractmethod
    def conclude(self) -> Findings:
        """Sum up what has been read so far."""


def field_record(frame: Frame) -> FieldRecord:
    """Return the record of a frame that has yet to be analysed."""
    place = {key: getattr(frame, key) for key in ("number", "x_um", "y_um", "z_um")}
    return FieldRecord(**place, image=field_image(frame.number), standard_fields=0)
