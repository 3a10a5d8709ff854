"""Read a folder of labelled images, and divide it by group."""

import math
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

import numpy as np

from smearscope.analysis.bacilli.files import MADE_HERE, WITH_SLIDES, pixel_size_um
from smearscope.analysis.images import find_images, read_rgb, upright_size_px
from smearscope.analysis.input_warnings import Note, warn
from smearscope.analysis.sections.reader import is_whole_slide, open_slide
from smearscope.analysis.training.label_formats import LABEL_SUFFIXES, RawBox, read_boxes
from smearscope.analysis.training.label_frames import upright_boxes
from smearscope.errors import InputError

LABELS = {
    "single": ("bacillus", "bacilli", "tbbacillus", "afb", "tb", "mycobacterium", "contaminant"),
    "cluster": ("clump",),
    "unsure": ("doubtful",),
    "artefact": ("artifact", "debris"),
}
MAX_IMAGE_MM2 = 1.5  # it is held whole at the working scale
_HELD_OUT_SHARE = 0.2
_STAND_IN_GROUPS = 5
_DOT_UM, _WINDOW_UM = 4.5, 80


@dataclass(frozen=True, eq=False)
class LabelledImage:
    """Names an image, or a square of a whole slide, and holds its boxes."""

    file: Path
    um_per_px: float
    boxes_px: np.ndarray  # x0, y0, x1, y1
    labels: list[str]  # keys of `LABELS`
    group: str  # a slide or capture run; empty if not known
    window_px: tuple[int, int, int, int] | None = None  # of a whole slide: corner and size

    def pixels(self) -> np.ndarray:
        if self.window_px:
            return open_slide(self.file).read(*self.window_px)
        return read_rgb(self.file, colour_needed=True)


def read_labelled(
    folder: Path, um_per_px: float | None, classes: Mapping[str, str], note: Note = warn
) -> list[LabelledImage]:
    """Return every image in the folder. One without boxes is taken to hold no bacilli."""
    if folder.is_file():
        raise InputError(f"{folder}: give the folder that holds the images and their labels")
    found = find_images(folder, WITH_SLIDES, note, expected=LABEL_SUFFIXES)
    images = [each for each in found if not each.stem.endswith(MADE_HERE)]
    raw = read_boxes(folder, images, note)
    meanings = _meanings(raw, classes)
    by_stem, by_image = defaultdict(list), defaultdict(list)
    for image in images:
        for stem in {image.stem, image.stem.removesuffix(".ome")}:
            by_stem[stem.casefold()].append(image)
    for box in raw:
        x0, y0, x1, y1 = box.box_px
        if not ((box.dot or (x0 < x1 and y0 < y1)) and np.isfinite(box.box_px).all()):
            raise InputError(f"{box.source}: a box must have x0 < x1 and y0 < y1")
        by_image[_image_of(box, by_stem)].append(box)
    in_subfolders = len({image.parent for image in images}) > 1
    slides = set(filter(is_whole_slide, images))
    upright = upright_boxes({each: by_image[each] for each in images if each not in slides}, note)
    labelled: list[LabelledImage] = []
    for image in images:
        boxes, size_um = by_image[image], pixel_size_um(image, um_per_px)
        as_drawn = np.reshape([box.box_px for box in boxes], (-1, 4)).astype(float)
        boxes_px = upright.get(image, as_drawn)
        if image not in slides and (mm2 := _area_mm2(image, size_um)) > MAX_IMAGE_MM2:
            raise InputError(
                f"{image}: covers {mm2:.1f} mm², and the limit for a labelled image is "
                f"{MAX_IMAGE_MM2}. Cut it up, or save it as a tiled pyramid"
            )
        boxes_px[[box.dot for box in boxes]] += np.array([-1, -1, 1, 1]) * _DOT_UM / 2 / size_um
        group = next((box.group for box in boxes if box.group), "")
        group = group or (str(image.parent) if in_subfolders else "")
        whole = LabelledImage(
            image, size_um, boxes_px, [meanings[box.name] for box in boxes], group
        )
        labelled += _windows(whole) if image in slides else [whole]
    return labelled


