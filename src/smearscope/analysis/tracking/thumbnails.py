"""Small copies of frames that hold only the smear's pattern, and the shift between two of them."""

from dataclasses import dataclass, replace
from functools import lru_cache

import cv2
import numpy as np

from smearscope.analysis import texture

_UM_PER_PX = 0.74
_BLACK_SHARE, _BRIGHTEST_BLACK_DN = 0.3, 64  # the share is of the view's own brightness
_FAINTEST_CONTRAST = 0.006  # fainter detail is mostly noise, and is not amplified
_LEAST_OVERLAP = 0.08  # of a thumbnail; less cannot be told from chance
_LEAST_STATIC_FRAMES, _STATIC_MEMORY_FRAMES = 5, 200
# A speck has a share of all the detail seen at its place, which may be less after more frames.
_FAINTEST_SPECK, _SPECK_SHARES, _SPECK_FRAMES = 0.01, (0.1, 0.8), 20
_UNMOVED_PX, _UNMOVED_CORRELATION = 3, 0.8


@dataclass(frozen=True)
class Thumbnail:
    pattern: np.ndarray  # signed bytes of about equal contrast everywhere, and 0 where not lit
    shades: np.ndarray  # the same at its true contrast, in which cells outweigh mucus
    lit: np.ndarray  # 1 where the frame shows the slide, and 0 on an eyepiece's surround
    um_per_px: float
    contrast: float  # of its livelier parts; bare glass has under 0.005, and most smear over 0.01

    @property
    def view_um(self) -> complex:
        """The width and the height of its lit part."""
        return complex(*cv2.boundingRect(self.lit)[2:]) * self.um_per_px

    def turned(self, turn: complex) -> "Thumbnail":
        """Return it rotated about its middle, by the angle of a complex number."""
        if abs(turn - 1) < 0.01:
            return self
        size = self.lit.shape[::-1]
        middle = (size[0] - 1) / 2, (size[1] - 1) / 2
        matrix = cv2.getRotationMatrix2D(middle, -float(np.angle(turn, deg=True)), 1)
        pattern, shades, lit = (
            cv2.warpAffine(each.astype(np.int16), matrix, size).astype(each.dtype)
            for each in (self.pattern, self.shades, self.lit)
        )
        return replace(self, pattern=pattern, shades=shades, lit=lit)


class ThumbnailMaker:
    """Makes one camera's thumbnails, without the dust and shading that never move."""

    def __init__(self, um_per_px: float) -> None:
        self._shrink = max(2 * round(_UM_PER_PX / um_per_px / 2), 1)
        self._um_per_px = self._shrink * um_per_px
        self._detail = self._static = self._mean = self._mean_square = np.zeros((), np.float32)
        self._frames_learned = 0

    def __call__(self, pixels: np.ndarray) -> Thumbnail:
        red, green, blue = cv2.split(texture.shrink(pixels, self._shrink))
        lit = _lit(cv2.max(cv2.max(red, green), blue))
        weight = lit.astype(np.float32)
        density = cv2.log(cv2.add(green, red, dtype=cv2.CV_32F) + 16)
        around = _spread(density * weight, 7) / np.maximum(_spread(weight, 7), 1e-3)
        self._detail = cv2.GaussianBlur((density - around) * weight, (5, 5), 0.8)
        moving = (self._detail - self._static) * weight
        power = _spread(moving**2, 11)
        contrast = np.sqrt(np.maximum(power, _FAINTEST_CONTRAST**2))
        pattern = np.clip(32 * moving / contrast, -64, 64).astype(np.int8)
        lively = _nearly_greatest(power[::4, ::4][lit[::4, ::4] > 0], 0.75) ** 0.5
        shades = np.clip(400 * moving, -127, 127).astype(np.int8)
        return Thumbnail(pattern, shades, lit, self._um_per_px, lively)

    def dirt(self) -> np.ndarray:
        """Return 1 on and around the dark specks that never move, in the last thumbnail."""
        least_share = np.clip(_SPECK_FRAMES / max(self._frames_learned, 1), *_SPECK_SHARES)
        stands_out = self._static**2 > least_share * self._mean_square
        specks = np.broadcast_to(stands_out & (self._static < -_FAINTEST_SPECK), self._detail.shape)
        return cv2.dilate(specks.astype(np.uint8), np.ones((5, 5), np.uint8))

    def learn_static_pattern(self) -> None:
        """Average the last frame into what does not move. Call it once the stage has moved."""
        self._frames_learned += 1
        count = min(self._frames_learned, _STATIC_MEMORY_FRAMES)
        self._mean = self._mean + (self._detail - self._mean) / count
        self._mean_square = self._mean_square + (self._detail**2 - self._mean_square) / count
        if count >= _LEAST_STATIC_FRAMES:
            # The rest of the mean is smear, which would itself become a pattern that never moves.
            self._static = self._mean * (count * self._mean**2 > 4 * self._mean_square)


@dataclass(frozen=True)
class Match:
    offset_um: complex  # where the second thumbnail's middle lies, from the first one's
    correlation: float  # of their patterns, where they overlap
    shade_correlation: float
    significance: float  # standard deviations above what other shifts give

    @property
    def likeness(self) -> float:
        """The lesser correlation, since a faint background can agree where the cells do not."""
        return min(self.correlation, self.shade_correlation)


