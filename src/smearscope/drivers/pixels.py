"""Converts a camera's raw frames to evenly lit RGB images whose axes match the stage's."""

import math

import cv2
import numpy as np

from smearscope.drivers.rig import Camera

_BAYER = {
    "RGGB": cv2.COLOR_BayerRGGB2RGB,
    "BGGR": cv2.COLOR_BayerBGGR2RGB,
    "GRBG": cv2.COLOR_BayerGRBG2RGB,
    "GBRG": cv2.COLOR_BayerGBRG2RGB,
}
_QUARTER_TURNS = None, cv2.ROTATE_90_CLOCKWISE, cv2.ROTATE_180, cv2.ROTATE_90_COUNTERCLOCKWISE
_NEGLIGIBLE_DEG = 0.2
_GAIN_UNIT = 64


def to_rgb8(raw: np.ndarray, bit_depth: int, bayer: str | None = None) -> np.ndarray:
    """Convert a raw frame of any supported format to 8-bit RGB."""
    if bayer:
        raw = cv2.cvtColor(raw, _BAYER[bayer])
    elif raw.ndim == 2:  # a C++ adapter packs B, G, R and A into one integer
        raw = raw.view(f"u{raw.itemsize // 4}").reshape(*raw.shape, 4)
    if raw.shape[2] == 4:
        raw = cv2.cvtColor(raw, cv2.COLOR_BGRA2RGB)
    if raw.dtype == np.uint8:
        return raw
    return cv2.convertScaleAbs(raw, alpha=255 / (2**bit_depth - 1))


class Gain:
    """Applies white balance and flat field. No gain is under 1, so clipping stays visible."""

    def __init__(self, coarse: np.ndarray, sensor_px: tuple[int, int]) -> None:
        fine = cv2.resize(coarse.astype(np.float32), sensor_px) * _GAIN_UNIT
        # Bytes multiply several times faster. Dither keeps their steps from showing as contours.
        dither = np.random.default_rng(0).random(fine.shape, np.float32)
        self._gain = np.minimum(fine + dither, 255).astype(np.uint8)

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        return cv2.multiply(pixels, self._gain, scale=1 / _GAIN_UNIT)


class Orientation:
    """Mirrors and turns frames to match the stage's axes.

    Mirroring and quarter turns lose nothing. Any other angle crops the frame's corners.
    """

    def __init__(self, camera: Camera, sensor_px: tuple[int, int]) -> None:
        quarters = round(camera.angle_deg / 90)
        rest = math.radians(camera.angle_deg - 90 * quarters)
        self._mirrored, self._turn = camera.mirrored, _QUARTER_TURNS[quarters % 4]
        self.frame_px = width, height = sensor_px[::-1] if quarters % 2 else sensor_px
        self._warp = None
        if abs(rest) > math.radians(_NEGLIGIBLE_DEG):
            cos, sin = math.cos(rest), math.sin(rest)
            share = 1 / (cos + abs(sin) * max(width / height, height / width))
            self.frame_px = int(width * share) // 2 * 2, int(height * share) // 2 * 2
            turn = np.array([[cos, -sin], [sin, cos]])
            middles = (np.array([self.frame_px, (width, height)]) - 1) / 2
            self._warp = np.c_[turn, middles[0] - turn @ middles[1]]

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        if self._mirrored:
            pixels = cv2.flip(pixels, 1)
        if self._turn is not None:
            pixels = cv2.rotate(pixels, self._turn)
        if self._warp is not None:
            pixels = cv2.warpAffine(
                pixels, self._warp, self.frame_px, borderMode=cv2.BORDER_REPLICATE
            )
        return pixels
