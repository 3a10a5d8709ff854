"""Map where bacilli lie with a fully convolutional network: the first stage."""

from dataclasses import dataclass

import cv2
import numpy as np

from smearscope.analysis.model_files import open_session

WORKING_UM_PER_PX = 0.18
STRIDE_PX = 4
FINE_STRIDE_PX = 2  # rods that touch lie only two or three coarse cells apart
_SIZE_STEP_PX = 8  # the network halves the image three times
_BLACK_DN = 8  # keeps the noise of dark pixels from dominating their logarithm


@dataclass(frozen=True)
class Maps:
    """Holds the network's maps, which have a cell per `STRIDE_PX` pixels. `single` is finer."""

    log_image: np.ndarray  # the input: channel, row, column
    level: np.ndarray  # the RGB at which the input is zero
    single: np.ndarray  # high at the centre of a bacillus that can be told from its neighbours
    clump: np.ndarray  # high all over bacilli that cannot
    density: np.ndarray  # bacilli per cell


def to_working_scale(
    pixels: np.ndarray, um_per_px: float, working_um_per_px: float = WORKING_UM_PER_PX
) -> np.ndarray:
    """Resample to about a network's pixel size. It does not notice a few per cent."""
    shrink = working_um_per_px / um_per_px
    binning = min(int(shrink * 1.06), *pixels.shape[:2])
    if binning > 1:  # many times faster than averaging over a fractional area
        pixels = cv2.resize(
            pixels, None, fx=1 / binning, fy=1 / binning, interpolation=cv2.INTER_AREA
        )
        shrink /= binning
    if abs(shrink - 1) < 0.06:
        return pixels
    height, width = (max(round(side / shrink), 1) for side in pixels.shape[:2])
    return cv2.resize(pixels, (width, height), interpolation=cv2.INTER_LINEAR)


def background(pixels: np.ndarray) -> np.ndarray:
    """Return the median colour of an image."""
    return np.median(pixels[::8, ::8].reshape(-1, 3), axis=0)


def log_of(value_dn: np.ndarray | float, level_dn: float) -> np.ndarray:
    """Return what a pixel value becomes in the network's input."""
    return np.log((value_dn + _BLACK_DN) / (level_dn + _BLACK_DN))


def log_ratio(pixels: np.ndarray, level: np.ndarray) -> np.ndarray:
    """Return planes of log intensity over `level`, in which exposure and white balance cancel."""
    height, width = pixels.shape[:2]
    padding = (0, -height % _SIZE_STEP_PX, 0, -width % _SIZE_STEP_PX)
    padded = cv2.copyMakeBorder(pixels, *padding, cv2.BORDER_REPLICATE)
    planes = np.empty((3, *padded.shape[:2]), np.float32)
    for plane, channel, middle in zip(planes, cv2.split(padded), level, strict=True):
        cv2.LUT(channel, log_of(np.arange(256), middle).astype(np.float32), plane)
    return planes


class Network:
    """Runs the first stage with ONNX Runtime."""

    def __init__(self, onnx: bytes, threads: int = 0) -> None:
        self._session = open_session(onnx, threads)
        self.metadata: dict[str, str] = self._session.get_modelmeta().custom_metadata_map

    def __call__(self, working: np.ndarray, level: np.ndarray | None = None) -> Maps:
        level = background(working) if level is None else level
        planes = log_ratio(working, level)
        outputs = self._session.run(["single", "clump", "density"], {"log_image": planes[None]})
        return Maps(planes, level, *(each[0, 0] for each in outputs))
