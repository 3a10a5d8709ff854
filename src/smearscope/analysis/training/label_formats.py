"""Boxes from our boxes.csv, Pascal VOC, ASAP, COCO and YOLO, with their class names as written."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import yaml

from smearscope.analysis.bacilli.files import MADE_HERE
from smearscope.analysis.images import upright_size_px
from smearscope.analysis.tables import read_table, read_text
from smearscope.errors import InputError

_CORNERS = ("x0", "y0", "x1", "y1")


@dataclass(frozen=True)
class RawBox:
    source: str  # for messages
    image: str  # a path, whole or in part, with or without its ending
    name: str
    box_px: tuple[float, ...]
    group: str = ""
    dot: bool = False  # a point, which is given a bacillus's size


def read_boxes(folder: Path, images: list[Path]) -> list[RawBox]:
    """From the first format of which the folder holds any box."""
    files = sorted(file for file in folder.rglob("*") if not file.name.startswith("."))
    by_stem: dict[str, list[Path]] = {}
    for image in images:
        by_stem.setdefault(image.stem, []).append(image)
    for suffix in (".csv", ".xml", ".json", ".txt"):
        boxes: list[RawBox] = []
        names = _yolo_names(files) if suffix == ".txt" else {}
        for file in (file for file in files if file.suffix.lower() == suffix):
            try:
                if file.name.lower() == "boxes.csv":
                    boxes += _ours(file)
                elif suffix == ".xml":
                    tree = ElementTree.parse(file).getroot()
                    boxes += [*_voc(file, tree), *_asap(file, tree)]
                elif suffix == ".json":
                    boxes += _coco(file)
                elif suffix == ".txt" and file.stem in by_stem:
                    boxes += _yolo(file, by_stem[file.stem], names)
            except (ValueError, LookupError, TypeError, SyntaxError, RecursionError) as error:
                raise InputError(f"{file}: these labels cannot be read: {error!r}") from error
        if boxes:
            return boxes
    raise InputError(f"{folder}: found no boxes in boxes.csv, Pascal VOC, ASAP, COCO or YOLO files")


def _ours(file: Path) -> Iterator[RawBox]:
    for row in read_table(file, ("image", "label", *_CORNERS)):
        box_px = tuple(map(row.number, _CORNERS))
        yield RawBox(
            row.place, row.text("image"), row.text("label"), box_px, row.cells.get("group", "")
        )


def _voc(file: Path, tree: ElementTree.Element) -> Iterator[RawBox]:
    """The image is the one named like the file; the name inside is often stale."""
    for body in tree.iterfind("object"):
        box_px = tuple(
            float(body.findtext(f"bndbox/{key}", "")) for key in ("xmin", "ymin", "xmax", "ymax")
        )
        name = body.findtext("name") or body.findtext("label", "")
        name = "unsure" if body.findtext("difficult", "").strip() == "1" else name
        yield RawBox(str(file), str(file.with_suffix("")), name, box_px)


def _asap(file: Path, tree: ElementTree.Element) -> Iterator[RawBox]:
    """An annotation's group is its class. Any outline gives its bounding box."""
    image = str(file.with_suffix("")).removesuffix(MADE_HERE)
    for shape in tree.iterfind("Annotations/Annotation"):
        # ASAP writes decimal commas where the computer's language has them.
        points = [
            [float(each.attrib[axis].replace(",", ".")) for axis in "XY"]
            for each in shape.iterfind("Coordinates/Coordinate")
        ]
        name, dotted = shape.get("PartOfGroup", "None"), shape.get("Type") in ("Dot", "PointSet")
        if name != "unreadable" and points and shape.get("Type") != "Measurement":
            for outline in [[point] for point in points] if dotted else [points]:
                box_px = (*np.min(outline, axis=0), *np.max(outline, axis=0))
                yield RawBox(
                    str(file), image, "single" if name == "None" else name, box_px, dot=dotted
                )


def _coco(file: Path) -> Iterator[RawBox]:
    labels = json.loads(read_text(file))
    if not isinstance(labels, dict) or "annotations" not in labels:
        return
    images = {image["id"]: image["file_name"] for image in labels["images"]}
    names = {category["id"]: category["name"] for category in labels["categories"]}
    for each in labels["annotations"]:
        x, y, width, height = map(float, each["bbox"])
        name = "cluster" if each.get("iscrowd") else names[each["category_id"]]
        image = f"{file.parent}/{images[each['image_id']]}"
        yield RawBox(str(file), image, name, (x, y, x + width, y + height))


def _yolo(file: Path, namesakes: list[Path], names: dict[int, str]) -> Iterator[RawBox]:
    image = max(namesakes, key=lambda each: len(set(each.parts) & set(file.parts)))
    width, height = upright_size_px(image)
    for number, line in enumerate(read_text(file).splitlines(), 1):
        if line.strip():
            index, x, y, w, h = map(float, line.split())
            if max(x, y, w, h) > 1.01:
                raise InputError(
                    f"{file}, line {number}: YOLO boxes are shares of the image, 0 to 1"
                )
            box_px = (
                (x - w / 2) * width,
                (y - h / 2) * height,
                (x + w / 2) * width,
                (y + h / 2) * height,
            )
            yield RawBox(
                f"{file}, line {number}", str(image), names.get(int(index), f"{index:g}"), box_px
            )


def _yolo_names(files: list[Path]) -> dict[int, str]:
    for file in files:
        if file.name.lower() == "classes.txt" or file.suffix == ".names":
            return dict(enumerate(read_text(file).splitlines()))
        if file.suffix in {".yaml", ".yml"}:
            try:
                names = yaml.safe_load(read_text(file))["names"]
                return {
                    i: str(n)
                    for i, n in (names.items() if isinstance(names, dict) else enumerate(names))
                }
            except (yaml.YAMLError, LookupError, TypeError) as error:
                raise InputError(f"{file}: found no list of class names") from error
    return {}
