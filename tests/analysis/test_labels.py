import json

import cv2
import numpy as np
import pytest
from PIL import Image

from smearscope.analysis import raster
from smearscope.analysis.training.labels import read_labelled
from smearscope.errors import InputError

BOX = 20, 10, 60, 30  # on the stored picture, which is 200 by 100


def photo(folder, orientation=1):
    """Saves a picture with one rod, and gives the rod's box on the upright picture."""
    pixels = np.full((100, 200, 3), (200, 170, 160), np.uint8)
    cv2.line(pixels, (25, 15), (55, 25), (180, 70, 110), 3)
    exif = Image.Exif()
    exif[raster.ORIENTATION_TAG] = orientation
    Image.fromarray(pixels).save(folder / "a.jpg", exif=exif)
    inside = np.zeros((100, 200), np.uint8)
    inside[BOX[1] : BOX[3], BOX[0] : BOX[2]] = 1
    x, y, width, height = cv2.boundingRect(raster.upright(inside, orientation).copy())
    return x, y, x + width, y + height


def voc(box, size):
    corners = "".join(
        f"<{k}>{v}</{k}>" for k, v in zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True)
    )
    return (
        f"<annotation><size><width>{size[0]}</width><height>{size[1]}</height></size>"
        f"<object><name>AFB</name><bndbox>{corners}</bndbox></object></annotation>"
    )


def coco(box, size):
    image = {"id": 1, "file_name": "a.jpg", "width": size[0], "height": size[1]}
    bbox = [*box[:2], box[2] - box[0], box[3] - box[1]]
    annotation = {"image_id": 1, "category_id": 1, "bbox": bbox}
    classes = [{"id": 1, "name": "AFB"}]
    return json.dumps({"images": [image], "categories": classes, "annotations": [annotation]})


def yolo(box, size):
    x0, y0, x1, y1 = np.divide(box, np.tile(size, 2))
    return f"0 {(x0 + x1) / 2} {(y0 + y1) / 2} {x1 - x0} {y1 - y0}"


def boxes(folder, name, content):
    (folder / name).write_text(content)
    notes = []
    return read_labelled(folder, 0.1, {}, notes.append)[0].boxes_px, " ".join(notes)


@pytest.mark.parametrize("orientation", [3, 6, 7, 8])
@pytest.mark.parametrize(("name", "write"), [("a.xml", voc), ("c.json", coco), ("a.txt", yolo)])
def test_boxes_land_on_the_rod_whether_drawn_before_or_after_turning(
    tmp_path, orientation, name, write
):
    upright = photo(tmp_path, orientation)
    found, notes = boxes(tmp_path, name, write(BOX, (200, 100)))
    assert np.allclose(found, [upright]) and "a.jpg" in notes
    found, notes = boxes(
        tmp_path, name, write(upright, (100, 200) if orientation > 4 else (200, 100))
    )
    assert np.allclose(found, [upright]) and not notes


def test_boxes_follow_an_image_that_was_halved(tmp_path):
    photo(tmp_path)
    found, notes = boxes(tmp_path, "a.xml", voc(np.multiply(BOX, 2), (400, 200)))
    assert np.allclose(found, [BOX]) and "Scaled" in notes


def test_a_yolo_outline_gives_its_bounding_box(tmp_path):
    photo(tmp_path)
    lines = f"{yolo(BOX, (200, 100))} 0.9\n0 0.1 0.1 0.3 0.2 0.2 0.3"
    assert np.allclose(boxes(tmp_path, "a.txt", lines)[0], [BOX, BOX])


def test_labels_in_a_second_format_are_named(tmp_path):
    photo(tmp_path)
    (tmp_path / "b.txt").write_text(yolo(BOX, (200, 100)))
    assert "left out b.txt" in boxes(tmp_path, "a.xml", voc(BOX, (200, 100)))[1]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.xml", voc(BOX, (100, 200)), "100 x 200 pixels, but a.jpg has 200 x 100"),
        ("a.xml", voc((300, 10, 340, 30), (0, 0)), "object 1: the box lies outside a.jpg"),
        ("a.xml", voc(("", 1, 2, 3), (0, 0)), "object 1: xmin is '', which is not a number"),
        ("a.txt", "\n0 0.1 0.1 0.1", "line 2: has 4 values"),
        ("c.json", '{"annotations": [', "line 1: not valid JSON"),
        ("c.json", '{"annotations": []}', "needs the key or ID images"),
    ],
)
def test_faulty_labels_are_explained_in_words(tmp_path, name, content, cause):
    photo(tmp_path)
    with pytest.raises(InputError, match=cause):
        boxes(tmp_path, name, content)
