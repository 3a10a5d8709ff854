"""Check a stated pixel size against the bacilli themselves, which have a usual length."""

from collections.abc import Sequence

import numpy as np

from smearscope.analysis.bacilli.finding import Detection

_USUAL_LENGTH_UM = 4.4  # as the close-up network measures it, at the scale that suits it best
_LEAST_RODS = 2
_NEAR_ENOUGH = 0.87, 1.2  # magnifications that are not worth a second reading
_MOST_CHANGE = 1.7
_MOST_MAGNIFIED_PX = 700_000  # a little over a standard field, which bounds the time taken


def magnification(found: Sequence[Detection], um_per_px: float, smear_px: float) -> float:
    """Return how much to enlarge a field for a second reading, or 1 if it needs none.

    Pixel sizes are often guessed, and a phone's zoom varies. Rods that appear too small merge
    with their neighbours, and those that appear too large are taken for fibres.
    """
    lengths_um = [each.length_px * um_per_px for each in found if each.accepted and each.length_px]
    if len(lengths_um) < _LEAST_RODS:
        return 1
    # Rods differ widely in length, so a few of them count for less than many.
    trust = len(lengths_um) / (len(lengths_um) + 0.7)
    wanted = float(_USUAL_LENGTH_UM / np.median(lengths_um)) ** trust
    most = np.clip(np.sqrt(_MOST_MAGNIFIED_PX / smear_px), 1, _MOST_CHANGE)
    zoom = float(np.clip(wanted, 1 / _MOST_CHANGE, most))
    return 1 if _NEAR_ENOUGH[0] < zoom < _NEAR_ENOUGH[1] else zoom
