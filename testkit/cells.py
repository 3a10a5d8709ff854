"""Reads the public sets of blood images, and scans blood smears, for tests and benchmarks."""

from collections import defaultdict

import numpy as np

from smearscope.analysis.cells.cell import Cell
from smearscope.analysis.cells.colour import white_of
from smearscope.analysis.cells.finder import find_leukocytes
from smearscope.analysis.images import find_images, read_rgb
from smearscope.analysis.tables import read_table
from testkit.rigs import SMALL, read, simulated, slide

FIELDS_UM_PER_PX = 0.065  # from the size of their red cells


def blood_scan(data, cells=20, oiled=None, gate="leukocyte", **smear):
    """Scan a small simulated blood smear, and return its manifest and the simulator's bench."""
    with simulated(SMALL, slide(**{"seed": 8, "smear": "blood"} | smear)) as (microscope, bench):
        protocol = {"assay": "leukocytes", "leukocytes": {"cells": cells, "gate": gate}}
        manifest = read(microscope, data, protocol=protocol, oiled=oiled).manifest
    assert bench.collisions == []
    return manifest, bench


def found_in_fields(data):
    """Run the leukocyte finder on real fields, and return hits, true boxes and detections."""
    boxes, counts = defaultdict(list), np.zeros(3, int)
    for row in read_table(data / "blood-fields" / "boxes.csv", ["image"]):
        boxes[row.text("image")].append([row.number(key) for key in ("x0", "y0", "x1", "y1")])
    for file in find_images(data / "blood-fields"):
        found, (low, high) = (
            find_leukocytes(read_rgb(file), FIELDS_UM_PER_PX),
            np.split(np.reshape(boxes[file.name], (-1, 4)), 2, 1),
        )
        inside = np.all((found[:, None] >= low) & (found[:, None] <= high), axis=2)
        counts += min(inside.any(axis=0).sum(), inside.any(axis=1).sum()), len(low), len(found)
    return counts


def masked_cells(data):
    """Return each cell that has a published mask, with the letter that names its source."""
    cells = []
    for file in find_images(data / "blood-masks" / "images"):
        mask = np.rint(
            read_rgb(data / "blood-masks" / "masks" / f"{file.stem}.png")[..., 0] / 128
        ).astype(np.uint8)
        cells.append((file.name[0], Cell(pixels := read_rgb(file), mask, white_of(pixels), 0)))
    return cells
