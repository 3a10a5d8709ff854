"""Writes a scan's report as one HTML file that needs no other file and no network."""

import base64
from collections import Counter
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from jinja2 import ChoiceLoader, DictLoader, Environment, PackageLoader, StrictUndefined, Template

from smearscope.analysis.images import encode, read_rgb
from smearscope.analysis.overlay import draw_boxes
from smearscope.assays.catalogue import rules_of
from smearscope.scans.folder import REPORT, field_image
from smearscope.scans.manifest import Manifest, ObjectRecord

_MOST_SHOWN = 60  # of each state
_FIELDS_SHOWN = 4
_FIELD_WIDTH_PX = 1200


def write_report(manifest: Manifest, folder: Path, images: Path | None = None) -> None:
    """Write the report. `images` holds the fields and the map, if `folder` does not."""
    images = images or folder
    objects = sorted(manifest.findings.objects, key=lambda each: -each.score)
    by_state = {
        state: [each for each in objects if each.state == state]
        for state in ("accepted", "doubtful", "rejected")
    }
    listed = by_state["accepted"] + by_state["doubtful"]
    busiest = Counter(each.field for each in by_state["accepted"] or listed)
    counted = [field.number for field in manifest.findings.fields if field.standard_fields]
    shown = [number for number, _ in busiest.most_common(_FIELDS_SHOWN)]
    shown = shown or (counted or [field.number for field in manifest.findings.fields])[:2]
    rules = rules_of(manifest.assay)
    page = _template(rules.report_section).render(
        figures=rules.figures(manifest.findings),
        is_positive=rules.pathogen_load(manifest.findings) != "none",
        scan=manifest,
        rules=rules,
        findings=manifest.findings,
        by_state=by_state,
        most_shown=_MOST_SHOWN,
        positive_fields={each.field for each in by_state["accepted"]},
        area_um=manifest.map.area_um if manifest.map else manifest.rig["slide"]["search_area_um"],
        field_um=np.multiply(manifest.frame_px, manifest.um_per_px).tolist(),
        fields=[(number, _boxed_field(images, number, listed)) for number in shown],
        embed=lambda name, own=True: _data_url(
            ((folder if own else images) / name).read_bytes(), Path(name).suffix
        ),
    )
    (folder / REPORT).write_text(page, encoding="utf-8")


@cache
def _template(section: Path | None) -> Template:
    """Compile the report with an assay's own section, which is too slow to do for each slide."""
    own = {"section": section.read_text("utf-8")} if section else {}
    loaders = (
        DictLoader(own),
        PackageLoader(str(__package__), "."),
        PackageLoader("smearscope", "assays"),
    )
    templates = Environment(
        loader=ChoiceLoader(loaders), autoescape=True, undefined=StrictUndefined
    )
    return templates.select_template(["section", "report.html"])


def _boxed_field(folder: Path, number: int, objects: list[ObjectRecord]) -> str | None:
    if not (file := folder / field_image(number)).exists():  # the disk was full
        return None
    boxes = [(each.box_px, each.state == "accepted") for each in objects if each.field == number]
    pixels = draw_boxes(read_rgb(file), boxes)
    scale = min(_FIELD_WIDTH_PX / pixels.shape[1], 1)
    pixels = cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return _data_url(encode(pixels, ".jpg", 85), ".jpg")


def _data_url(image: bytes, suffix: str) -> str:
    kind = "png" if suffix == ".png" else "jpeg"
    return f"data:image/{kind};base64,{base64.b64encode(image).decode()}"
