"""Khutlang's tables I, IV and V on our data, and Jadhav's recognition rate, beside the papers'.

    python -m benchmarks.khutlang DATA

Everything is fitted on every second image of zn-kampala-train, and tested on other capture runs.
"""

import sys
from pathlib import Path
from typing import get_args

import cv2
import numpy as np

from smearscope.analysis.bacilli.detector import shipped_model
from smearscope.analysis.bacilli.methods import ObjectClassifier, PixelClassifier, Rule, Selection
from smearscope.analysis.bacilli.published import classifiers, descriptors, jadhav
from smearscope.analysis.bacilli.published.khutlang import Segmenter, smooth_density
from smearscope.analysis.training.labels import read_labelled
from smearscope.analysis.training.preparation import prepare
from smearscope.analysis.training.published import khutlang, outlines
from smearscope.analysis.training.published.objects import object_table
from testkit.fields import Scene

THE_THREE = "bayes", "quadratic", "logistic"
TABLE_I = {
    "bayes": "88 / 38",
    "linear": "86 / 37",
    "logistic": "88 / 43",
    "quadratic": "88 / 38",
    "product": "89 / 40",
}
TABLES_IV_V = {  # accuracy, in the order of `ObjectClassifier`
    "fisher": (98.55, 97.67, 98.51, 97.67, 98.53, 98.55),
    "pbil": (88.96, 68.24, 83.23, 76.96, 81.02, 79.33),
    "branch-and-bound": (84.47, 66.82, 82.31, 76.07, 82.35, 77.56),
    "cfs": (84.37, 87.93, 83.23, 86.85, 82.42, 80.56),
    "sffs": (87.20, 89.01, 83.25, 75.65, 84.83, 80.45),
}
OUTLINE_LEVELS = 0.2, 0.3, 0.4, 0.5  # shares of a rod's true peak at which four outlines are drawn


def row(*cells):
    print("", *cells, "", sep=" | ", flush=True)


def pixel_table(pixels, test):
    densities = [smooth_density(each.pixels) for each in test]
    reference, judged = [], []
    for example in test:
        reference.append(mask := np.zeros(example.pixels.shape[:2], np.uint8))
        mask[*example.stained.T] = 1
        near = cv2.dilate(mask, np.ones((9, 9), np.uint8)) > 0
        judged.append(near | khutlang.clear_of_marks(example))
    wanted = np.concatenate(
        [mask[where] > 0 for mask, where in zip(reference, judged, strict=True)]
    )
    row("Pixels: common / difference rate, %", "Equal priors", "Prior of 0.1", "Paper")
    options = {name: ([name], "product") for name in get_args(PixelClassifier)}
    for title, choice in (options | {rule: (THE_THREE, rule) for rule in get_args(Rule)}).items():
        cells = []
        for prior_odds in (1, 0.1):
            masks = map(Segmenter(*pixels, *choice, prior_odds).mask, densities)
            found = np.concatenate([mask[where] for mask, where in zip(masks, judged, strict=True)])
            cells.append("{:.0f} / {:.0f}".format(*100 * np.array(outlines.rates(found, wanted))))
        row(title, *cells, TABLE_I.get(title, ""))


def outline_agreement(segmenter):
    """A generated rod's stain is known from the same view without it."""
    found, observed, at_um = [], [], (20000, 10000)
    for seed in range(50):
        scenes = (
            Scene((128, 128), seed=seed, artefacts_per_field=0, planted_um=each)
            for each in ([at_um], [])
        )
        stained, clean = (scene.frame() for scene in scenes)
        density = np.log((clean[..., 1] + 1.0) / (stained[..., 1] + 1.0))
        mask = np.zeros((128, 128), bool)
        for body in segmenter(stained):
            mask[*body.coords.T] |= density[*body.coords.T].max() > density.max() / 2
        if mask.any():
            found.append(mask)
            observed.append([density > share * density.max() for share in OUTLINE_LEVELS])
    apart_px = [
        outlines.hausdorff_px(mask, seen[1]) for mask, seen in zip(found, observed, strict=True)
    ]
    index, margin = outlines.williams_index(found, observed)
    print(
        f"{len(found)} of 50 generated rods: Hausdorff distance {np.mean(apart_px):.1f} px, "
        f"deviation {np.std(apart_px):.1f} (paper: 3.5 and 1.7); "
        f"Williams index {index:.2f} ± {margin:.2f} (0.96)"
    )


def percentages(said, truth):
    """Accuracy, sensitivity and specificity."""
    right = said == truth
    return " / ".join(f"{100 * each.mean():.1f}" for each in (right, right[truth], right[~truth]))


def main():
    rng, data = np.random.default_rng(0), Path(sys.argv[1])
    sets = (
        read_labelled(data / "zn-kampala-train", 0.11, {})[::2],
        read_labelled(data / "zn-kampala-val", 0.11, {}),
    )
    assert not {each.group for each in sets[0]} & {each.group for each in sets[1]}
    train, test = (prepare(each, [], None, [], 0, lambda *_: None).labelled for each in sets)
    pixel_table(pixels := khutlang.pixel_table(train, rng), test)
    outline_agreement(segmenter := Segmenter(*pixels, THE_THREE, "product", 0.1))

    def balanced(rows, truth):
        """As the paper's test set nearly is. Otherwise "no" alone would score over 80%."""
        each = min(truth.sum(), (~truth).sum(), 2000)
        kept = np.concatenate([rng.permutation(np.flatnonzero(c))[:each] for c in (truth, ~truth)])
        return khutlang.thinned(rows[kept], truth[kept], len(kept), rng)

    (rows, truth), (queries, wanted) = (
        balanced(*khutlang.measured_objects(s, segmenter)) for s in (train, test)
    )
    row(
        f"{len(wanted)} objects: accuracy / sensitivity / specificity (paper)",
        *get_args(ObjectClassifier),
    )
    for name in get_args(Selection):
        mean, mapping = khutlang.fit_mapping(name, rows, truth, rng)
        mapped, cells = (rows - mean) @ mapping, []
        for classifier, paper in zip(
            get_args(ObjectClassifier), TABLES_IV_V.get(name, "-" * 6), strict=True
        ):
            posterior = classifiers.fit(
                classifier, mapped, truth, khutlang.best_setting(classifier, mapped, truth)
            )
            cells.append(
                f"{percentages(posterior((queries - mean) @ mapping) > 0.5, wanted)} ({paper})"
            )
        row(name, *cells)

    model = jadhav.load(shipped_model("jadhav").read_bytes(), 1).model

    def describe(image):
        return (bodies := jadhav.segment(image, model.thresholds)), descriptors.measure(
            bodies, [descriptors.hu]
        )

    moments, wanted = balanced(*object_table(test, describe))
    said = jadhav.memberships(moments, model.means, model.deviations).argmax(axis=1) == 1
    print(f"Jadhav, {len(wanted)} objects: {percentages(said, wanted)} (paper: 98.17)")


if __name__ == "__main__":
    main()
