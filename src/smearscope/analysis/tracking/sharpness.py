"""How sharp a frame is, in whichever direction it is most blurred."""

from dataclasses import dataclass

import cv2
import numpy as np

from smearscope.analysis import texture

# The sharpness of a smear about 0.6 um from focus at 100x, or moved by 1 um in the exposure.
IN_FOCUS = 0.365
SOFTEST_FOCUS = 0.33  # the least for a frame that is known to be at the best focus of its field
_UM_PER_PX = 0.186  # finer pixels add only noise
_BLOCK_PX, _COARSER = 64, 4
_STRONGEST_SHARE = 0.4  # of the blocks, which are enough to outvote a few specks of dust
_LEAST_CLEAR_SHARE = 0.3  # of a block, for it to be measured
_FLAT_SLOPE_PER_DN = 0.065  # of the brightness; it keeps the ratio low where there is no edge
_SLOPE_PER_DN = 2.1  # a little under that of a broad edge
_NOISE_PEAK = 0.9  # a block's steepest slope from noise alone, over the mean of its finest detail


@dataclass(frozen=True)
class Edges:
    """The strongest edge in each block of a frame. The axes are direction, row and column."""

    slopes: np.ndarray
    coarse_slopes: np.ndarray  # at a quarter of the size, and 0 in a block that shows no slide

    def sharpness(self, blocks: np.ndarray | bool = True) -> float:
        """Return how steep the strongest edges in these blocks are, over their coarse steepness.

        This depends little on what the smear holds, or on compression. It is about 0.45 in focus
        and 0.28 far from it. Motion blurs one direction only, so the worst of four is returned.
        """
        if not (blocks := blocks & (self.coarse_slopes[0] > 0)).any():
            return 0
        fine, coarse = self.slopes[:, blocks], self.coarse_slopes[:, blocks]
        strongest = np.argsort(-coarse)[:, : max(round(_STRONGEST_SHARE * blocks.sum()), 1)]
        ranked = np.sort(np.take_along_axis(fine / coarse, strongest, 1))
        return float(ranked[:, (ranked.shape[1] - 1) // 3].min())


def measure_edges(green: np.ndarray, um_per_px: float, clear: np.ndarray) -> Edges:
    """Measure a frame where `clear` is 1. That map may have any size."""
    binning = max(int(1.06 * _UM_PER_PX / um_per_px), 1)
    green = texture.shrink(green, binning)
    if (zoom := binning * um_per_px / _UM_PER_PX) < 0.97:
        green = cv2.resize(green, None, fx=zoom, fy=zoom)
    rows, columns = (side // _BLOCK_PX for side in green.shape)
    height, width = rows * _BLOCK_PX, columns * _BLOCK_PX
    top, left = (green.shape[0] - height) // 2, (green.shape[1] - width) // 2
    whole = np.s_[top : top + height, left : left + width]
    clear = cv2.resize(clear, green.shape[::-1], interpolation=cv2.INTER_NEAREST)[whole]
    smooth = cv2.GaussianBlur(green[whole], (5, 5), 1)
    fine = _steepest(smooth, clear, _BLOCK_PX)
    small, small_clear = cv2.pyrDown(cv2.pyrDown(smooth)), clear[::_COARSER, ::_COARSER]
    coarse = _steepest(small, small_clear, _BLOCK_PX // _COARSER)
    noise = _NOISE_PEAK * _finest_detail(green[whole], clear)
    # Rods and dots fade in the small copy, and would look sharp through much blur. Their own
    # contrast therefore stands in where it is greater.
    ranges = cv2.morphologyEx(smooth, cv2.MORPH_GRADIENT, np.ones((9, 9), np.uint8)) * clear
    coarse = np.maximum(coarse, _SLOPE_PER_DN * _block_maxima(ranges, _BLOCK_PX))
    coarse += _FLAT_SLOPE_PER_DN * cv2.mean(smooth, clear)[0] + 1e-3
    shares = cv2.resize(small_clear.astype(float), (columns, rows), interpolation=cv2.INTER_AREA)
    slopes = np.reshape(
        [np.sqrt(np.maximum(fine**2 - noise**2, 0)), coarse], (2, -1, rows, columns)
    )
    return Edges(*slopes * (shares >= _LEAST_CLEAR_SHARE))


def _steepest(plane: np.ndarray, clear: np.ndarray, block_px: int) -> np.ndarray:
    """Return each block's steepest slope across, down and along both diagonals."""
    across, down = (each * clear for each in cv2.spatialGradient(plane))
    slopes = across, down, across + down, across - down
    maxima = np.array([_block_maxima(np.abs(each), block_px) for each in slopes], float)
    maxima[2:] /= np.sqrt(2)
    return maxima


def _block_maxima(plane: np.ndarray, block_px: int) -> np.ndarray:
    bands = plane.reshape(-1, block_px, plane.shape[1]).max(axis=1)
    return bands.reshape(-1, block_px).max(axis=1)


def _finest_detail(green: np.ndarray, clear: np.ndarray) -> float:
    """Return the strength of detail finer than optics can make, in a strip through the middle."""
    strip = np.s_[len(green) // 2 - 16 : len(green) // 2 + 16]
    return cv2.mean(np.abs(cv2.Sobel(green[strip], cv2.CV_32F, 2, 2)), clear[strip])[0]
