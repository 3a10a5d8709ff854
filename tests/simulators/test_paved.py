import numpy as np
import pytest

from smearscope.analysis.images import encode
from smearscope.simulators.optics import Lens, Optics
from smearscope.simulators.paved import PavedSlide
from smearscope.simulators.settings import SlideSettings
from testkit.fields import UM_PER_PX, Scene


@pytest.mark.parametrize(("exposure", "readable"), [(0.6, True), (0.06, False)])
def test_a_dark_photograph_is_not_brightened_into_a_smear(tmp_path, detector, exposure, readable):
    photo = (Scene((480, 320)).frame() * exposure).astype(np.uint8)
    (tmp_path / "photo.png").write_bytes(encode(photo, ".png"))
    paved = PavedSlide(settings := SlideSettings(), tmp_path, UM_PER_PX)
    optics = Optics(np.random.default_rng(0), (480, 320), noise_dn=1, dust_specks=0)
    lens, (x_um, y_um) = Lens("100x", 1.25, UM_PER_PX, 5), settings.centre_um
    frames = [optics.frame(paved, lens, (x_um + 900 * step, y_um), 0) for step in range(4)]
    assert any(detector.examine(each, UM_PER_PX)[1].readable_share for each in frames) == readable