def _area_mm2(image: Path, um_per_px: float) -> float:
    return math.prod(upright_size_px(image)) * um_per_px**2 / 1e6


def _windows(slide: LabelledImage) -> Iterator[LabelledImage]:
    """Yield the squares of a whole slide that hold an annotation, since the rest is unread."""
    step_px, margin_px = (round(each / slide.um_per_px) for each in (_WINDOW_UM, _DOT_UM))
    middles_px = (slide.boxes_px[:, :2] + slide.boxes_px[:, 2:]) / 2
    side_px, labels = step_px + 2 * margin_px, np.array(slide.labels, str)
    squares = (middles_px // step_px).astype(int)
    for square in np.unique(squares, axis=0):
        corner_px = square * step_px - margin_px
        seen = np.all(
            (slide.boxes_px[:, 2:] > corner_px) & (slide.boxes_px[:, :2] < corner_px + side_px),
            axis=1,
        )
        # A neighbouring square's objects show in the margin, and are its to count.
        own = np.where(np.all(squares[seen] == square, axis=1), labels[seen], "unsure")
        yield replace(
            slide,
            boxes_px=slide.boxes_px[seen] - np.tile(corner_px, 2),
            labels=own.tolist(),
            group=str(slide.file),
            window_px=(int(corner_px[0]), int(corner_px[1]), side_px, side_px),
        )


def split(images: Sequence[LabelledImage]) -> tuple[list[LabelledImage], list[LabelledImage]]:
    """Divide images for training and validation. A group's fields overlap, so it stays whole.

    Without groups, runs of consecutive names stand in for them.
    """
    if len({image.group for image in images} - {""}) < 2:
        images = [
            replace(image, group=f"part {_STAND_IN_GROUPS * index // len(images) + 1}")
            for index, image in enumerate(images)
        ]
    singles = Counter(
        image.group for image in images for label in image.labels if label == "single"
    )
    groups = sorted(set(singles) - {""}, key=lambda group: (singles[group], group))
    if len(groups) < 2:
        raise InputError("Boxed single bacilli must lie in two or more groups, to hold one out.")
    held_out, boxes = {groups[0]}, singles[groups[0]]
    for group in groups[1:-1]:
        boxes += singles[group]
        if boxes - singles[group] / 2 > _HELD_OUT_SHARE * singles.total():
            break
        held_out.add(group)
    return (
        [image for image in images if image.group not in held_out],
        [image for image in images if image.group in held_out],
    )


def _meanings(boxes: Sequence[RawBox], classes: Mapping[str, str]) -> dict[str, str]:
    """Return the label for each class name. A lone class of any name is taken as single."""
    known = {name: label for label, others in LABELS.items() for name in (label, *others)}
    known |= {_plain(name): label for name, label in classes.items()}
    sources = {box.name: box.source for box in reversed(boxes)}
    unknown = sorted(name for name in sources if _plain(name) not in known)
    if unknown and len(set(map(_plain, sources))) > 1:
        place, name = sources[unknown[0]], _plain(unknown[0])
        if not name:
            raise InputError(f"{place}: the class has no name")
        raise InputError(
            f"{place}: what is the class '{name}'? Say so with --class '{name}=single'; "
            f"the choices are {', '.join(LABELS)}."
        )
    return {name: known.get(_plain(name), "single") for name in sources}


def _plain(name: str) -> str:
    words = unicodedata.normalize("NFKC", name).casefold().split()
    return "".join(filter(str.isprintable, " ".join(words)))


def _image_of(box: RawBox, by_stem: Mapping[str, list[Path]]) -> Path:
    """Find a label's image. Of several with one name, the one with the closest path is taken."""
    named = PurePosixPath(box.image.replace("\\", "/"))
    stem = named.stem if named.suffix.lower() in WITH_SLIDES else named.name
    shared = {each: len(set(each.parts) & set(named.parts)) for each in by_stem[stem.casefold()]}
    best = [each for each in shared if shared[each] == max(shared.values())]
    if len(best) != 1:
        trouble = f"could be {best[0]} or {best[1]}" if best else "is not in the folder"
        raise InputError(f"{box.source}: the image {named.name} {trouble}")
    return best[0]
