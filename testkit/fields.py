"""Renders single frames of a generated slide, without a simulated microscope."""

import numpy as np

from smearscope.simulators.generated import GeneratedSlide
from smearscope.simulators.optics import Lens, Optics
from smearscope.simulators.settings import SlideSettings

UM_PER_PX = 0.186
OIL = Lens("100x", 1.25, UM_PER_PX, 5)
DRY = Lens("10x", 0.25, 0.93, 5)


class Scene:
    """A generated slide under simulated optics."""

    def __init__(self, frame_px=(960, 600), dust_specks=0, **slide):
        self.slide = GeneratedSlide(SlideSettings(**{"seed": 11} | slide))
        self.frame_px = frame_px
        self._optics = Optics(np.random.default_rng(5), frame_px, 2, dust_specks)

    def frame(self, at_um=(20000, 10000), defocus_um=0, lens=OIL, brightness=1):
        """Return the RGB frame centred on a place."""
        return self._optics.frame(self.slide, lens, at_um, defocus_um, brightness)

    def bacilli_px(self, at_um=(20000, 10000)):
        """Return the true positions of the bacilli in the 100x frame at a place."""
        half_um = np.array(self.frame_px) * UM_PER_PX / 2
        found = self.slide.bodies_in((*(at_um - half_um), *(at_um + half_um)))
        found = found[found["group_size"] > 0]
        return (np.c_[found["x_um"], found["y_um"]] - (at_um - half_um)) / UM_PER_PX
