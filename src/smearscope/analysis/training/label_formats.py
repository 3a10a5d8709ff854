"""Read boxes from boxes.csv, Pascal VOC, ASAP, COCO and YOLO, with class names as written."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import yaml

from smearscope.analysis.bacilli.files import MADE_HERE
from smearscope.analysis.images import list_files
from smearscope.analysis.input_warnings import Note, listed
from smearscope.analysis.tables import read_table, read_typed_text
from smearscope.errors import InputError

LABEL_SUFFIXES = ".csv", ".xml", ".json", ".txt", ".names", ".yaml", ".yml"
_CORNERS = ("x0", "y0", "x1", "y1")
_MOST_NAMES_BYTES = 1_000_000


@dataclass(frozen=True, slots=True)
class RawBox:
    """Holds one box as its file gives it, before its image and its class are looked up."""

    source: str  # for messages
    image: str  # a path, whole or in part, with or without its ending
    name: str
    box_px: tuple[float, ...]
    group: str = ""
    dot: bool = False  # a point, which is given a bacillus's size
    frame_px: tuple[float, float] | None = None  # the image's size, as the labels state it
    in_shares: bool = False  # of the image's width and height, and not in pixels


def read_boxes(folder: Path, images: list[Path], note: Note) -> list[RawBox]:
    """Return the boxes of the first format of which the folder holds any.

    `note` is told of files that look like labels and were not used.
    """
    files = list_files(folder)[0]
    by_stem = defaultdict(list)
    for image in images:
        by_stem[image.stem.casefold()].append(image)
    for suffix in LABEL_SUFFIXES[:4]:
        found: dict[Path, list[RawBox]] = {}
        names = _yolo_names(files) if suffix == ".txt" else {}
        for file in (file for file in files if file.suffix.lower() == suffix):
            if file.name.lower() == "boxes.csv":
                found[file] = list(_ours(file))
            elif suffix == ".xml":
                tree = _xml(file)
                found[file] = [*_voc(file, tree), *_asap(file, tree)]
            elif suffix == ".json":
                found[file] = list(_coco(file))
            elif suffix == ".txt" and file.stem.casefold() in by_stem:
                found[file] = list(_yolo(file, by_stem[file.stem.casefold()], names))
        if boxes := [box for each in found.values() for box in each]:
            unused = [
                file.relative_to(folder)
                for file in files
                if file.suffix.lower() in LABEL_SUFFIXES[:4] and file not in found
                if file.name.lower() != "classes.txt"
            ]
            if unused:
                note(f"{folder}: read the {suffix} labels, and left out {listed(unused)}.")
            return boxes
    raise InputError(f"{folder}: found no boxes in boxes.csv, Pascal VOC, ASAP, COCO or YOLO files")


def _ours(file: Path) -> Iterator[RawBox]:
    for row in read_table(file, ("image", "label", *_CORNERS), ["group"]):
        box_px = tuple(map(row.number, _CORNERS))
        yield RawBox(
            row.place, row.text("image"), row.text("label"), box_px, row.cells.get("group", "")
        )


def _xml(file: Path) -> ElementTree.Element:
    try:
        return ElementTree.fromstring(read_typed_text(file).lstrip() or "<empty/>")
    except ElementTree.ParseError as error:
        raise InputError(
            f"{file}: these labels cannot be read: the XML breaks off at line {error.position[0]}"
        ) from error


def _voc(file: Path, tree: ElementTree.Element) -> Iterator[RawBox]:
    """Read Pascal VOC. The image is named like the file, as the name inside is often stale."""
    frame_px = _frame_px(*(tree.findtext(f"{{*}}size/{{*}}{key}") for key in ("width", "height")))
    for number, body in enumerate(tree.iterfind("{*}object"), 1):
        place = f"{file}, object {number}"
        box_px = tuple(
            _number(body.findtext(f"{{*}}bndbox/{{*}}{key}"), place, key)
            for key in ("xmin", "ymin", "xmax", "ymax")
        )
        name = body.findtext("{*}name") or body.findtext("{*}label", "")
        difficult = body.findtext("{*}difficult", "").strip().lower() in ("1", "true")
        name = "unsure" if difficult else name
        yield RawBox(place, str(file.with_suffix("")), name, box_px, frame_px=frame_px)


def _asap(file: Path, tree: ElementTree.Element) -> Iterator[RawBox]:
    """Read ASAP. An annotation's group is its class, and any outline gives its bounding box."""
    image = str(file.with_suffix("")).removesuffix(MADE_HERE)
    for number, shape in enumerate(tree.iterfind("{*}Annotations/{*}Annotation"), 1):
        place = f"{file}, annotation {number}"
        points = [
            [_number(each.get(axis), place, axis) for axis in "XY"]
            for each in shape.iterfind("{*}Coordinates/{*}Coordinate")
        ]
        name, dotted = shape.get("PartOfGroup", "None"), shape.get("Type") in ("Dot", "PointSet")
        name = "single" if name == "None" else name
        if name != "unreadable" and points and shape.get("Type") != "Measurement":
            for outline in [[point] for point in points] if dotted else [points]:
                yield RawBox(place, image, name, _bounds(outline), dot=dotted)


