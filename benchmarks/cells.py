"""Measures the finding, outlining and retrieval of blood cells on real images.

python -m benchmarks.cells DATA [finding] [outlines] [retrieval] [scans]
"""

import sys
import tempfile
import time
from pathlib import Path
from typing import get_args

import cv2
import numpy as np
from scipy.spatial.distance import cdist

from smearscope.analysis.cells import describe
from smearscope.analysis.cells.cell import NUCLEUS
from smearscope.analysis.cells.classifier import shipped_classifier
from smearscope.analysis.cells.embedding import embedding
from smearscope.analysis.cells.methods import Segmentation, Similarity
from smearscope.analysis.cells.retrieval import Index, nearest
from smearscope.analysis.cells.segmentation import cells_in, segment
from smearscope.analysis.training.cells.examples import list_labelled
from smearscope.analysis.training.cells.outliner import dice, with_touching_cell
from smearscope.assays.leukocytes import reader
from testkit.cells import found_in_fields, masked_cells
from testkit.rigs import QUICK, read, simulated, slide


def finding(data):
    """Print the leukocyte finder's recall and precision on real fields."""
    hits, boxes, found = found_in_fields(data)
    print(f"blood-fields: recall {hits / boxes:.1%} of {boxes}, precision {hits / found:.1%}")


def outlines(data):
    """Print each method's Dice overlap, on cells alone and with a second cell pasted beside."""
    cells, rng = masked_cells(data), np.random.default_rng(0)
    touching = []
    for source, cell in cells:
        others = [each for other, each in cells if other == source and each is not cell]
        touching.append(with_touching_cell(cell, others[rng.integers(len(others))], rng))
    squares = [cv2.resize(cell.pixels, (255, 255)) for _, cell in cells[::10]]
    print(
        "| Method | Dice, cell | Dice, nucleus | Touching: Dice | Touching: overlap over "
        "union | ms |"
    )
    for method in get_args(Segmentation):
        masks = [(segment(cell.pixels, method), cell.mask) for _, cell in cells]
        alone = np.mean(
            [(dice(a > 0, b > 0), dice(a == NUCLEUS, b == NUCLEUS)) for a, b in masks], axis=0
        )
        paired = np.array(
            [
                dice(segment(p, method) > 0, cell.mask > 0)
                for p, (_, cell) in zip(touching, cells, strict=True)
            ]
        )
        started = time.thread_time()
        for square in squares:
            segment(square, method)
        each_ms = 1000 * (time.thread_time() - started) / len(squares)
        figures = (
            f"{each:.3f}" for each in (*alone, paired.mean(), np.mean(paired / (2 - paired)))
        )
        print("", method, *figures, f"{each_ms:.0f}", "", sep=" | ", flush=True)


def cells_of(folder, every=1):
    listed = list_labelled(folder)[::every]
    return listed, [cells_in(each.file, False, None) for each in listed]


def retrieval(data):
    """Print how often a cell's eight nearest neighbours, from other patients, share its class."""
    library = shipped_classifier("textons").model.textons
    for name, every in (("blood-cells-bcisc", 1), ("blood-lymphocytosis", 4)):
        kept = [
            (each, cells[0])
            for each, cells in zip(*cells_of(data / name, every), strict=True)
            if cells
        ]
        labels, cases = np.array([(each.label, each.case or str(each.file)) for each, _ in kept]).T
        for by in get_args(Similarity):
            if by == "embedding":
                vectors = embedding(
                    np.array([shipped_classifier().features(cell) for _, cell in kept])
                )
                index = Index([(vectors.shape[1], 1)])
            else:
                vectors, index = (
                    np.array([describe.signature(cell, library) for _, cell in kept]),
                    Index.of_signatures(),
                )
            index.add(vectors)
            best = [
                nearest(index.distances(v), cases != case, 8)
                for v, case in zip(vectors, cases, strict=True)
            ]
            chance = np.mean(labels[:, None] == labels)
            print(
                f"{name}, {by}: precision at eight "
                f"{np.mean(labels[best] == labels[:, None]):.1%}; chance {chance:.0%}"
            )


def scans(data):
    """Print the figures of whole scans of generated blood smears on the reference rig."""
    visit_spots = reader.visit_spots
    for seed in (900_011, 900_012, 900_013):
        maps = []
        reader.visit_spots = lambda smear_map, length, maps=maps: (
            maps.append(smear_map) or visit_spots(smear_map, length)
        )
        on_stage = slide(seed=seed, smear="blood", size_um=QUICK["simulator"]["slide"]["size_um"])
        with (
            simulated({"slide": QUICK["slide"], "simulator": {"seed": seed}}, on_stage) as (
                microscope,
                bench,
            ),
            tempfile.TemporaryDirectory() as folder,
        ):
            manifest = read(microscope, Path(folder), protocol={"assay": "leukocytes"}).manifest
        truth = bench.slide.leukocytes_in(QUICK["slide"]["search_area_um"])
        true_um, objects = np.array([each[:2] for each in truth]), manifest.findings.objects
        near = cdist(true_um, maps[0].spots_um) < 12
        seen_um = (
            np.array([(each.x_um, each.y_um) for each in objects]) + bench.lenses[-1].offset_um[:2]
        )
        right = [
            each.kind == truth[n][2]
            for each, n in zip(objects, cdist(seen_um, true_um).argmin(axis=1), strict=True)
        ]
        aside_um = [np.hypot(o.x_px - 960, o.y_px - 600) * manifest.um_per_px for o in objects]
        print(
            f"Map: recall {near.any(axis=1).mean():.1%} of {len(truth)}, precision "
            f"{near.any(axis=0).mean():.1%}. "
            f"{len(objects)} cells in {manifest.rig_time_s:.0f} s of rig time, "
            f"{np.mean(right):.0%} named right, "
            f"{np.median(aside_um):.1f} um from the centre (median)"
        )


if __name__ == "__main__":
    cv2.setNumThreads(1)
    for part in sys.argv[2:] or ("finding", "outlines", "retrieval", "scans"):
        globals()[part](Path(sys.argv[1]))
