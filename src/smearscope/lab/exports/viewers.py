"""Exports a scan for QuPath and napari, as one image of the slide with its objects beside it."""

import csv
import json
from collections.abc import Iterator
from dataclasses import asdict
from functools import cache, lru_cache
from itertools import product
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import tifffile

from smearscope.analysis.images import encode, read_rgb
from smearscope.analysis.overlay import ACCEPTED_RGB, DOUBTFUL_RGB
from smearscope.analysis.tables import inert_text
from smearscope.assays.rules import ReviewedObject
from smearscope.errors import InputError
from smearscope.lab.exports.ome import specimen_metadata
from smearscope.lab.review import pictures
from smearscope.lab.review.case import Case
from smearscope.progress import Progress, tracked

_TILE_PX = 1024
_LEVEL_STEP = 4  # each level of the pyramid is this many times smaller than the one before
_THUMBNAIL_STEP = 16  # fields this much reduced are small enough to be kept, all at once
_ADDED_RADIUS_UM = 2.5  # of the box around an object that a reviewer added
_COLOURS = {"accepted": ACCEPTED_RGB, "doubtful": DOUBTFUL_RGB, "rejected": (130, 130, 130)}
_COLUMNS = "number", "field", "state", "kind", "label", "count", "score", "machine", "verdict"