def _coco(file: Path) -> Iterator[RawBox]:
    try:
        labels = json.loads(read_typed_text(file))
    except (ValueError, RecursionError) as error:
        line = f", line {error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
        raise InputError(f"{file}{line}: not valid JSON, or cut short") from error
    if not isinstance(labels, dict) or "annotations" not in labels:
        return
    place = str(file)
    try:
        images = {str(image["id"]): image for image in labels["images"]}
        names = {str(each["id"]): str(each["name"]) for each in labels["categories"]}
        for number, each in enumerate(labels["annotations"], 1):
            place = f"{file}, annotation {number}"
            if each.get("bbox") or not isinstance(each.get("segmentation"), list):
                x, y, width, height = (_number(side, place, "bbox") for side in each["bbox"])
                box_px: tuple[float, ...] = x, y, x + width, y + height
            else:
                box_px = _bounds(np.concatenate(each["segmentation"]).reshape(-1, 2))
            image = images[str(each["image_id"])]
            crowd = str(each.get("iscrowd")).lower() in ("1", "1.0", "true")
            yield RawBox(
                place,
                f"{file.parent}/{image['file_name']}",
                "cluster" if crowd else names[str(each["category_id"])],
                box_px,
                frame_px=_frame_px(image.get("width"), image.get("height")),
            )
    except KeyError as error:
        raise InputError(
            f"{place}: needs the key or ID {error.args[0]}, which is missing"
        ) from error
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError(f"{place}: not laid out as COCO labels are") from error


def _yolo(file: Path, namesakes: list[Path], names: dict[int, str]) -> Iterator[RawBox]:
    """Read YOLO. A line is a class and a box, perhaps with a score, or a class and an outline."""
    image = max(namesakes, key=lambda each: len(set(each.parts) & set(file.parts)))
    for number, line in enumerate(read_typed_text(file).split("\n"), 1):
        place = f"{file}, line {number}"
        if not (words := line.partition("#")[0].split()):
            continue
        index, *shares = (_number(word.rstrip(","), place, "a value") for word in words)
        if len(shares) in (4, 5):
            x, y, width, height = shares[:4]
            box = x - width / 2, y - height / 2, x + width / 2, y + height / 2
        elif len(shares) >= 6 and len(shares) % 2 == 0:
            box = _bounds(np.reshape(shares, (-1, 2)))
        else:
            raise InputError(
                f"{place}: has {len(words)} values. A YOLO line is a class and then a box's "
                "x, y, width and height, or the x and y of each corner of an outline"
            )
        if max(shares) > 1.01:
            raise InputError(f"{place}: YOLO boxes are shares of the image, 0 to 1")
        yield RawBox(place, str(image), names.get(int(index), f"{index:g}"), box, in_shares=True)


def _yolo_names(files: list[Path]) -> dict[int, str]:
    for file in files:
        if file.name.lower() == "classes.txt" or file.suffix.lower() == ".names":
            return dict(enumerate(read_typed_text(file, _MOST_NAMES_BYTES).strip().splitlines()))
        if file.suffix.lower() in {".yaml", ".yml"}:
            try:
                # Only the names are wanted, and a Windows path beside them is often not valid YAML.
                text = read_typed_text(file, _MOST_NAMES_BYTES).replace("\\", "/")
                names = yaml.load(text, yaml.BaseLoader)["names"]
                names = [names] if isinstance(names, str) else names
                pairs = names.items() if isinstance(names, dict) else enumerate(names)
                return {int(index): "".join(name) for index, name in pairs}
            except (yaml.YAMLError, LookupError, TypeError, ValueError, RecursionError) as error:
                mark = getattr(error, "problem_mark", None)
                cause = f", line {mark.line + 1}: not valid YAML, so it" if mark else ":"
                raise InputError(f"{file}{cause} gives no list of class names") from error
    return {}


def _number(written: object, place: str, what: str) -> float:
    """Parse a coordinate. Labelling programs write decimal commas in some languages."""
    if written is None:
        raise InputError(f"{place}: {what} is missing")
    try:
        value = float(str(written).replace(",", "."))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise InputError(f"{place}: {what} is {str(written)[:40]!r}, which is not a number")
    return value


def _frame_px(*stated: object) -> tuple[float, float] | None:
    """Return a stated width and height, unless they are missing or zero."""
    sides = [float(str(each)) for each in stated if re.fullmatch(r"\s*\d+\.?\d*\s*", str(each))]
    return (sides[0], sides[1]) if len(sides) == 2 and all(sides) else None


def _bounds(points: np.ndarray | list[list[float]]) -> tuple[float, float, float, float]:
    (x0, y0), (x1, y1) = np.min(points, axis=0).tolist(), np.max(points, axis=0).tolist()
    return x0, y0, x1, y1
