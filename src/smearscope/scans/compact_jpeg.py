"""Encodes a high-power field in about a third of the bytes of an ordinary JPEG."""

import io

import numpy as np
from PIL import Image

# A JPEG's steps at zero frequency, and their growth with its square, for brightness and colour.
_STEPS, _STEPS_UM_PER_PX = ((8, 2), (6, 1)), 0.093


def compact_jpeg(pixels: np.ndarray, um_per_px: float) -> bytes:
    """Return a field as a JPEG that is fine at a bacillus's size, and coarse at smaller sizes.

    A camera samples finer than the objective resolves, so most of a plain JPEG's bytes are noise.
    """
    frequencies = np.hypot(*np.indices((8, 8))).ravel() * _STEPS_UM_PER_PX / um_per_px
    tables = [np.rint(first + growth * frequencies**2).clip(1, 255) for first, growth in _STEPS]
    Image.fromarray(pixels).save(
        file := io.BytesIO(),
        "JPEG",
        qtables=[each.astype(int).tolist() for each in tables],
        subsampling="4:2:0",
        optimize=True,
    )
    return file.getvalue()
