"""Exports reviewed objects as a folder of fields and labels that `smearscope train` reads."""

import shutil
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

import cv2
import numpy as np
from sqlalchemy import select

from smearscope.analysis.images import encode, read_rgb
from smearscope.analysis.tables import write_table
from smearscope.assays.catalogue import image_assays
from smearscope.assays.rules import ReviewedObject
from smearscope.errors import InputError
from smearscope.lab.archive.tables import cases
from smearscope.lab.review import pictures
from smearscope.lab.review.case import Case
from smearscope.lab.session import Transaction

_ADDED_BOX_UM = 4  # a click gives no outline


def export(tx: Transaction, out: Path, warn: Callable[[str], None]) -> tuple[int, float]:
    """Export each signed field in which a person accepted or rejected an object.

    Returns the number of fields, and the pixel size to which they were all scaled.
    """
    if out.exists() and any(out.iterdir()):
        raise InputError(f"{out}: is not empty")
    signed = (
        select(cases.c.scan_id)
        .where(cases.c.revision > 0, cases.c.assay.in_(image_assays()))
        .order_by(cases.c.started_at.desc())
    )
    rows, um_per_px = [], None
    for scan_id in tx.db.scalars(signed).all():
        case = Case(tx, scan_id)
        try:
            for number, items in _reviewed_fields(case).items():
                um_per_px = um_per_px or case.manifest.um_per_px
                name, zoom = f"{scan_id}/{number:05}.jpg", case.manifest.um_per_px / um_per_px
                _copy(pictures.stored(case, case.field(number).image), out / name, zoom)
                rows += [
                    (name, label, *(zoom * box).round(1), scan_id)
                    for label, box in _boxes(case, items)
                ]
        except InputError as error:
            warn(f"Slide {case.row['slide_id']} was not exported in full. {error}")
    if um_per_px is None:
        raise InputError("No signed scan holds a reviewed object yet.")
    write_table(out / "boxes.csv", ("image", "label", "x0", "y0", "x1", "y1", "group"), rows)
    return len({row[0] for row in rows}), um_per_px


def _reviewed_fields(case: Case) -> dict[int, list[ReviewedObject]]:
    case.marks = case.signature().marks  # the signed verdicts, not those of an open amendment
    by_field = defaultdict(list)
    for item in case.items():
        by_field[item.field].append(item)
    return {field: items for field, items in by_field.items() if any(e.verdict for e in items)}


def _boxes(case: Case, items: list[ReviewedObject]) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each object's label and box.

    An object with no verdict is labelled unsure, so that the model never learns from its own
    guesses.
    """
    half_px = _ADDED_BOX_UM / 2 / case.manifest.um_per_px
    for item in items:
        if item.machine:
            found = case.manifest.findings.objects[item.number]
            labels = {"accepted": found.kind, "rejected": "artefact", None: "unsure"}
            yield labels[item.verdict], np.array(found.box_px)
        elif item.verdict == "accepted":
            yield "single", np.tile((item.x_px, item.y_px), 2) + np.repeat((-half_px, half_px), 2)


def _copy(source: Path, target: Path, zoom: float) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if zoom == 1:
        shutil.copyfile(source, target)
    else:
        target.write_bytes(encode(cv2.resize(read_rgb(source), None, fx=zoom, fy=zoom), ".jpg", 95))
