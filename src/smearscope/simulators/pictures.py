"""Makes a sensor's raw pixel formats, and the picture of a slide's label."""

import cv2
import numpy as np
import zxingcpp

LABEL_PX = (320, 320)


def as_read_out(pixels: np.ndarray, pixel_format: str) -> np.ndarray:
    """Convert an RGB frame to the format in which a sensor would give it."""
    if pixel_format == "RGB":
        return pixels
    if pixel_format == "BGRA":
        return cv2.cvtColor(pixels, cv2.COLOR_RGB2BGRA)
    mosaic = np.empty(pixels.shape[:2], np.uint8)
    for index, colour in enumerate(pixel_format):
        row, column = divmod(index, 2)
        mosaic[row::2, column::2] = pixels[row::2, column::2, "RGB".index(colour)]
    return mosaic


def draw_label(text: str | None) -> np.ndarray:
    """Draw a QR code on frosted glass, a little askew and blurred."""
    label = np.full(LABEL_PX[::-1], 255, np.uint8)
    if text:
        code = np.array(zxingcpp.create_barcode(text, zxingcpp.BarcodeFormat.QRCode).to_image())
        label[30:-30, 30:-30] = cv2.resize(code, (260, 260), interpolation=cv2.INTER_NEAREST)
    askew = cv2.getRotationMatrix2D((160, 160), 4, 1)
    label = cv2.warpAffine(label, askew, LABEL_PX, borderValue=[255])
    return cv2.convertScaleAbs(cv2.GaussianBlur(label, (0, 0), 0.7), alpha=0.65, beta=40)