def match(
    first: Thumbnail, second: Thumbnail, near_um: complex = 0, reach_um: float = np.inf
) -> Match:
    """Return the offset at which two thumbnails agree best, within reach of an expected one."""
    height, width = first.lit.shape
    size = cv2.getOptimalDFTSize(15 * height // 8), cv2.getOptimalDFTSize(15 * width // 8)
    ours, theirs = (cv2.dft(_padded(each.pattern, size)) for each in (first, second))
    sums = cv2.idft(cv2.mulSpectrums(ours, theirs, 0, conjB=True), flags=cv2.DFT_REAL_OUTPUT)
    lit_px = tuple(cv2.boundingRect(first.lit)[2:])
    xs, ys, weights = _shifts(size, lit_px)
    scores = sums * weights
    spread = np.sqrt(cv2.norm(scores, cv2.NORM_L2SQR) / max(cv2.countNonZero(weights), 1))
    near_px, reach_px = near_um / first.um_per_px, reach_um / first.um_per_px
    allowed = np.outer(np.abs(ys - near_px.imag) <= reach_px, np.abs(xs - near_px.real) <= reach_px)

    def best() -> Match:
        _, score, _, (column, row) = cv2.minMaxLoc(scores, allowed.view(np.uint8))
        if score <= 0:
            return Match(near_um, 0, 0, 0)
        offset_px = complex(
            xs[column] + _vertex(scores[row].take(range(column - 1, column + 2), mode="wrap")),
            ys[row] + _vertex(scores[:, column].take(range(row - 1, row + 2), mode="wrap")),
        )
        correlations = _correlations(first, second, int(xs[column]), int(ys[row]))
        return Match(offset_px * first.um_per_px, *correlations, float(score / spread))

    found = best()
    is_unmoved = abs(found.offset_um) < _UNMOVED_PX * first.um_per_px
    if is_unmoved and found.correlation < _UNMOVED_CORRELATION:  # only dirt on the optics agrees
        allowed &= ~np.outer(np.abs(ys) <= _UNMOVED_PX, np.abs(xs) <= _UNMOVED_PX)
        return best()
    return found


def _lit(brightest: np.ndarray) -> np.ndarray:
    black_dn = min(_BLACK_SHARE * _nearly_greatest(brightest[::4, ::4], 0.95), _BRIGHTEST_BLACK_DN)
    if (lit := (brightest > black_dn).view(np.uint8)).all():
        return lit
    # Closing takes dark cells for lit. The margin keeps it from joining a disc to the frame's edge.
    wider = cv2.copyMakeBorder(lit, 8, 8, 8, 8, cv2.BORDER_REPLICATE)
    whole = cv2.morphologyEx(wider, cv2.MORPH_CLOSE, np.ones((9, 9), np.uint8))[8:-8, 8:-8]
    return cv2.erode(whole, np.ones((7, 7), np.uint8))  # an eyepiece's rim is soft


def _nearly_greatest(values: np.ndarray, share: float) -> float:
    """Return a quantile, several times faster than NumPy's own function does for so few values."""
    index = int(share * values.size)
    return float(np.partition(values, index, axis=None)[index]) if values.size else 0


def _spread(plane: np.ndarray, side_px: int) -> np.ndarray:
    return cv2.blur(cv2.blur(plane, (side_px, side_px)), (side_px, side_px))


def _padded(pattern: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    padded = np.zeros(size, np.float32)
    padded[: pattern.shape[0], : pattern.shape[1]] = pattern
    return padded


@lru_cache(8)
def _shifts(size: tuple[int, int], lit_px: tuple[int, int]) -> tuple[np.ndarray, ...]:
    """Return the shifts of a circular correlation, and weights that even out its noise."""
    ys, xs = (np.rint(np.fft.fftfreq(side) * side) for side in size)
    overlap = np.outer(
        np.maximum(1 - np.abs(ys) / max(lit_px[1], 1), 0),
        np.maximum(1 - np.abs(xs) / max(lit_px[0], 1), 0),
    )
    weights = (overlap >= _LEAST_OVERLAP) / np.sqrt(np.maximum(overlap, _LEAST_OVERLAP))
    return xs, ys, weights.astype(np.float32)


def _vertex(three: np.ndarray) -> float:
    """Return where a parabola through three samples peaks, from the middle one."""
    bend = three[0] - 2 * three[1] + three[2]
    return float(np.clip((three[0] - three[2]) / (2 * bend), -0.5, 0.5)) if bend < 0 else 0


def _correlations(first: Thumbnail, second: Thumbnail, dx: int, dy: int) -> tuple[float, float]:
    height, width = first.lit.shape[0] - abs(dy), first.lit.shape[1] - abs(dx)
    ours = np.s_[max(dy, 0) : max(dy, 0) + height, max(dx, 0) : max(dx, 0) + width]
    theirs = np.s_[max(-dy, 0) : max(-dy, 0) + height, max(-dx, 0) : max(-dx, 0) + width]
    both = (first.lit[ours] & second.lit[theirs]).astype(np.float32)
    if both.sum() < _LEAST_OVERLAP / 2 * first.lit.sum():
        return 0, 0

    def of(whole: np.ndarray, whole_other: np.ndarray) -> float:
        one, other = whole[ours] * both, whole_other[theirs] * both
        return float(np.vdot(one, other) / np.sqrt(np.vdot(one, one) * np.vdot(other, other) + 1))

    return of(first.pattern, second.pattern), of(first.shades, second.shades)