class _Slide:
    """Places a scan's fields in one image, which starts at their top left corner."""

    def __init__(self, case: Case) -> None:
        manifest = case.manifest
        if not (fields := manifest.findings.fields):
            raise InputError(f"{manifest.slide_id}: this scan has no fields")
        self.frame_px, self.um_per_px = np.array(manifest.frame_px), manifest.um_per_px
        # A field that counted is drawn over one that did not, such as a blurred first try.
        fields = tuple(sorted(fields, key=lambda field: field.standard_fields > 0))
        centres_um = np.array([(field.x_um, field.y_um) for field in fields])
        self.origin_um = centres_um.min(0) - self.frame_px / 2 * self.um_per_px
        self.corners_px = np.rint((centres_um - centres_um.min(0)) / self.um_per_px).astype(int)
        self.corner_px = dict(zip((f.number for f in fields), self.corners_px, strict=True))
        self.size_px = self.corners_px.max(0) + self.frame_px
        files = [pictures.stored(case, field.image) for field in fields]
        self._read = lru_cache(16)(lambda index: read_rgb(files[index]))
        self._thumbnail = cache(lambda index: self._reduced(self._read(index), _THUMBNAIL_STEP))

    def level_steps(self) -> list[int]:
        steps = [1]
        while max(self.size_px) > steps[-1] * 2 * _TILE_PX:
            steps.append(steps[-1] * _LEVEL_STEP)
        return steps

    def level_size_px(self, step: int) -> np.ndarray:
        return -(-self.size_px // step)

    def tiles(self, step: int, progress: Progress) -> Iterator[bytes]:
        """Yield a level's JPEG tiles row by row. A tile with no field in it takes no space."""
        starts, (width, height) = self.corners_px // step, self.level_size_px(step)
        ends = starts + np.maximum(self.frame_px // step, 1)
        for top in tracked(progress, "Writing images", range(0, height, _TILE_PX)):
            in_row = np.flatnonzero((starts[:, 1] < top + _TILE_PX) & (ends[:, 1] > top))
            for left in range(0, width, _TILE_PX):
                inside = in_row[(starts[in_row, 0] < left + _TILE_PX) & (ends[in_row, 0] > left)]
                yield self._tile(inside, starts[inside] - (left, top), step) if len(inside) else b""

    def _tile(self, indices: np.ndarray, corners_px: np.ndarray, step: int) -> bytes:
        tile = np.zeros((_TILE_PX, _TILE_PX, 3), np.uint8)
        for index, (x, y) in zip(indices.tolist(), corners_px, strict=True):
            source = self._thumbnail if step >= _THUMBNAIL_STEP else self._read
            part = self._reduced(source(index), step)[
                max(-y, 0) : _TILE_PX - y, max(-x, 0) : _TILE_PX - x
            ]
            tile[max(y, 0) :, max(x, 0) :][: part.shape[0], : part.shape[1]] = part
        return encode(tile, ".jpg")

    def _reduced(self, pixels: np.ndarray, step: int) -> np.ndarray:
        size_px = np.maximum(self.frame_px // step, 1).tolist()
        return cv2.resize(pixels, size_px, interpolation=cv2.INTER_AREA)


def write(case: Case, folder: Path, anonymous: bool, progress: Progress) -> None:
    """Write `slide.ome.tif`, `objects.geojson` for QuPath, and `objects.csv` for napari."""
    slide = _Slide(case)
    folder.mkdir()
    _write_image(slide, folder / "slide.ome.tif", specimen_metadata(case, anonymous), progress)
    _write_geojson(case, slide, folder / "objects.geojson")
    _write_points(case, slide, folder / "objects.csv")


def _write_image(slide: _Slide, file: Path, about: dict[str, Any], progress: Progress) -> None:
    plane: dict[str, Any] = {}
    for axis, um in zip("XY", slide.origin_um.tolist(), strict=True):
        plane |= {f"Position{axis}": [um], f"Position{axis}Unit": ["µm"]}
    size = {f"PhysicalSize{axis}": slide.um_per_px for axis in "XY"}
    metadata = about | size | {"Name": "slide", "axes": "YXS", "Plane": plane}
    with tifffile.TiffWriter(file, bigtiff=True, ome=True) as tiff:
        for level, step in enumerate(steps := slide.level_steps()):
            tiff.write(
                slide.tiles(step, progress),
                shape=(*slide.level_size_px(step)[::-1].tolist(), 3),
                dtype="u1",
                photometric="rgb",
                compression="jpeg",
                tile=(_TILE_PX, _TILE_PX),
                subifds=None if level else len(steps) - 1 or None,
                subfiletype=1 if level else 0,
                metadata=None if level else metadata,
            )


def _write_geojson(case: Case, slide: _Slide, file: Path) -> None:
    """Write each field as an annotation and each object as a detection, in the image's pixels."""
    findings, features = case.manifest.findings, []
    for field in findings.fields:
        corner = slide.corner_px[field.number]
        about = {"objectType": "annotation", "name": f"field {field.number}", "isLocked": True}
        measures = {"standard_fields": field.standard_fields}
        features.append(_feature(corner, corner + slide.frame_px, about, measures))
    for each in case.items():
        centre, radius_px = np.array([each.x_px, each.y_px]), _ADDED_RADIUS_UM / slide.um_per_px
        box = np.array([centre - radius_px, centre + radius_px])
        if each.machine:
            box = np.reshape(findings.objects[each.number].box_px, (2, 2))
        state = _state(each)
        about = {
            "objectType": "detection",
            "name": f"{each.label or each.kind or 'object'} {each.number}",
            "classification": {"name": state, "color": _COLOURS[state]},
        }
        measures = {"count": each.count, "reviewed": int(bool(each.verdict))}
        measures |= {} if each.score is None else {"score": each.score}
        first, last = box + slide.corner_px[each.field]
        features.append(_feature(first, last, about, measures))
    file.write_text(json.dumps({"type": "FeatureCollection", "features": features}), "utf-8")


def _feature(
    first: np.ndarray, last: np.ndarray, about: dict[str, Any], measures: dict[str, float]
) -> dict[str, Any]:
    corners = list(product(*np.round([first, last], 1).T.tolist()))
    ring = [corners[index] for index in (0, 2, 3, 1, 0)]
    return {
        "type": "Feature",
        "geometry": {"type": "Polygon", "coordinates": [ring]},
        "properties": about | {"measurements": measures},
    }


def _write_points(case: Case, slide: _Slide, file: Path) -> None:
    """Write the objects as napari's table of points: down and then across, in micrometres."""
    with file.open("w", encoding="utf-8", newline="") as text:
        table = csv.writer(text)
        table.writerow(["index", "axis-0", "axis-1", *_COLUMNS])
        for index, each in enumerate(case.items()):
            x_um, y_um = (slide.corner_px[each.field] + (each.x_px, each.y_px)) * slide.um_per_px
            about = asdict(each) | {"state": _state(each), "label": inert_text(each.label or "")}
            table.writerow([index, round(y_um, 3), round(x_um, 3), *map(about.get, _COLUMNS)])


def _state(each: ReviewedObject) -> str:
    return each.verdict or each.machine or "rejected"
