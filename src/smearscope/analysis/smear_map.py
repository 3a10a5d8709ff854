"""Builds a small map of the slide, which shows where the smear lies and how thick it is."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from smearscope.analysis import texture

WHITE_DN = 240
_CELL_UM = 15
_STAINED_DENSITY = 0.04


@dataclass(frozen=True)
class Thumbnail:
    """One low-power frame reduced to map cells: their colour, and which of them show texture."""

    colour: np.ndarray
    textured: np.ndarray


@dataclass(frozen=True)
class SmearMap:
    """A map of the slide with one pixel per square cell. Bare glass is `WHITE_DN` in it."""

    colour: np.ndarray
    textured: np.ndarray
    origin_um: tuple[float, float]  # the top left corner, in stage coordinates
    cell_um: float
    coarse: bool = False  # made from scattered, blurred frames, and so only a rough guide
    # The places that an assay marked for a visit, as rows of x and y.
    spots_um: np.ndarray = field(default_factory=lambda: np.empty((0, 2)))

    def smear(self) -> np.ndarray:
        """Return which cells hold smear: those with texture, or with stain too dense for any."""
        return self.textured | (self.colour.min(axis=2) < WHITE_DN / 3)

    def thickness(self) -> np.ndarray:
        """Return each cell's optical density in red light.

        Fuchsin lets red light through, so bacilli do not make a smear seem thicker.
        """
        return np.log(WHITE_DN / np.maximum(self.colour[..., 0], 1, dtype=np.float32))


def cell_px(um_per_px: float) -> int:
    """Return the side of a map cell in camera pixels, which is an even number."""
    return 2 * max(round(_CELL_UM / um_per_px / 2), 1)


def thumbnail(pixels: np.ndarray, cell_px: int) -> Thumbnail:
    """Reduce a frame to map cells of `cell_px` pixels a side."""
    half = texture.shrink(pixels, 2)
    power = texture.power(texture.detail(cv2.extractChannel(half, 1)), cell_px // 2)
    # The median keeps a speck of dust from passing for smear.
    textured = cv2.medianBlur(power, 5) > texture.SMEAR_CONTRAST**2
    return Thumbnail(texture.shrink(half, cell_px // 2), textured)


def assemble(
    thumbnails: list[Thumbnail], light: np.ndarray, corners_um: np.ndarray, cell_um: float
) -> SmearMap:
    """Join thumbnails into a map. `light` is what a thumbnail of bare glass would show."""
    x0, y0 = corners_um.min(axis=0).tolist()
    corners = np.rint((corners_um - (x0, y0)) / cell_um).astype(int)
    height, width = light.shape[:2]
    shape = np.add(corners.max(axis=0)[::-1], (height, width))
    colour, textured = np.full((*shape, 3), WHITE_DN, np.uint8), np.zeros(shape, bool)
    for tile, (x, y) in zip(thumbnails, corners, strict=True):
        colour[y : y + height, x : x + width] = cv2.convertScaleAbs(tile.colour / light * WHITE_DN)
        textured[y : y + height, x : x + width] = tile.textured
    return SmearMap(colour, textured, (x0, y0), cell_um)


def from_samples(colours: np.ndarray, origin_um: tuple[float, float], cell_um: float) -> SmearMap:
    """Make a coarse map from a grid of frames' mean colours.

    The frames need not be in focus, because stain dims the light at any defocus.
    """
    white = colours.reshape(-1, 3)[colours.sum(axis=2).argmax()] + 1
    colour = cv2.convertScaleAbs((colours + 1) / white * WHITE_DN)
    stained = np.log(white[0] / (colours[..., 0] + 1)) > _STAINED_DENSITY
    return SmearMap(colour, stained, origin_um, cell_um, coarse=True)
