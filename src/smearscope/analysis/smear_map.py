"""The slide at a glance: where smear lies and how thick it is."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from smearscope.analysis import texture

WHITE_DN = 240
_CELL_UM = 15
_STAINED_DENSITY = 0.04


@dataclass(frozen=True)
class Thumbnail:
    colour: np.ndarray
    textured: np.ndarray


@dataclass(frozen=True)
class SmearMap:
    """One pixel per cell. Bare glass is `WHITE_DN` in every channel."""

    colour: np.ndarray
    textured: np.ndarray
    origin_um: tuple[float, float]  # the top left corner, in stage coordinates
    cell_um: float
    coarse: bool = False  # from scattered, blurred samples: a hint, and no more
    spots_um: np.ndarray = field(default_factory=lambda: np.empty((0, 2)))  # that an assay marked

    def smear(self) -> np.ndarray:
        """Stain so dense that it hides its own texture is smear too."""
        return self.textured | (self.colour.min(axis=2) < WHITE_DN / 3)

    def thickness(self) -> np.ndarray:
        """Optical density in red light, which fuchsin lets through: bacilli do not add to it."""
        return np.log(WHITE_DN / np.maximum(self.colour[..., 0], 1, dtype=np.float32))


def cell_px(um_per_px: float) -> int:
    return 2 * max(round(_CELL_UM / um_per_px / 2), 1)


def thumbnail(pixels: np.ndarray, cell_px: int) -> Thumbnail:
    half = texture.shrink(pixels, 2)
    power = texture.power(texture.detail(cv2.extractChannel(half, 1)), cell_px // 2)
    # The median keeps a speck of dust from passing for smear.
    textured = cv2.medianBlur(power, 5) > texture.SMEAR_CONTRAST**2
    return Thumbnail(texture.shrink(half, cell_px // 2), textured)


def assemble(
    thumbnails: list[Thumbnail], light: np.ndarray, corners_um: np.ndarray, cell_um: float
) -> SmearMap:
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
    """From a grid of mean colours. Stain dims the light however far from focus it is."""
    white = colours.reshape(-1, 3)[colours.sum(axis=2).argmax()] + 1
    colour = cv2.convertScaleAbs((colours + 1) / white * WHITE_DN)
    stained = np.log(white[0] / (colours[..., 0] + 1)) > _STAINED_DENSITY
    return SmearMap(colour, stained, origin_um, cell_um, coarse=True)
