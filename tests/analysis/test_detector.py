import csv

import cv2
import numpy as np
import pytest
import tifffile
from scipy.spatial.distance import cdist

from smearscope.analysis.bacilli.detector import Detector
from smearscope.analysis.bacilli.embedding import EMBEDDING_MODEL
from smearscope.analysis.images import encode, find_images, read_rgb
from smearscope.analysis.training import scoring
from smearscope.analysis.training.labels import read_labelled
from testkit.clumps import clump_counts
from testkit.fields import UM_PER_PX, Scene
from testkit.image_changes import CHANGES


def accepted_px(detector, pixels, um_per_px=UM_PER_PX):
    found = [(each.x_px, each.y_px) for each in detector(pixels, um_per_px) if each.accepted]
    return np.reshape(found, (-1, 2))


@pytest.fixture(scope="module")
def scene():
    return Scene(afb_per_field=30, clumping=0, artefacts_per_field=0)


@pytest.fixture(scope="module")
def fields():
    """Return frames of three slides, with their 74 bacilli. One frame has too few for a share."""
    scenes = [
        Scene(seed=n, afb_per_field=30, clumping=0, artefacts_per_field=0) for n in (11, 12, 13)
    ]
    return [(each.frame(), each.bacilli_px()) for each in scenes]


@pytest.mark.parametrize("change", CHANGES)
def test_bacilli_are_found_however_the_field_was_taken(detector, fields, change):
    found, true = [], []
    for pixels, bacilli_px in fields:
        near = cdist(accepted_px(detector, *CHANGES[change](pixels, UM_PER_PX)), bacilli_px) < 10
        found.extend(near.any(axis=0))
        true.extend(near.any(axis=1))
    assert np.mean(found) >= (0.7 if change == "Faded" else 0.8)
    assert np.mean(true) >= 0.9


@pytest.mark.parametrize("zoom", [0.7, 1.5, 4])
def test_the_detector_works_in_micrometres(detector, scene, zoom):
    pixels = cv2.resize(scene.frame(), None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC)
    found_px = accepted_px(detector, pixels, UM_PER_PX / zoom) / zoom
    assert np.mean(cdist(found_px, scene.bacilli_px()).min(axis=0) < 5) >= 0.85


def test_a_large_image_counts_each_bacillus_once(detector):
    wide = Scene((3400, 1700), afb_per_field=60, clumping=0, artefacts_per_field=0)
    found_px, true_px = accepted_px(detector, wide.frame()), wide.bacilli_px()
    at_a_seam = np.abs((true_px + 20) % 1536 - 20).min(axis=1) < 20
    sightings = np.sum(cdist(true_px[at_a_seam], found_px) < 6, axis=1)
    assert at_a_seam.sum() > 20
    assert np.mean(sightings == 1) > 0.8 and sightings.max() <= 2
    assert len(found_px) == pytest.approx(len(true_px), rel=0.1)


def test_an_eyepieces_surround_changes_nothing_inside_it(detector, scene):
    pixels, middle_px = scene.frame(), (480, 300)
    disc = cv2.circle(np.zeros_like(pixels), middle_px, 260, (1, 1, 1), -1)
    found_px, whole_px = accepted_px(detector, pixels * disc), accepted_px(detector, pixels)
    inside_px = whole_px[cdist(whole_px, [middle_px])[:, 0] < 235]
    assert len(inside_px) > 5
    assert cdist(inside_px, found_px).min(axis=1).max() < 3
    assert cdist(found_px, [middle_px]).max() < 260


@pytest.mark.parametrize("shape", [(1, 1), (3, 500), (600, 960)])
@pytest.mark.parametrize("level", [0, 128, 255])
def test_a_featureless_image_holds_nothing(detector, shape, level):
    assert len(accepted_px(detector, np.full((*shape, 3), level, np.uint8), 0.05)) == 0


@pytest.mark.parametrize(
    ("slide", "brightness", "fault"),
    [
        ({}, 1, None),
        ({"counterstain": "green"}, 1, None),
        ({"afb_per_field": 2000}, 1, None),
        ({"thickness": 0}, 1, "empty"),
        ({"thickness": 15}, 1, "too thick"),
        ({}, 2.5, "saturated"),
        ({"counterstain": "purple"}, 1, "wrong colour"),
    ],
)
def test_field_quality(detector, slide, brightness, fault):
    pixels = Scene(**slide).frame(brightness=brightness)
    quality = detector.examine(pixels, UM_PER_PX)[1]
    assert (quality.fault, quality.readable_share > 0.9) == (fault, fault is None)


