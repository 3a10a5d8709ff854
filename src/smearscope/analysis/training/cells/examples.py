"""Reads a laboratory's training cells from folders named CLASS or CLASS/PATIENT."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np

from smearscope.analysis.cells.cell import Cell
from smearscope.analysis.cells.classifier import UNCLASSIFIED
from smearscope.analysis.cells.segmentation import cells_in
from smearscope.analysis.images import find_images
from smearscope.analysis.workers import Workers
from smearscope.errors import InputError
from smearscope.progress import Progress

MAX_IMAGES, MAX_CLASSES, LEAST_IMAGES = 50_000, 60, 3


@dataclass(frozen=True)
class Labelled:
    """An image file, with the class and the patient that its folders name."""

    file: Path
    label: str
    case: str  # empty if not known


@dataclass(frozen=True)
class Examples:
    """The training images, each with a list that holds its central cell."""

    cells: list[list[Cell]]
    classes: tuple[str, ...]
    labels: np.ndarray  # for each image, an index into `classes`
    cases: np.ndarray  # an image with no known case is a case of its own
    left_out: list[Path]  # the images in which no cell was found
    generated: int = 0  # the number of generated images, which are trained on but never tested

    @property
    def real(self) -> int:
        """The number of real images, which come before the generated ones."""
        return len(self.cells) - self.generated

    def with_generated(self, named: Iterable[tuple[str, Cell]]) -> Self:
        """Return a copy with generated cells added, leaving out those of other classes."""
        kept = [(self.classes.index(name), cell) for name, cell in named if name in self.classes]
        return replace(
            self,
            cells=self.cells + [[cell] for _, cell in kept],
            labels=np.r_[self.labels, np.array([label for label, _ in kept], int)],
            cases=np.r_[self.cases, self.cases.max() + 1 + np.arange(len(kept))],
            generated=len(kept),
        )

    @property
    def fewest_cases(self) -> int:
        """The number of real cases in the class that has the fewest."""
        labels, cases = self.labels[: self.real], self.cases[: self.real]
        return min(len(set(cases[labels == each])) for each in set(labels))

    @property
    def by_case(self) -> bool:
        """Whether any patient has more than one image."""
        return len(set(self.cases)) < len(self.cases)

    @property
    def of_cases(self) -> bool:
        """Whether each case has one class, as with diagnoses and unlike with kinds of cell."""
        return self.by_case and len(set(zip(self.cases, self.labels, strict=True))) == len(
            set(self.cases)
        )


def list_labelled(folder: Path) -> list[Labelled]:
    """Return the images below a folder, labelled by the names of their subfolders."""
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder")
    if len(files := find_images(folder)) > MAX_IMAGES:
        raise InputError(f"{folder}: holds {len(files)} images, and the limit is {MAX_IMAGES}")
    found, spellings = [], dict[str, str]()
    for file in files:
        *parts, _ = file.relative_to(folder).parts
        if any(part.startswith("__") for part in parts):  # what archivers and editors leave
            continue
        if not parts:
            raise InputError(f"{file}: move it into a folder named after its class")
        label = spellings.setdefault(parts[0].strip().casefold(), parts[0].strip())
        found.append(Labelled(file, label, "".join(parts[1:2]).strip()))
    if UNCLASSIFIED in spellings:
        raise InputError(f"{folder}: no class may be named {UNCLASSIFIED}")
    return found


def read_examples(
    folders: Sequence[Path],
    um_per_px: float | None,
    workers: Workers,
    progress: Progress,
) -> Examples:
    """Read and outline the folders' images, or refuse if there are too few to train on."""
    listed = [each for folder in folders for each in list_labelled(folder)]
    folder, kept, cells, left_out = folders[0], [], [], []
    classes = tuple(sorted({each.label for each in listed}))
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise InputError(
            f"{folder}: needs 2 to {MAX_CLASSES} folders of images, one for each class"
        )
    read = workers.map(
        partial(cells_in, tissue=False, um_per_px=um_per_px), (each.file for each in listed)
    )
    for done, (each, found) in enumerate(zip(listed, read, strict=True), 1):
        if found:
            kept.append(each)
            cells.append(found)
        else:
            left_out.append(each.file)
        progress("Outlining cells", done, len(listed))
    counts = Counter(each.label for each in kept)
    if few := [name for name in classes if counts[name] < LEAST_IMAGES]:
        raise InputError(
            f"{folder / few[0]}: a class needs {LEAST_IMAGES} images that show a cell, and "
            "this has "
            f"{counts[few[0]]}."
        )
    cases = np.unique(
        [each.case.casefold() or str(each.file) for each in kept], return_inverse=True
    )[1]
    return Examples(
        cells,
        classes,
        np.array([classes.index(each.label) for each in kept]),
        cases,
        left_out,
    )
