import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit

from smearscope.analysis.bacilli.finding import Detection
from smearscope.analysis.images import encode, read_rgb
from smearscope.analysis.tables import write_table
from smearscope.analysis.training import scoring
from smearscope.analysis.training.labels import LabelledImage, read_labelled, split
from smearscope.analysis.training.model_file import fit_calibration
from smearscope.errors import InputError
from testkit.fields import UM_PER_PX, Scene

VOC = """<annotation><filename>stale.jpg</filename>
<object><name>TBbacillus</name><bndbox>
  <xmin>20</xmin><ymin>10</ymin><xmax>60</xmax><ymax>30</ymax></bndbox></object>
<object><name>Clump</name><bndbox>
  <xmin>100</xmin><ymin>50</ymin><xmax>200</xmax><ymax>100</ymax></bndbox></object></annotation>"""
COCO = {
    "images": [{"id": 7, "file_name": "C:\\exports\\a.png"}],
    "categories": [{"id": 1, "name": "AFB"}],
    "annotations": [
        {"image_id": 7, "category_id": 1, "bbox": [20, 10, 40, 20]},
        {"image_id": 7, "category_id": 1, "bbox": [100, 50, 100, 50], "iscrowd": 1},
    ],
}
YOLO = "1 0.2 0.2 0.2 0.2\n\n0 0.75 0.75 0.5 0.5\n"
HEADER = "image,label,x0,y0,x1,y1\n"


def labelled(folder, files, **classes):
    blank = encode(np.zeros((100, 200, 3), np.uint8), ".png")
    for name, content in ({"images/a.png": blank, "images/b.png": blank} | files).items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_labelled(folder, 0.1, classes)


@pytest.mark.parametrize(
    "files",
    [
        {"boxes.csv": HEADER + "a.png,single,20,10,60,30\nA.PNG,Cluster,100,50,200,100"},
        {"Annotations/a.xml": VOC},
        {"instances.json": json.dumps(COCO), "notes.json": "[]"},
        {"labels/a.txt": YOLO, "labels/b.txt": "", "classes.txt": "cluster\nbacillus"},
        {"labels/a.txt": YOLO, "data.yaml": "names: {0: clump, 1: tb}"},
    ],
)
def test_every_label_format_gives_the_same_boxes(tmp_path, files):
    a, b = labelled(tmp_path, files)
    np.testing.assert_allclose(a.boxes_px, [(20, 10, 60, 30), (100, 50, 200, 100)])
    assert (a.labels, b.labels) == (["single", "cluster"], [])


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({}, "found no boxes"),
        ({"boxes.csv": HEADER + "c.png,single,1,1,2,2"}, "line 2: the image c.png is not in"),
        ({"boxes.csv": HEADER + "a.png,single,5,1,2,2"}, "x0 < x1"),
        ({"boxes.csv": HEADER + "a.png,single,1,1,2,2", "more/a.png": ""}, "could be"),
        ({"a.xml": VOC[:-20]}, "a.xml: these labels cannot be read"),
        ({"a.txt": "0 20 10 40 20"}, "shares of the image"),
        ({"a.txt": YOLO}, "--class '0=single'"),
    ],
)
def test_bad_labels_name_the_cause(tmp_path, files, cause):
    with pytest.raises(InputError, match=cause):
        labelled(tmp_path, files)


def test_a_class_can_be_explained(tmp_path):
    images = labelled(tmp_path, {"a.txt": YOLO}, **{"0": "artefact", "1": "single"})
    assert images[0].labels == ["single", "artefact"]


BOXES = np.array([(0, 0, 10, 10), (20, 0, 30, 10), (40, 0, 60, 10)], float)
IMAGE = LabelledImage(Path("a"), 0.1, BOXES, ["single", "single", "cluster"], "")


def test_no_group_is_divided():
    training, validation = split([replace(IMAGE, group=f"slide {n % 10}") for n in range(50)])
    assert (len(training), len(validation)) == (40, 10)
    assert not {each.group for each in training} & {each.group for each in validation}


def test_figures_follow_their_definition():
    def at(x_px, score):
        return Detection(x_px, 5, (0, 0, 0, 0), score, "single", 1, True)

    # A hit, its repeat, one on the cluster, a weak hit.
    judged = scoring.judge([IMAGE], [[at(5, 0.9), at(6, 0.8), at(50, 0.7), at(25, 0.2)]])
    assert scoring.figures(judged, 0.5) == pytest.approx(
        {"ap": (1 + 2 / 3) / 2, "precision": 0.5, "recall": 0.5, "f1": 0.5, "cluster_recall": 1}
    )


@pytest.mark.parametrize(("boxed_share", "least_recall"), [(0.7, 0.91), (1, 0.97)])
def test_calibration_keeps_bacilli_however_many_were_left_unboxed(boxed_share, least_recall):
    rng, image = np.random.default_rng(0), replace(IMAGE, boxes_px=BOXES[:1], labels=["single"])
    odds = np.r_[rng.normal(3, 2, 1000), rng.normal(-6, 2, 1000)]
    hits = np.r_[rng.random(1000) < boxed_share, np.zeros(1000, bool)]
    found = [Detection(5, 5, (0, 0, 0, 0), score, "single", 1, True) for score in expit(odds)]
    judged = scoring.Judged(image, found, hits.tolist(), np.ones(1))
    slope, offset = fit_calibration([judged], at_best_f1=False)
    accepted = slope * odds + offset >= 0
    assert accepted[hits].mean() >= least_recall and accepted[1000:].mean() < 0.03


def test_a_laboratory_trains_and_evaluates_its_own_model(tmp_path, cli):
    rows = []
    for index in range(10):
        scene = Scene((320, 240), seed=index, afb_per_field=80, clumping=0)
        (tmp_path / f"{index}.png").write_bytes(encode(scene.frame(), ".png"))
        rows += [(f"{index}.png", "single", *at - 12, *at + 12) for at in scene.bacilli_px()]
    write_table(tmp_path / "boxes.csv", HEADER.strip().split(","), rows)
    out = tmp_path.with_name(f"{tmp_path.name}-out")
    scale = "--um-per-px", UM_PER_PX

    done = cli("train", ".", *scale, "--steps", 200, "--batch-size", 16, "--out", out / "mine.onnx")
    assert (done.returncode, "Training the network" in done.stderr) == (0, True)
    done = cli("evaluate", ".", *scale, "--model", out / "mine.onnx", "--out", out, "--json")
    ap = json.loads(done.stdout)["figures"]["ap"]
    assert 0.6 < ap["interval_95"][0] <= ap["value"] <= ap["interval_95"][1]
    for picture in ("precision-recall.png", "worst-errors.png"):
        assert read_rgb(out / picture).std() > 5


def test_evaluate_needs_no_training_library(tmp_path):
    labelled(tmp_path, {"boxes.csv": HEADER + "a.png,single,20,10,60,30"})
    for name in ("a.png", "b.png"):
        (tmp_path / "images" / name).write_bytes(encode(Scene((200, 100)).frame(), ".png"))
    absent = "import sys; sys.modules.update(dict.fromkeys(['torch', 'matplotlib', 'onnx']))"
    program = f"{absent}; from smearscope.cli import main; main()"
    options = "--um-per-px", str(UM_PER_PX), "--out", tmp_path / "out", "--json"
    command = [sys.executable, "-c", program, "evaluate", tmp_path, *options]
    assert json.loads(subprocess.check_output(command))["singles"] == 1
    assert (tmp_path / "out" / "worst-errors.png").exists()
