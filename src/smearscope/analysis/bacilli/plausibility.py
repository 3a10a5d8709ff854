"""Judge whether a field looks like a Ziehl-Neelsen smear in ordinary, bright-field light.

All is judged on texture, which shows the dyes' colours without knowing the lamp's. The limits
enclose the Kampala training fields and the simulator's smears.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from smearscope.analysis import texture

DARK_FIELD = "a dark-field or fluorescence picture, or one taken with no light"
NO_RED = "a picture with too little red light, as of fluorescence or of a smear far too thick"
NO_COLOUR = "a monochrome picture, perhaps tinted"
# Contrasts are optical densities. Methylene blue absorbs red twice as well as green.
_RED_EXCESS, _FAINT_RED_RATIO, _FAINT_RED_EXCESS = 0.015, 1.4, 0.003
_MOST_BLUE, _MOST_BLUE_IF_PACKED, _PACKED_SKEW = 0.045, 0.028, 0.5
_DARK_OBJECTS_SKEW, _BRIGHT_OBJECTS_SKEW, _DIM_GROUND_DN = 0.15, -0.3, 150
DARKEST_RED_DN = 50  # below it a red rod is as black as its background
_BLACK_DN, _LEAST_RED_SHARE, _THICK_CONTRAST = 16, 0.2, 0.03
_FAIR_SAMPLE_CELLS, _PLAIN_GLOW, _DARK_GROUND_DN, _MOST_GLOWING_SHARE = 5000, 0.4, 70, 0.65
_LEAST_COLOUR, _COLOUR_SHARE, _CLEAR_CONTRAST, _STRONG_OBJECT = 0.05, 0.15, 0.008, 0.1


@dataclass(frozen=True)
class Appearance:
    """Measures the colour and texture of one field, each measure when it is first needed."""

    colour: np.ndarray  # the field, with a pixel for each cell of about 0.7 um
    mask: np.ndarray | None  # of the same size
    blocks: Callable[[np.ndarray], np.ndarray]  # averages a plane over the smear in each block

    @cached_property
    def detail(self) -> list[np.ndarray]:
        """Return the red, green and blue planes of optical density over close surroundings."""
        return list(cv2.split(texture.detail(self.colour)))

    @cached_property
    def power(self) -> list[np.ndarray]:
        """Return each block's squared contrast in red and in green, free of noise."""
        return [self.blocks(texture.power(plane, 1)) for plane in self.detail[:2]]

    def foreign(self) -> str | None:
        """Say what kind of picture this is, if no stain can be told in it."""
        sample = self._smear(self.colour, step=7)
        lit = sample[sample.min(axis=1) < 250]  # a glare says nothing about the ground
        if len(lit) <= len(sample) / 20:
            return None
        red_dn, green_dn, blue_dn = np.sort(lit, axis=0)[len(lit) * 3 // 4].tolist()
        # An under-exposed smear still shows dark objects, on a ground of no strong colour.
        dim = self._skew > _DARK_OBJECTS_SKEW and red_dn > max(
            0.6 * max(green_dn, blue_dn), _BLACK_DN
        )
        if red_dn < max(DARKEST_RED_DN, _LEAST_RED_SHARE * green_dn) and not dim:
            # A thick smear is dark in red too, but full of texture in the colours that it passes.
            thick = self._contrast > _THICK_CONTRAST and max(green_dn, blue_dn) > DARKEST_RED_DN
            # Auramine glows green, so a blue field is a smear whose thin spots may be searched.
            if thick and blue_dn > 1.2 * green_dn:
                return None
            return NO_RED if thick and self._skew > _BRIGHT_OBJECTS_SKEW else DARK_FIELD
        ground_dn = (red_dn + green_dn + blue_dn) / 3
        if ground_dn < _DIM_GROUND_DN and self._glows(ground_dn):
            return DARK_FIELD
        return NO_COLOUR if self._is_colourless() else None

    @cached_property
    def too_red(self) -> np.ndarray:
        """Mark the blocks where fuchsin or eosin, and not the counterstain, makes the background.

        Patches of several micrometres decide, so that rods do not. Dust on a thin smear has any
        colour, so faint texture must be redder than strong texture.
        """
        planes = cv2.split(texture.shrink(self.colour, 2))[:2]
        densities = (-cv2.log(plane.astype(np.float32) + 8) for plane in planes)
        red, green = (self._typical(each - cv2.blur(each, (15, 15))) for each in densities)
        return green > np.minimum(red + _RED_EXCESS, _FAINT_RED_RATIO * red + _FAINT_RED_EXCESS)

    @cached_property
    def haematoxylin(self) -> np.ndarray:
        """Mark the blocks whose strong texture absorbs all colours, as the nuclei of H&E do.

        Methylene blue lets blue light through, and malachite green lets green through.
        """
        if (blue := self._typical(self.detail[2])).max() <= _MOST_BLUE_IF_PACKED:
            return np.zeros(blue.shape, bool)
        red, green = map(self._typical, self.detail[:2])
        most_blue = _MOST_BLUE_IF_PACKED if self._skew < _PACKED_SKEW else _MOST_BLUE
        return (blue > most_blue) & (blue > 0.5 * red) & (green > 0.85 * red) & (green < 1.5 * red)

    def _glows(self, ground_dn: float) -> bool:
        """Tell whether objects are brighter than their ground. A crop must show it plainly."""
        if self._skew > _BRIGHT_OBJECTS_SKEW or self.haematoxylin.mean() > 0.5:
            return False  # packed nuclei have bright gaps between them
        # On a lit ground, one white arrow or bubble must not decide for the whole field.
        glowing = self.blocks(self.detail[1] ** 3) < 0
        if ground_dn > _DARK_GROUND_DN and glowing.mean() < _MOST_GLOWING_SHARE:
            return False
        green = self._smear(self.detail[1])
        return len(green) >= _FAIR_SAMPLE_CELLS or -green.min() > max(_PLAIN_GLOW, 2 * green.max())

    def _is_colourless(self) -> bool:
        """Tell whether there are strong objects, and all of them absorb every colour alike."""
        red, green, blue = map(self._smear, self.detail)
        if np.abs(red - green).max() > _LEAST_COLOUR or self._contrast < _CLEAR_CONTRAST:
            return False
        colour = max(np.std(red - green), np.std(blue - green))
        return bool(green.max() > _STRONG_OBJECT and colour < _COLOUR_SHARE * green.std())

    @cached_property
    def _skew(self) -> float:
        """Return the texture's skew.

        It is positive for dark objects on a bright ground, near 0 for packed cells, and negative
        for bright objects.
        """
        values = self._smear(self.detail[0] + self.detail[1] + self.detail[2])
        squares = values * values
        return float(np.mean(squares * values) / (np.mean(squares) ** 1.5 + 1e-12))

    @cached_property
    def _contrast(self) -> float:
        """Return the green texture of the middling block."""
        return float(np.sqrt(max(np.median(self.power[1]), 0)))

    def _typical(self, plane: np.ndarray) -> np.ndarray:
        """Return the contrast around each block, by a mean in which a few specks weigh little."""
        roots = self.blocks(cv2.sqrt(np.abs(plane)))
        return cv2.blur(roots, (3, 3), borderType=cv2.BORDER_REPLICATE) ** 2

    def _smear(self, plane: np.ndarray, step: int = 1) -> np.ndarray:
        part = plane[::step, ::step]
        if self.mask is None or not self.mask[::step, ::step].any():
            return part.reshape(-1, *plane.shape[2:])
        return part[self.mask[::step, ::step]]
