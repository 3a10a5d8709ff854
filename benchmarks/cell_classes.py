"""Measures how well blood cells are named, before and after retraining, and on a leukaemic smear.

python -m benchmarks.cell_classes DATA [classes] [retraining] [speed] [leukaemia]
"""

import shutil
import sys
import tempfile
import time
from collections import Counter
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from smearscope.analysis.cells.classifier import UNCLASSIFIED, classify, shipped_classifier
from smearscope.analysis.cells.kinds import BLASTS, NORMAL
from smearscope.analysis.cells.segmentation import cells_in, central_cell
from smearscope.analysis.images import find_images, read_rgb
from smearscope.analysis.training.cells.classifier import split
from smearscope.analysis.training.cells.examples import list_labelled, read_examples
from smearscope.analysis.training.cells.retraining import retrain
from smearscope.analysis.workers import open_workers
from testkit.rigs import SMALL, read, simulated, slide

TRAINING_SETS = "baltimore", "barcelona"


@cache
def held_back(data):
    """Return the training sets' images that `cells train --hold-back` leaves out."""
    folders = [data / f"blood-cells-{name}" for name in TRAINING_SETS]
    with open_workers() as workers:
        examples = read_examples(folders, None, workers, lambda *_: None)
    listed = [e for each in folders for e in list_labelled(each) if e.file not in examples.left_out]
    return [listed[index] for index in split(examples, 5)[0][1]]


def unseen(data, name):
    """Return the images of a set that the shipped network did not learn from."""
    folder = data / f"blood-cells-{name}"
    if name in TRAINING_SETS:
        return [each for each in held_back(data) if each.file.is_relative_to(folder)]
    return list_labelled(folder)


@cache
def measured(data, name, method="network"):
    """Return the true classes of a set's unseen cells, and a row of features for each."""
    listed, classifier = unseen(data, name), shipped_classifier(method)
    rows = [classifier.features(cells_in(each.file, False, None)[0]) for each in listed]
    return np.array([each.label for each in listed]), np.array(rows)


def names(model, rows):
    return np.array([classify(model, row[None]).label for row in rows])


def figures(truth, said):
    """Return the shares that matter for blasts and for the five normal classes, as text."""
    blast, normal = truth == "blast", np.isin(truth, NORMAL)
    shares = {
        "blasts named blast or promyelocyte": np.isin(said[blast], BLASTS),
        "blasts given a normal name": np.isin(said[blast], NORMAL),
        "normal cells named rightly": said[normal] == truth[normal],
        "normal cells called blast": np.isin(said[normal], BLASTS),
        "normal cells unclassified": said[normal] == UNCLASSIFIED,
    }
    return "".join(f"\n  {k}: {v.mean():.1%} of {len(v)}" for k, v in shares.items() if len(v))


def classes(data):
    """Print the shipped models' figures on patients and laboratories that they have not seen."""
    sets = (*TRAINING_SETS, "munich", "bcisc")
    for name, method in (*((each, "network") for each in sets), ("bcisc", "textons")):
        truth, rows = measured(data, name, method)
        said = names(shipped_classifier(method).model, rows)
        right = (f"{each} {np.mean(said[truth == each] == each):.0%}" for each in np.unique(truth))
        print(f"{name}, {method}:{figures(truth, said)}\n  right:", ", ".join(right), flush=True)


def retraining(data):
    """Print the figures after retraining on 20 cells a class, over five draws of those cells."""
    for name, taught in (("bcisc", NORMAL), ("munich", ["neutrophil"])):
        (truth, rows), tested, said = measured(data, name, "network"), [], []
        for rng in map(np.random.default_rng, range(5)):
            drawn = np.r_[*(rng.permutation(np.flatnonzero(truth == c))[:20] for c in taught)]
            rest = np.setdiff1d(np.arange(len(truth)), drawn)
            tested += list(truth[rest])
            said += list(names(retrain(rows[drawn], truth[drawn].tolist()).model(), rows[rest]))
        print(f"{name}, taught {', '.join(taught)}:{figures(np.array(tested), np.array(said))}")


def speed(data):
    """Print the processor time in which one cell is outlined and named."""
    pictures = list(map(read_rgb, find_images(data / "blood-cells-baltimore" / "blast")[:101]))
    (classifier := shipped_classifier())([central_cell(pictures.pop())])
    started = time.process_time()
    for pixels in pictures:
        classifier([central_cell(pixels)])
    print(f"Outlined and named: {1000 * (time.process_time() - started) / len(pictures):.0f} ms")


def leukaemia(data):
    """Print the figures of scans of smears that are paved with real blasts and normal cells."""
    for name, um_per_px in (("baltimore", 0.1), ("munich", 0.07)):
        with tempfile.TemporaryDirectory() as folder:
            (stones := Path(folder) / "stones").mkdir()
            for number, each in enumerate(unseen(data, name)):
                if each.label in ("blast", *NORMAL):
                    shutil.copy(each.file, stones / f"{each.label}.{number}.jpg")
            paved = slide(folder=str(stones), folder_um_per_px=um_per_px)
            with simulated(SMALL, paved) as (microscope, bench):
                manifest = read(microscope, Path(folder), protocol={"assay": "leukocytes"}).manifest
            cells = [each for each in manifest.findings.objects if each.state != "rejected"]
            if not cells:
                print(f"{name}: {manifest.findings.reason}")
                continue
            places_um = np.array([(e.x_um, e.y_um) for e in cells]) + bench.lenses[-1].offset_um[:2]
            truth = np.array([bench.slide.source(*at)[0].name.split(".")[0] for at in places_um])
        said = np.array([each.kind for each in cells])
        print(f"{name}: {manifest.status}, {dict(Counter(said.tolist()))}{figures(truth, said)}")


if __name__ == "__main__":
    cv2.setNumThreads(1)
    for part in sys.argv[2:] or ("classes", "retraining", "speed", "leukaemia"):
        globals()[part](Path(sys.argv[1]))
