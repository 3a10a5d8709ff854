from itertools import combinations

import cv2
import numpy as np
import onnxruntime
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.ensemble import RandomForestClassifier

from smearscope.analysis.bacilli.detector import Detector, shipped_model
from smearscope.analysis.bacilli.network import background, log_ratio
from smearscope.analysis.bacilli.published import classifiers, descriptors
from smearscope.analysis.bacilli.published.bodies import find_bodies
from smearscope.analysis.bacilli.published.tbai import Patches, TbaiModel, forest_chances
from smearscope.analysis.training import model_file, scoring
from smearscope.analysis.training.evaluation import judge_images
from smearscope.analysis.training.labels import read_labelled
from smearscope.analysis.training.preparation import prepare
from smearscope.analysis.training.published import khutlang, outlines, selection, tbai
from smearscope.errors import InputError
from testkit.fields import Scene

SEEDS = st.integers(0, 10**6)


def quietly(*_):
    pass


def table(seed, width, useful=(), count=240):
    rng = np.random.default_rng(seed)
    truth = np.arange(count) % 2 == 0
    rows = rng.normal(size=(count, width))
    rows[:, useful] += 1.8 * truth[:, None]
    return rows, truth


@given(SEEDS, st.integers(3, 9), st.data())
@settings(max_examples=40)
def test_branch_and_bound_matches_exhaustive_search(seed, width, data):
    rows, truth = table(seed, width, [0])
    criterion = selection.mahalanobis(
        rows @ np.random.default_rng(seed).normal(size=(width, width)), truth
    )
    size = data.draw(st.integers(1, width))
    best = max(combinations(range(width), size), key=criterion)
    assert selection.branch_and_bound(criterion, tuple(range(width)), size) == best


def test_each_search_finds_the_features_that_matter():
    rows, truth = table(1, 9, useful := [1, 4, 7])
    accuracy = selection.nearest_neighbour_accuracy(rows, truth)
    assert list(selection.cfs(rows, truth)) == useful
    assert set(selection.pbil(accuracy, 9, np.random.default_rng(0))) >= set(useful)
    for forward in (True, False):
        assert list(selection.floating(accuracy, 9, 3, forward)) == useful


def test_a_floating_search_takes_back_a_greedy_step():
    scores = {(0,): 5, (0, 1): 6, (1, 2): 9, (0, 1, 2): 10, (1, 2, 3): 12}
    assert selection.floating(lambda subset: scores.get(subset, 0), 5, 4, True) != (0, 1, 2, 4)
    scores |= {(1, 2, 3, 4): 14, (0, 1, 2, 3): 13}
    assert selection.floating(lambda subset: scores.get(subset, 0), 5, 4, True) == (1, 2, 3, 4)


@pytest.mark.parametrize("name", ["knn", "bayes", "linear", "quadratic", "logistic", "pnn", "svm"])
def test_each_classifier_tells_two_clouds_apart(name):
    (rows, truth), (others, wanted) = table(1, 3, [0, 1]), table(2, 3, [0, 1])
    posterior = classifiers.fit(name, rows, truth, khutlang.best_setting(name, rows, truth))
    assert np.mean((posterior(others) > 0.5) == wanted) > 0.83


def test_posteriors_combine_by_each_rule():
    rules = {"mean": 0.6, "median": 0.7, "minimum": 2 / 3, "maximum": 9 / 17, "product": 0.84}
    for rule, expected in rules.items():
        assert classifiers.combine([0.9, 0.7, 0.2], rule) == pytest.approx(expected)


def drawn(seed, degrees, shift_px):
    """A bent rod with uneven stain."""
    rng, canvas = np.random.default_rng(seed), np.zeros((600, 600), np.float32)
    corners = np.array([(150, 300), (300, 300 + rng.uniform(30, 90)), (rng.uniform(380, 450), 300)])
    cv2.polylines(canvas, [corners.astype(np.int32)], False, 1, 70)
    stain = np.dstack([canvas * 0.2, canvas * np.linspace(0.4, 1, 600, dtype="f4"), canvas * 0.4])
    warp = cv2.getRotationMatrix2D((299.5, 299.5), degrees, 1) + np.c_[np.zeros((2, 2)), shift_px]
    density = cv2.resize(
        cv2.warpAffine(stain, warp, (600, 600)), (150, 150), interpolation=cv2.INTER_AREA
    )
    (body,) = find_bodies(density[..., 0] > 0.103, density)
    return body


