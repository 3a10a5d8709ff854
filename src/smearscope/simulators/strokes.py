"""Describes small stained bodies as curved strokes, and draws them at any magnification."""

import numpy as np

from smearscope.simulators.window import Window

STROKE = np.dtype(
    [
        ("x_um", "f8"),
        ("y_um", "f8"),
        ("angle", "f4"),
        ("length_um", "f4"),
        ("width_um", "f4"),
        ("bend_per_um", "f4"),
        ("bluntness", "f4"),  # 1 is a needle, 2 an ellipse, 8 a rod
        ("beading", "f4"),  # 0 is evenly stained, 1 falls to nothing between beads
        ("bead_um", "f4"),
        ("density", "f4", 3),  # optical density along the axis, RGB
        ("group_size", "i4"),  # bacilli in this one's clump; 0 for anything but a bacillus
    ]
)


def draw(strokes: np.ndarray, window: Window, density: np.ndarray) -> None:
    """Add strokes to an RGB density image as clouds of points, which conserves their stain."""
    spacing_um = window.pitch_um / 2
    along = np.ceil(strokes["length_um"] / spacing_um).astype(int)
    across = np.ceil(strokes["width_um"] / spacing_um).astype(int)
    points = along * across
    owner = np.repeat(np.arange(len(strokes)), points)
    index = np.arange(len(owner)) - np.repeat(np.cumsum(points) - points, points)
    stroke = strokes[owner]
    u = 2 * (index // across[owner] + 0.5) / along[owner] - 1
    v = 2 * (index % across[owner] + 0.5) / across[owner] - 1

    taper = np.sqrt(1 - np.abs(u) ** stroke["bluntness"])
    u_um = u * stroke["length_um"] / 2
    sag_um = stroke["bend_per_um"] * (u_um**2 - stroke["length_um"] ** 2 / 12) / 2
    v_um = v * taper * stroke["width_um"] / 2 + sag_um
    cos, sin = np.cos(stroke["angle"]), np.sin(stroke["angle"])
    x = (stroke["x_um"] + u_um * cos - v_um * sin) / window.pitch_um - window.left - 0.5
    y = (stroke["y_um"] + u_um * sin + v_um * cos) / window.pitch_um - window.top - 0.5

    # Two waves of unrelated length make the beads irregular.
    phase = 2 * np.pi * u_um / stroke["bead_um"] + 40 * stroke["angle"]
    beads = 1 - stroke["beading"] * (0.5 + 0.35 * np.cos(phase) + 0.15 * np.cos(0.37 * phase))
    area_px = stroke["length_um"] * stroke["width_um"] * taper / points[owner] / window.pitch_um**2
    weight = area_px * beads * np.sqrt(1 - v**2)

    seen = (x >= 0) & (y >= 0) & (x < window.width - 1) & (y < window.height - 1)
    x, y, stain = x[seen], y[seen], weight[seen, None] * stroke["density"][seen]
    corner = y.astype(int) * window.width + x.astype(int)
    fx, fy = x % 1, y % 1
    for step, share in (
        (0, (1 - fx) * (1 - fy)),
        (1, fx * (1 - fy)),
        (window.width, (1 - fx) * fy),
        (window.width + 1, fx * fy),
    ):
        channels = 3 * (corner + step)[:, None] + np.arange(3)
        added = (share[:, None] * stain).astype(np.float32)
        np.add.at(density.reshape(-1), channels.ravel(), added.ravel())
