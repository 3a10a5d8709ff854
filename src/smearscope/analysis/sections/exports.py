"""Exports an analysed section as a heat map, and as annotations for QuPath and ASAP."""

import json
from collections.abc import Iterator
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import cv2
import numpy as np

from smearscope.analysis.overlay import ACCEPTED_RGB, DOUBTFUL_RGB
from smearscope.analysis.sections.section import Section

_COLOURS = {
    "single": ACCEPTED_RGB,
    "cluster": (0, 90, 160),
    "doubtful": DOUBTFUL_RGB,
    "contaminant": (150, 60, 200),
    "unreadable": (90, 90, 90),
}
_HEAT_UM, _HEAT_SIDE_PX = 60, 1600
_HOTTEST_PER_MM2 = 5000


def heat_map(section: Section) -> np.ndarray:
    """Return the overview in grey, with the density of bacilli from yellow to red (log scale)."""
    layout = section.layout
    zoom = _HEAT_SIDE_PX / max(layout.tissue.shape)
    grey = cv2.cvtColor(layout.overview, cv2.COLOR_RGB2GRAY) // 2 + 128
    picture = np.dstack([grey] * 3)
    stripes = np.add.outer(range(len(grey)), range(grey.shape[1])) * zoom % 10 < 5
    picture[(section.faults > 0) & stripes] = (70, 110, 170)
    picture = cv2.resize(picture, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    counts, px_um = (
        np.zeros(picture.shape[:2], np.float32),
        layout.cell_px[0] * layout.um_per_px / zoom,
    )
    last = np.subtract(picture.shape[1::-1], 1)
    for each in (each for each in section.found if each.detection.accepted):
        at_px = np.array([each.detection.x_px, each.detection.y_px]) * layout.um_per_px
        x, y = np.minimum(at_px / px_um, last).astype(int).tolist()
        if each.contaminant:
            cv2.circle(picture, (x, y), 5, _COLOURS["contaminant"], 2, cv2.LINE_AA)
        else:
            counts[y, x] += each.detection.bacilli
    sigma_px = min(max(_HEAT_UM / px_um, 3), 25)
    alone = 1 / (2 * np.pi * sigma_px**2)  # the peak of one bacillus
    density = cv2.GaussianBlur(counts, (0, 0), sigma_px) / alone
    heat = np.clip(np.log1p(density) / np.log1p(_HOTTEST_PER_MM2 * px_um**2 / 1e6 / alone), 0, 1)
    colour = cv2.applyColorMap((255 - 255 * heat).astype(np.uint8), cv2.COLORMAP_AUTUMN)[..., ::-1]
    share = np.minimum(density, 0.9)[..., None]
    return (picture * (1 - share) + colour * share).astype(np.uint8)


def geojson(section: Section) -> bytes:
    """Return annotations for QuPath, which crops a slide to its scanned bounds."""
    origin_px = section.layout.origin_px
    features = [
        {
            "type": "Feature",
            "geometry": {
                "type": "Polygon",
                "coordinates": [np.subtract([*ring, ring[0]], origin_px).round(1).tolist()],
            },
            "properties": {
                "objectType": "detection" if measures else "annotation",
                "classification": {"name": name, "color": _COLOURS[name]},
                "measurements": measures,
            },
        }
        for name, ring, measures in _shapes(section)
    ]
    return json.dumps({"type": "FeatureCollection", "features": features}).encode()


def asap(section: Section) -> bytes:
    """Return annotations for ASAP, as XML, measured from the slide's own corner."""
    root = Element("ASAP_Annotations")
    shapes, groups = SubElement(root, "Annotations"), SubElement(root, "AnnotationGroups")
    colours = {name: f"#{bytes(rgb).hex()}" for name, rgb in _COLOURS.items()}
    for number, (name, ring, _) in enumerate(_shapes(section)):
        keys = {"Name": f"{name} {number}", "Type": "Rectangle", "PartOfGroup": name}
        corners = SubElement(
            SubElement(shapes, "Annotation", keys, Color=colours[name]), "Coordinates"
        )
        for order, (x, y) in enumerate(ring):
            SubElement(corners, "Coordinate", Order=str(order), X=str(x), Y=str(y))
    for name, colour in colours.items():
        SubElement(
            SubElement(groups, "Group", Name=name, PartOfGroup="None", Color=colour), "Attributes"
        )
    indent(root)
    return tostring(root, "utf-8", xml_declaration=True)


def _shapes(section: Section) -> Iterator[tuple[str, list[list[float]], dict[str, float]]]:
    """Yield the class, corners and measurements of each object and each unreadable region.

    Corners are in the slide's pixels. Unreadable tissue gives one rectangle for each tile.
    """

    def ring(x0: float, y0: float, x1: float, y1: float) -> list[list[float]]:
        return np.round([(x0, y0), (x1, y0), (x1, y1), (x0, y1)], 1).tolist()

    for each in section.found:
        found = each.detection
        name = (
            "doubtful" if not found.accepted else "contaminant" if each.contaminant else found.kind
        )
        yield name, ring(*found.box_px), {"score": round(found.score, 4), "bacilli": found.bacilli}
    for rows, columns in map(section.layout.cells, section.layout.tiles):
        left, top, width, height = cv2.boundingRect(section.faults[rows, columns])
        if width:
            first = np.array([left + columns.start, top + rows.start]) * section.layout.cell_px
            yield "unreadable", ring(*first, *first + (width, height) * section.layout.cell_px), {}
