"""The network that ranks places through a dry objective."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from smearscope.analysis.bacilli.detector import shipped_model
from smearscope.analysis.screening import ScreenNetwork, rank_spots
from smearscope.analysis.training.examples import TrainingSets, from_points
from smearscope.analysis.training.screen_net import write_model
from smearscope.errors import InputError
from smearscope.scope.protocol import load_protocol
from smearscope.simulators.optics import Lens
from testkit.fields import UM_PER_PX, Scene

RODS_UM = (19_960, 9_975), (20_035, 10_020)


@pytest.mark.parametrize(("na", "um_per_px"), [(0.65, 0.2325), (0.65, 0.33), (0.5, 0.465)])
def test_bacilli_outrank_all_else_and_are_placed_precisely(detector, na, um_per_px):
    frame_px = round(130 / um_per_px), round(90 / um_per_px)
    pixels = Scene(frame_px, planted_um=RODS_UM).frame(
        lens=Lens("", na, um_per_px, 5, uncovered=True)
    )
    best_px = rank_spots(pixels, um_per_px, ScreenNetwork(), detector)
    best_px = best_px[np.argsort(-best_px[:, 2])[:2], :2]
    found_um = (best_px - np.divide(frame_px, 2)) * um_per_px + (20_000, 10_000)
    assert cdist(RODS_UM, found_um).min(axis=1).max() < 1.5


def test_bare_glass_has_no_spots(detector):
    glass = np.full((101, 203, 3), 220, np.uint8)
    assert rank_spots(glass, 0.465, ScreenNetwork(), detector).shape == (0, 3)


def test_a_trained_network_runs_and_any_other_model_is_refused(tmp_path):
    scene = Scene((320, 240), afb_per_field=60, clumping=0)
    rods_px = scene.bacilli_px()
    example = from_points(scene.frame(), UM_PER_PX, rods_px, np.ones(len(rods_px)))
    sets = TrainingSets([example], [], [])
    write_model(sets, 20, 8, 0, file := tmp_path / "screen.onnx", lambda *_: None)
    assert ScreenNetwork(file)(scene.frame(), UM_PER_PX).shape[1] == 3
    protocol = load_protocol({"afb": {"screen_model": shipped_model("network")}})
    with pytest.raises(InputError, match="train --screen"):
        protocol.plan_scan(None)
