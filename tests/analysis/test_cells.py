import csv
import json
import shutil

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from smearscope.analysis.cells import describe
from smearscope.analysis.cells.cell import NUCLEUS
from smearscope.analysis.cells.classical import l2e
from smearscope.analysis.cells.classifier import UNCLASSIFIED, classify, shipped_classifier
from smearscope.analysis.cells.finder import find_leukocytes
from smearscope.analysis.cells.retrieval import Index, nearest
from smearscope.analysis.cells.segmentation import cells_in, central_cell, segment
from smearscope.analysis.images import encode, find_images, read_rgb
from smearscope.analysis.training.cells.classifier import Recipe, Trainer
from smearscope.analysis.training.cells.examples import read_examples
from smearscope.analysis.training.cells.outliner import dice, with_touching_cell
from smearscope.analysis.workers import open_workers
from smearscope.simulators.blood import practice_cells
from testkit.cells import found_in_fields, masked_cells
from testkit.fields import Scene


@given(
    st.integers(0, 10**6), st.floats(0, 7), st.floats(0.3, 30), st.integers(0, 399), st.booleans()
)
@settings(max_examples=40)
def test_elliptic_descriptors_ignore_place_size_turn_start_and_direction(
    seed, turn, size, start, backward
):
    angles, (a, b) = (
        np.linspace(0, 2 * np.pi, 400, endpoint=False),
        np.random.default_rng(seed).uniform(0.1, 0.2, 2),
    )
    outline = (1 + 0.3 * np.cos(2 * angles) + a * np.cos(3 * angles + b)) * np.exp(1j * angles)
    moved = np.roll(outline * size * np.exp(1j * turn) + 50, start)[:: -1 if backward else 1]
    before, after = (
        describe.elliptic_fourier(np.c_[each.real, each.imag]) for each in (outline, moved)
    )
    assert len(before) == 32 and before[:3] == pytest.approx([1, 0, 0], abs=1e-6)
    assert after == pytest.approx(before, abs=0.003)


def test_the_papers_measures_have_its_sizes():
    assert sum(map(len, describe.filter_bank())) == 38
    cell = central_cell(next(practice_cells(1, 3)).pixels, 0.186)
    histogram = describe.texton_histogram(cell, shipped_classifier("textons").model.textons)
    areas_um2 = [np.sum(cell.mask == part) * cell.um_per_px**2 for part in (2, 1)]
    assert [histogram[:30].sum(), histogram[30:].sum(), len(histogram)] == pytest.approx(
        [*areas_um2, 45]
    )
    disc = cv2.circle(np.zeros((99, 99), np.uint8), (50, 50), 30, 1, -1)
    assert describe.roundness(disc) == pytest.approx(1, abs=0.06)
    assert describe.roundness(np.pad(np.ones((40, 40), np.uint8), 2)) == pytest.approx(4 / np.pi)


def test_l2e_fits_one_colour_and_ignores_the_rest():
    rng = np.random.default_rng(0)
    samples = np.r_[rng.normal(50, 3, (1500, 3)), rng.normal(75, 4, (3000, 3))]
    mean, deviation = l2e(samples, np.full(3, 54.0), np.full(3, 5.0))
    assert (*mean, *deviation) == pytest.approx([50] * 3 + [3] * 3, abs=0.5)


@given(st.integers(0, 10**6))
@settings(max_examples=10)
def test_the_index_gives_the_weighted_distance_however_it_was_filled(seed):
    vectors, index = np.random.default_rng(seed).normal(size=(60, 5)), Index([(2, 0.3), (3, 2)])
    for part in np.split(vectors, [1, 2, 9, 30]):
        index.add(part)
    gaps = vectors - vectors[0]
    wanted = 0.3 * np.linalg.norm(gaps[:, :2], axis=1) + 2 * np.linalg.norm(gaps[:, 2:], axis=1)
    assert (
        nearest(index.distances(vectors[0]), wanted > 0, 8).tolist()
        == np.argsort(wanted)[1:9].tolist()
    )


def test_dim_glass_beside_a_smear_does_not_make_leukocytes_of_red_cells():
    tile = np.linspace(220, 160, 600).astype(np.uint8)[:, None, None].repeat(600, 1).repeat(3, 2)
    for x, y in np.ndindex(8, 8):
        cv2.circle(tile, (10 + 20 * x, 10 + 20 * y), 4, (165, 120, 180), -1)
    cv2.circle(tile, (80, 80), 5, (60, 20, 130), -1)
    assert find_leukocytes(tile, 0.9) == pytest.approx(np.array([[80, 80]]), abs=1)


