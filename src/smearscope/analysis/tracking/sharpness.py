"""How sharp a frame is, in whichever direction it is most blurred."""

import cv2
import numpy as np

from smearscope.analysis import texture

# The sharpness of a smear about 0.5 um from focus at 100x, or moved by 0.9 um in the exposure.
IN_FOCUS = 0.375
SOFTEST_FOCUS = 0.33  # the least for a frame that is known to be at the best focus of its field
_UM_PER_PX = 0.186  # finer pixels add only noise
_BLOCK_PX, _COARSER = 64, 4
_STRONGEST_SHARE = 0.4  # of the blocks, which are enough to outvote dust that is always sharp
_FLAT_SLOPE_PER_DN = (
    0.065  # of the brightness; it keeps the ratio low where there is no edge at all
)
_SLOPE_PER_DN = 2.1  # a little under that of a broad edge
_NOISE_PEAK = 0.9  # a block's steepest slope from noise alone, over the mean of its finest detail


def sharpness(green: np.ndarray, um_per_px: float, lit: np.ndarray) -> float:
    """Return how steep the strongest edges are, over their steepness at a quarter of the size.

    This depends little on what the smear holds, or on compression. It is about 0.45 in focus and
    0.28 far from it. Motion blurs one direction only, so the worst of four is returned. `lit` is
    1 where the frame shows the slide, and may have any size.
    """
    binning = max(int(1.06 * _UM_PER_PX / um_per_px), 1)
    green = texture.shrink(green, binning)
    if (zoom := binning * um_per_px / _UM_PER_PX) < 0.97:
        green = cv2.resize(green, None, fx=zoom, fy=zoom)
    rows, columns = (side // _BLOCK_PX for side in green.shape)
    if not rows * columns:
        return 0
    lit = cv2.resize(lit, green.shape[::-1], interpolation=cv2.INTER_NEAREST)
    whole = np.s_[: rows * _BLOCK_PX, : columns * _BLOCK_PX]
    inside = _block_maxima(lit[whole] == 0, _BLOCK_PX) == 0
    if not inside.any():
        return 0
    smooth = cv2.GaussianBlur(green[whole], (5, 5), 1)
    fine = _steepest(smooth, _BLOCK_PX)[:, inside]
    coarse = _steepest(cv2.pyrDown(cv2.pyrDown(smooth)), _BLOCK_PX // _COARSER)[:, inside]
    noise = _NOISE_PEAK * _finest_detail(green[whole], lit[whole])
    # Rods and dots fade in the small copy, and would look sharp through much blur. Their own
    # contrast therefore stands in where it is greater.
    ranges = cv2.morphologyEx(smooth, cv2.MORPH_GRADIENT, np.ones((9, 9), np.uint8))
    coarse = np.maximum(coarse, _SLOPE_PER_DN * _block_maxima(ranges, _BLOCK_PX)[inside])
    flat = _FLAT_SLOPE_PER_DN * cv2.mean(smooth, lit[whole])[0] + 1e-3
    ratios = np.sqrt(np.maximum(fine**2 - noise**2, 0)) / (coarse + flat)
    strongest = np.argsort(-coarse, axis=1)[:, : max(round(_STRONGEST_SHARE * inside.sum()), 1)]
    ranked = np.sort(np.take_along_axis(ratios, strongest, 1), axis=1)
    return float(ranked[:, (ranked.shape[1] - 1) // 3].min())


def _steepest(plane: np.ndarray, block_px: int) -> np.ndarray:
    """Return each block's steepest slope across, down and along both diagonals."""
    across, down = cv2.spatialGradient(plane)
    slopes = across, down, across + down, across - down
    maxima = np.array([_block_maxima(np.abs(each), block_px) for each in slopes], float)
    maxima[2:] /= np.sqrt(2)
    return maxima


def _block_maxima(plane: np.ndarray, block_px: int) -> np.ndarray:
    bands = plane.reshape(-1, block_px, plane.shape[1]).max(axis=1)
    return bands.reshape(-1, block_px).max(axis=1)


def _finest_detail(green: np.ndarray, lit: np.ndarray) -> float:
    """Return the strength of detail finer than optics can make, in a strip through the middle."""
    strip = np.s_[len(green) // 2 - 16 : len(green) // 2 + 16]
    return cv2.mean(np.abs(cv2.Sobel(green[strip], cv2.CV_32F, 2, 2)), lit[strip])[0]