@given(SEEDS, st.floats(0, 360), st.tuples(st.floats(-60, 60), st.floats(-60, 60)))
@settings(max_examples=30)
def test_descriptors_survive_any_turn_and_shift(seed, degrees, shift_px):
    before, after = drawn(seed, 0, (0, 0)), drawn(seed, degrees, shift_px)
    assert np.exp(descriptors.fourier(after)) == pytest.approx(
        np.exp(descriptors.fourier(before)), abs=1
    )
    assert descriptors.hu(after)[:3] == pytest.approx(descriptors.hu(before)[:3], abs=0.3)
    for part, slack in (
        (descriptors.shape, 0.15),
        (descriptors.colour_moments, 0.01),
        (lambda body: descriptors.colours(body)[3:], 0.06),  # a bent rod's centre is on its rim
    ):
        assert part(after) == pytest.approx(part(before), abs=slack)


@given(SEEDS, st.sampled_from([90, 180, 270]), st.integers(-15, 15))
@settings(max_examples=10)
def test_all_seven_moments_survive_a_quarter_turn_exactly(seed, degrees, cells):
    moments = descriptors.hu(drawn(seed, degrees, (4 * cells, 0)))
    assert moments == pytest.approx(descriptors.hu(drawn(seed, 0, (0, 0))), abs=1e-3)


@pytest.mark.parametrize(
    ("second", "rods"), [((30, 30, 30, 50), 2), ((20, 20, 40, 40), 2), ((25, 30, 35, 30), 1)]
)
def test_touching_rods_are_split_and_one_is_not(second, rods):
    mask = np.zeros((70, 70), np.uint8)
    for line in ((20, 30, 40, 30), second):
        cv2.line(mask, line[:2], line[2:], 1, 3)
    assert len(find_bodies(mask, np.zeros((70, 70, 3)), split=True)) == rods


def test_agreement_between_outlines():
    def square(side):
        return np.pad(np.ones((side, side), bool), (2, 20 - side))

    assert outlines.rates(square(8), square(10)) == pytest.approx((0.64, 0.36))
    assert outlines.hausdorff_px(square(8), square(10)) == pytest.approx(8**0.5)
    observed = [[square(8), square(12)]] * 3
    assert outlines.williams_index([square(10)] * 3, observed) == pytest.approx((2, 0))


def test_one_pass_gives_each_window_its_own_answer():
    onnx = TbaiModel.model_validate_json(shipped_model("tbai").read_bytes()).network_onnx
    pixels = Scene((160, 128), afb_per_field=400).frame()
    chances, session = (
        Patches(onnx, 1).chances(pixels, level := background(pixels)),
        onnxruntime.InferenceSession(onnx),
    )
    assert chances.shape == (8, 10) and chances.max() > 0.5
    for row, column in np.ndindex(6, 8):
        window = pixels[8 + 16 * row :, 8 + 16 * column :][:32, :32]
        alone = session.run(None, {"log_image": log_ratio(window, level)[None]})[0]
        assert alone.item() == pytest.approx(chances[row + 1, column + 1], abs=1e-4)


def test_the_stored_forest_answers_as_scikit_learn_does():
    rows, truth = table(1, 5, [0, 1])
    forest = RandomForestClassifier(9, min_samples_leaf=3, random_state=0).fit(rows, truth)
    queries = table(2, 5, [0, 1])[0]
    expected = forest.predict_proba(queries)[:, 1]
    assert forest_chances(*tbai.flattened(forest), queries) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("method", "least_ap"), [("khutlang", 0.6), ("tbai", 0.6), ("jadhav", 0.3)]
)
def test_each_shipped_model_works_in_another_laboratory(real_data, method, least_ap):
    detector = Detector(method=method, threads=1)
    judged = judge_images(
        detector, read_labelled(real_data / "zn-znsm-tiles", 0.17, {})[::2], quietly
    )
    assert scoring.figures(judged, detector.accept_score)["ap"] > least_ap
    for shape in ((1, 1, 3), (3, 500, 3), (90, 90, 3)):
        assert detector(np.full(shape, 200, np.uint8), 0.1) == []


@pytest.mark.parametrize("method", ["khutlang", "jadhav", "tbai"])
def test_each_method_trains_to_a_file_that_finds_bacilli(real_data, tmp_path, method):
    images = read_labelled(real_data / "zn-kampala-val", 0.11, {})[:: 1 if method == "tbai" else 6]
    sets, out = prepare(images, [], None, [], 0, quietly), tmp_path / "model.json"
    model_file.write_model(
        method, sets, images[:8], khutlang.Choices(selection="fisher"), 100, 0, out, quietly
    )
    assert scoring.figures(judge_images(Detector(out), images[:12], quietly), 0.5)["ap"] > 0.3
    with pytest.raises(InputError, match=f"a model for the method {method}"):
        Detector(out, method="network")
