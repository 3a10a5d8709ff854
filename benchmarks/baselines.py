"""Other systems' scan loops, written from descriptions of their code, on our devices.

All but one get our positions. Each saves nothing in the foreground, and is told for nothing where
focus lies, to 0.5 um, whenever it starts a new run. Like ours, each begins its next step of focus
or its next move while a frame is read out. Each yields the frames that it would save.
"""

import numpy as np
from scipy.interpolate import RBFInterpolator

from smearscope.acquisition.autofocus import with_next
from smearscope.analysis.focus import measure_focus

STEP_UM = 0.4  # three quarters of the depth of field
NEW_RUN_UM = 400
PITCH_UM = (194, 127)  # of our own fields


class Rig:
    def __init__(self, microscope, bench, seed):
        self.microscope, self._bench, self._rng = microscope, bench, np.random.default_rng(seed)
        self._last_um = np.full(2, np.inf)

    def height_um(self, place_um, known_um):
        jumped = np.linalg.norm(np.subtract(place_um, self._last_um)) > NEW_RUN_UM
        self._last_um = place_um
        return self._bench.sharp_um(*place_um) + self._rng.normal(0, 0.5) if jumped else known_um

    def sharpness(self, z_um):
        """Our own measure, so that only the loops differ."""
        self.microscope.focus(z_um)
        frame = self.microscope.snap(lambda: self.microscope.focus(z_um + STEP_UM))
        return measure_focus(frame.pixels, frame.pixels.shape[1] // 960).sharpness, frame

    def snap_and_leave(self, next_um):
        return self.microscope.snap(lambda: next_um and self.microscope.start_move(*next_um))

    def squid_focus(self, z_um):
        """Up to ten planes from four below, until the score falls under 85% of the best."""
        scores, plane_um = {}, z_um - 4 * STEP_UM
        for _ in range(10):
            scores[plane_um] = self.sharpness(plane_um)[0]
            if scores[plane_um] < 0.85 * max(scores.values()):
                break
            plane_um += STEP_UM
        return max(scores, key=scores.get)


def squid(rig, places_um, every=3):
    """A sweep on every third field, and at the start of a run."""
    z_um, since = None, 0
    for place_um, next_um in with_next(places_um):
        start_um = rig.height_um(place_um, z_um)
        sweep = start_um != z_um or since == every - 1
        rig.microscope.move(*place_um, start_um - sweep * 4 * STEP_UM)
        z_um, since = (rig.squid_focus(start_um), 0) if sweep else (z_um, since + 1)
        rig.microscope.focus(z_um)
        yield rig.snap_and_leave(next_um)


def squid_every_field(rig, places_um):
    """The same with a sweep on every field."""
    yield from squid(rig, places_um, every=1)


def map_alone(rig, places_um):
    """Sweeps at the fields nearest a 4 x 4 grid, a thin-plate spline, then one frame a field."""
    axes = map(np.linspace, places_um.min(axis=0), places_um.max(axis=0), (4, 4))
    grid_um = np.stack(np.meshgrid(*axes), -1)
    grid_um[1::2] = grid_um[1::2, ::-1].copy()
    nearest = [np.linalg.norm(places_um - at, axis=1).argmin() for at in grid_um.reshape(-1, 2)]
    points_um, heights_um = places_um[list(dict.fromkeys(nearest))], []
    for place_um in points_um:
        start_um = rig.height_um(place_um, heights_um[-1] if heights_um else None)
        rig.microscope.move(*place_um, start_um - 4 * STEP_UM)
        heights_um.append(rig.squid_focus(start_um))
    surface = RBFInterpolator(points_um, heights_um)
    for (place_um, next_um), z_um in zip(with_next(places_um), surface(places_um), strict=True):
        rig.microscope.move(*place_um, z_um)
        yield rig.snap_and_leave(next_um)


def map_on_block(rig, places_um):
    """The same over one compact block, which suits a map best and samples the smear worst."""
    grid = np.stack(np.meshgrid(np.arange(15) - 7, np.arange(20) - 9.5, indexing="ij"), -1)
    grid[1::2] = grid[1::2, ::-1].copy()
    yield from map_alone(rig, places_um[0] + grid.reshape(-1, 2) * PITCH_UM)


def smart_stack(rig, places_um):
    """From nine planes below, until the best of the last nine has two on each side."""
    z_um = None
    for place_um in places_um:
        plane_um, stack = rig.height_um(place_um, z_um) - 9 * STEP_UM, []
        rig.microscope.move(*place_um, plane_um)
        for _ in range(24):
            stack, plane_um = [*stack[-8:], rig.sharpness(plane_um)], plane_um + STEP_UM
            best = int(np.argmax([score for score, _ in stack]))
            if len(stack) == 9 and 2 <= best <= 6:
                break
        z_um = stack[best][1].z_um
        yield stack[best][1]