def test_leukocytes_are_found_in_real_fields(real_data):
    hits, boxes, found = found_in_fields(real_data)
    assert hits / boxes >= 0.98 and hits / found >= 0.95


@pytest.mark.parametrize(
    ("method", "least"), [("network", 0.92), ("snake", 0.7), ("watershed", 0.7)]
)
def test_real_cells_are_outlined(real_data, method, least):
    cells = [cell for _, cell in masked_cells(real_data)[::10]]
    masks = [(segment(cell.pixels, method), cell.mask) for cell in cells]
    assert (
        np.mean(
            [(dice(a > 0, b > 0), dice(a == NUCLEUS, b == NUCLEUS)) for a, b in masks], axis=0
        ).min()
        > least
    )
    for shape in ((1, 1, 3), (2, 300, 3), (64, 64, 3)):
        assert not segment(np.full(shape, 220, np.uint8), method).any()


def test_a_touching_cell_is_left_out(real_data):
    cells, rng = [cell for _, cell in masked_cells(real_data)[::12]], np.random.default_rng(0)
    assert (
        np.mean(
            [
                dice(segment(with_touching_cell(cell, cell, rng)) > 0, cell.mask > 0)
                for cell in cells
            ]
        )
        > 0.9
    )


def test_what_is_no_blood_cell_is_unclassified():
    for pixels in (
        np.full((200, 200, 3), 230, np.uint8),
        Scene((200, 200), afb_per_field=900).frame(),
    ):
        assert (
            shipped_classifier()(list(filter(None, [central_cell(pixels)]))).label == UNCLASSIFIED
        )


def test_a_laboratory_segments_trains_and_classifies(real_data, cli, tmp_path):
    for name, label in (("neutrophil", "=CLL"), ("eosinophil", "benign")):
        for number, file in enumerate(find_images(real_data / "blood-cells-bcisc" / name)[:16]):
            (folder := tmp_path / "ours" / label / f"{name} {number % 4}").mkdir(
                parents=True, exist_ok=True
            )
            shutil.copy(file, folder / f"{number}.JPG")
    summary = json.loads(cli("cells", "train", "ours", "--out", "mine", "--json").stdout)
    assert summary["classes"] == ["=CLL", "benign"]
    assert (
        summary["cross_validation"]["cases"],
        summary["cross_validation"]["case_balanced_accuracy"],
    ) == (8, 1)

    (tmp_path / "ours" / "bad.png").write_bytes(b"no")
    done = cli("cells", "classify", "ours", "--model", "mine", "--out", "said.csv")
    assert done.returncode == 2 and "eosinophil 0: benign has" in done.stdout
    rows = list(csv.DictReader((tmp_path / "said.csv").read_text().splitlines()))
    assert (
        len(rows) == 32
        and np.mean([r["image"].lstrip("./").startswith(r["label"].lstrip("'")) for r in rows])
        > 0.85
    )
    assert "named after its class" in cli("cells", "train", "ours", "--out", "mine").stderr

    assert cli("cells", "segment", "ours/benign", "--out", "masks").returncode == 0
    mask = read_rgb(tmp_path / "masks" / "eosinophil 1" / "1.png")
    assert mask.shape == (256, 256, 3) and set(np.unique(mask)) == {0, 128, 255}


@pytest.mark.parametrize("recipe", [Recipe("textons"), Recipe(steps=2)])
def test_the_other_recipes_learn_too(tmp_path, recipe):
    for number, cell in enumerate(practice_cells(70, 5)):
        if cell.name in ("neutrophil", "lymphocyte", "monocyte"):
            (tmp_path / cell.name).mkdir(exist_ok=True)
            (tmp_path / cell.name / f"{number}.png").write_bytes(encode(cell.pixels, ".png"))
    with open_workers() as workers:
        examples = read_examples([tmp_path], 0.186, workers, lambda *_: None)
        model, measured = Trainer(examples, recipe, workers, lambda *_: None).fit(
            np.arange(0, examples.real, 2)
        )
    said = [classify(model, rows).probabilities.argmax() for rows in measured.plain[1::2]]
    assert np.mean(said == examples.labels[1::2]) > 0.65
    assert len(cells_in(next(tmp_path.glob("*/*.png")), True, None)) == 9
