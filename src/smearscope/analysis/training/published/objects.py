"""Make tables of segmented objects, labelled from the marks on their images."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
from scipy.spatial.distance import cdist

from smearscope.analysis.bacilli.published.bodies import Body, centres_px
from smearscope.analysis.training.degradation import seen_elsewhere
from smearscope.analysis.training.examples import Example, Role, places_of
from smearscope.errors import InputError

Describe = Callable[[np.ndarray], tuple[list[Body], np.ndarray]]  # an image's bodies and their rows
_SAME_ROD_PX, _NEAR_PX = 8, 14
_LEAST_OF_A_CLASS = 10
_MOST_OTHERS = 60  # from one image


def views(examples: Iterable[Example], seed: int) -> Iterator[Example]:
    """Yield each example as taken, and as another laboratory might have taken it."""
    rng = np.random.default_rng(seed)
    for example in examples:
        yield example
        yield seen_elsewhere(example, rng)


def object_table(examples: Iterable[Example], describe: Describe) -> tuple[np.ndarray, np.ndarray]:
    """Return each object's row and whether it is a bacillus, leaving out those in doubt."""
    rows, truth, rng = [], [], np.random.default_rng(0)
    for example in examples:
        bodies, measured = describe(example.pixels)
        if bodies:
            hits, others = _sorted_out(centres_px(bodies), example.marks)
            others = rng.permutation(others)[:_MOST_OTHERS]
            rows += [measured[hits], measured[others]]
            truth += [True] * len(hits) + [False] * len(others)
    if min(truth.count(True), truth.count(False)) < _LEAST_OF_A_CLASS:
        raise InputError(
            f"The images gave {truth.count(True)} bacilli and {truth.count(False)} other objects; "
            f"training needs {_LEAST_OF_A_CLASS} of each."
        )
    return np.concatenate(rows), np.array(truth)


def _sorted_out(places_px: np.ndarray, marks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    apart_px = cdist(places_px, places_of(marks, Role.SINGLE))
    hits = np.unique(apart_px.argmin(axis=0)[apart_px.min(axis=0) < _SAME_ROD_PX])
    unclear = places_of(marks, Role.MEMBER, Role.CLUMP, Role.UNSURE, Role.UNBOXED)
    clear = cdist(places_px, unclear).min(axis=1, initial=np.inf) > _NEAR_PX
    return hits, np.setdiff1d(np.flatnonzero(clear), hits)