def test_another_laboratorys_smears(detector, real_data):
    images = read_labelled(real_data / "zn-znsm-tiles", 0.17, {})
    judged = scoring.judge(images, [detector(read_rgb(each.file), 0.17) for each in images])
    assert scoring.figures(judged, detector.accept_score)["ap"] >= 0.88


def test_sharp_dark_rods_from_an_unseen_microscope_are_counted(detector, real_data):
    images = read_labelled(real_data / "zn-znsm-sharp", 0.13, {})
    judged = scoring.judge(images, [detector(read_rgb(each.file), 0.13) for each in images])
    figures = scoring.figures(judged, detector.accept_score)
    assert min(figures["recall"], figures["precision"]) >= 0.9
    assert figures["cluster_recall"] >= 0.85


def test_blood_cells_are_not_bacilli(detector, real_data):
    files = find_images(real_data / "blood-cells-bcisc")
    assert sum(len(accepted_px(detector, read_rgb(f), 0.1)) for f in files) <= len(files) / 100


def test_clumps_of_held_out_real_rods_are_counted(detector, real_data):
    images = read_labelled(real_data / "zn-kampala-val", 0.11, {})[:40]
    assert clump_counts(detector, images, 8, clumps=30).mean() == pytest.approx(8, rel=0.3)


def test_a_model_in_the_format_of_earlier_releases_still_runs(scene):
    earlier = Detector(EMBEDDING_MODEL)  # the detector that 0.3.0 shipped
    near = cdist(accepted_px(earlier, scene.frame()), scene.bacilli_px()) < 10
    assert earlier.version == "2268b6841dd2"
    assert near.any(axis=0).mean() >= 0.9 and near.any(axis=1).mean() >= 0.9


def table(path):
    return list(csv.DictReader(path.read_text("utf-8").splitlines()))


def test_detect_names_bad_files_and_reads_the_rest(tmp_path, cli, scene):
    folder = tmp_path / "=мазки"
    (folder / "day 2").mkdir(parents=True)
    for name in ("A.JPG", "day 2/A.JPG"):
        (folder / name).write_bytes(encode(scene.frame(), ".jpg"))
    (folder / "broken.png").write_text("not an image")
    tifffile.imwrite(folder / "grey.tif", scene.frame()[..., 1])
    options = "--um-per-px", UM_PER_PX, "--out", "found.csv", "--overlays", folder / "seen"

    done = cli("detect", folder.name, *options)
    assert done.returncode == 2
    assert "broken.png: damaged" in done.stderr and "grey.tif: a monochrome" in done.stderr
    rows = table(tmp_path / "found.csv")
    assert list(rows[0])[:6] == ["image", "x_px", "y_px", "score", "kind", "accepted"]
    assert {(tmp_path / row["image"]).parent.name for row in rows} == {"=мазки", "day 2"}
    assert {(row["image"][0], row["accepted"]) for row in rows} == {(".", "true")}
    assert len(find_images(folder / "seen")) == 2

    cli("detect", folder.name, *options, "--min-score", 0)
    more = table(tmp_path / "found.csv")
    assert len(more) > len(rows)
    assert [row for row in more if row["accepted"] == "true"] == rows


def test_detect_takes_the_pixel_size_from_the_file_or_asks(tmp_path, cli, scene):
    tifffile.imwrite(tmp_path / "a.tif", scene.frame(), resolution=(72, 72), resolutionunit="INCH")
    done = cli("detect", "a.tif", "--out", "found.csv")
    assert (done.returncode, "--um-per-px" in done.stderr) == (2, True)
    assert not (tmp_path / "found.csv").exists()
    metadata = {"PhysicalSizeX": UM_PER_PX}
    tifffile.imwrite(tmp_path / "a.tif", scene.frame(), ome=True, metadata=metadata)
    assert cli("detect", "a.tif", "--out", "found.csv").returncode == 0
    assert len(table(tmp_path / "found.csv")) == pytest.approx(len(scene.bacilli_px()), rel=0.15)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--out", "a.png"], "name of a CSV file"),
        (["--um-per-px", "nan"], "--um-per-px"),
        (["--um-per-px", "2"], "cannot be seen"),
        (["--model", "a.png"], "not a model"),
    ],
)
def test_detect_refuses_bad_options(tmp_path, cli, scene, options, cause):
    (tmp_path / "a.png").write_bytes(encode(scene.frame(), ".png"))
    done = cli("detect", "a.png", "--out", "found.csv", "--um-per-px", 0.2, *options)
    assert (done.returncode, cause in done.stderr) == (2, True)
