from dataclasses import replace

import numpy as np

from smearscope.analysis.focus import vollath4
from smearscope.simulators.optics import Lens, Optics

COVERED = Lens("40x", 0.65, 0.372, 5)
UNCOVERED = replace(COVERED, uncovered=True)


class GreyDots:
    def transmittance(self, window):
        rows, columns = np.indices((window.height, window.width))
        dots = ((rows + window.top) % 12 < 4) & ((columns + window.left) % 12 < 4)
        return np.repeat(np.where(dots, 40, 240).astype(np.uint8)[..., None], 3, axis=2)


def frame(lens, defocus_um=0, relief=None, frame_px=(96, 96)):
    optics = Optics(np.random.default_rng(0), frame_px, 0, 0)
    return optics.frame(GreyDots(), lens, (0, 0), defocus_um, relief=relief)


def sharpness(plane):
    return vollath4(np.float32(plane / plane.mean()))


def test_an_uncovered_smear_is_hazier_and_its_colours_focus_apart():
    assert frame(UNCOVERED).min() > frame(COVERED).min()
    heights_um = np.linspace(-1, 1, 11)
    stack = [frame(UNCOVERED, z_um) for z_um in heights_um]
    red, green, blue = (
        heights_um[np.argmax([sharpness(each[..., channel]) for each in stack])]
        for channel in range(3)
    )
    assert green == 0 and red < 0 and blue < 0


def test_the_field_is_curved_and_objects_lie_at_their_own_depths():
    wide = frame(UNCOVERED, frame_px=(1600, 96))[..., 1]
    assert sharpness(wide[:, 752:848]) > 1.05 * sharpness(wide[:, :96])
    stepped = frame(COVERED, relief=lambda x_um, y_um: 2.0 * (x_um > 0), frame_px=(192, 96))[..., 1]
    assert sharpness(stepped[:, :60]) > 1.5 * sharpness(stepped[:, -60:])
