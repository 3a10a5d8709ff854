"""Choose the colour thresholds, and fit each class's fuzzy sets."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from smearscope.analysis.bacilli.published import descriptors
from smearscope.analysis.bacilli.published.bodies import Body
from smearscope.analysis.bacilli.published.jadhav import JadhavModel, Thresholds, coloured, segment
from smearscope.analysis.bacilli.stain import local_density, redness
from smearscope.analysis.training.examples import Example
from smearscope.analysis.training.published.khutlang import clear_of_marks
from smearscope.analysis.training.published.objects import object_table, views
from smearscope.progress import Progress, tracked


def train(examples: Sequence[Example], seed: int, progress: Progress) -> JadhavModel:
    """Fit Jadhav's method to the examples."""
    thresholds = _best_thresholds([each for each in examples if len(each.stained)], progress)

    def describe(pixels: np.ndarray) -> tuple[list[Body], np.ndarray]:
        return (bodies := segment(pixels, thresholds)), descriptors.measure(
            bodies, [descriptors.hu]
        )

    rows, truth = object_table(
        views(tracked(progress, "Measuring objects", examples), seed), describe
    )
    classes = rows[~truth], rows[truth]
    return JadhavModel(
        thresholds=thresholds,
        means=np.array([each.mean(axis=0) for each in classes]),
        deviations=np.array([each.std(axis=0) + 1e-6 for each in classes]),
        doubt_score=0.35,
    )


def _best_thresholds(examples: Sequence[Example], progress: Progress) -> Thresholds:
    """Return the thresholds whose mask best overlaps the pixel labels derived from the boxes."""
    grid = [
        Thresholds(least_redness=least, most_red_share=most)
        for least, most in product(np.geomspace(0.03, 0.4, 16), (0.2, 0.35, 0.5, 0.65, 0.8))
    ]
    hits, wrong, wanted = np.zeros(len(grid)), np.zeros(len(grid)), 1
    for example in tracked(progress, "Trying thresholds", examples):
        red = redness(density := local_density(example.pixels))
        others = clear_of_marks(example) & (red > grid[0].least_redness)
        for counts, where in ((hits, tuple(example.stained.T)), (wrong, others)):
            pixels = density[where], red[where]
            counts += [coloured(*pixels, each).sum() for each in grid]
        wanted += len(example.stained)
    return grid[int(np.argmax(hits / (wanted + wrong)))]
