"""Draw the pictures of an evaluation: a precision-recall plot, and sheets of captioned crops."""

from collections.abc import Mapping, Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

_PLOT_PX, _PLOT_MARGIN_PX = 1000, 130  # drawn at twice the final size, which smooths the lines
_COLUMNS, _CROP_PX, _CAPTION_PX, _HEADING_PX, _GAP_PX = 8, 150, 22, 44, 8
_CURVE_COLOUR, _POINT_COLOUR = "#1f66b4", "#d95f02"


def precision_recall(
    precision: np.ndarray, recall: np.ndarray, figures: Mapping[str, float], accept_score: float
) -> Image.Image:
    """Plot the curve, and mark the point on it from which objects are accepted."""
    picture = Image.new("RGB", (_PLOT_PX + 2 * _PLOT_MARGIN_PX,) * 2, "white")
    draw, font = ImageDraw.Draw(picture), ImageFont.load_default(28)

    def at(x: float, y: float) -> tuple[float, float]:
        return _PLOT_MARGIN_PX + x * _PLOT_PX, _PLOT_MARGIN_PX + (1 - y) * _PLOT_PX

    for tick in np.linspace(0, 1, 6).tolist():
        draw.line([at(tick, 0), at(tick, 1)], "lightgrey", 2)
        draw.line([at(0, tick), at(1, tick)], "lightgrey", 2)
        draw.text(at(tick, -0.02), f"{tick:.1f}", "black", font, "mt")
        draw.text(at(-0.02, tick), f"{tick:.1f}", "black", font, "rm")
    if len(recall):
        draw.line(list(map(at, recall.tolist(), precision.tolist())), _CURVE_COLOUR, 5)
    draw.circle(at(figures["recall"], figures["precision"]), 12, _POINT_COLOUR)
    for place, text, colour, anchor in (
        ((0.5, -0.07), "Recall of single bacilli", "black", "mt"),
        ((-0.08, 1.05), "Precision", "black", "ls"),
        ((0.03, 0.12), f"Average precision {figures['ap']:.3f}", _CURVE_COLOUR, "ls"),
        ((0.03, 0.06), f"Accepted from a score of {accept_score:.2f}", _POINT_COLOUR, "ls"),
    ):
        draw.text(at(*place), text, colour, font, anchor)
    return picture.reduce(2)


def contact_sheet(sections: Mapping[str, Sequence[tuple[np.ndarray, str]]]) -> Image.Image:
    """Lay out RGB crops with their captions, in rows under each section's heading."""
    width_px, height_px = _CROP_PX + _GAP_PX, _CROP_PX + _CAPTION_PX + _GAP_PX
    heights_px = [_HEADING_PX + -(-len(each) // _COLUMNS) * height_px for each in sections.values()]
    sheet = Image.new("RGB", (_COLUMNS * width_px + _GAP_PX, sum(heights_px)), "white")
    draw, top_px = ImageDraw.Draw(sheet), 0
    for (heading, crops), section_px in zip(sections.items(), heights_px, strict=True):
        draw.text((_GAP_PX, top_px + _GAP_PX), heading, "black", font_size=18)
        for index, (pixels, caption) in enumerate(crops):
            row, column = divmod(index, _COLUMNS)
            x_px, y_px = _GAP_PX + column * width_px, top_px + _HEADING_PX + row * height_px
            sheet.paste(Image.fromarray(pixels).resize((_CROP_PX, _CROP_PX)), (x_px, y_px))
            draw.text((x_px, y_px + _CROP_PX + 2), caption, "black", font_size=13)
        top_px += section_px
    return sheet
