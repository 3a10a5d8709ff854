import json
import tracemalloc

import numpy as np
import pytest
from PIL import Image

from smearscope.analysis.bacilli import jobs
from smearscope.analysis.bacilli.jobs import Examiner
from smearscope.analysis.workers import open_workers
from smearscope.scope.imports.importing import import_scan
from smearscope.scope.protocol import load_protocol
from testkit.fields import UM_PER_PX, Scene
from tests.analysis.test_smear_mask import through_an_eyepiece, with_captions


@pytest.fixture(scope="module")
def field():
    return Scene(afb_per_field=40).frame()


def imported(folder, pictures, um_per_px=UM_PER_PX):
    (photos := folder / "photos").mkdir(parents=True, exist_ok=True)
    for name, pixels in pictures.items():
        Image.fromarray(pixels).save(photos / name, quality=95)
    with open_workers() as workers:
        options = um_per_px, load_protocol(), folder / "data", workers, lambda *step: None
        return import_scan(photos, "S-1", "sputum", *options)[0]


def test_an_eyepieces_disc_gives_one_result_in_any_frame(tmp_path, field):
    square, wide = (
        imported(tmp_path / str(width), {"a.png": through_an_eyepiece(field, width)}).findings
        for width in (600, 1300)
    )
    assert 0.41 < wide.fields[0].standard_fields < 0.457  # the disc's area, less its rim
    assert square.fields[0].standard_fields == pytest.approx(wide.fields[0].standard_fields, 0.02)
    assert abs(wide.afb_count - square.afb_count) <= 1 < wide.afb_count and not wide.advice


def test_red_lettering_is_not_counted(tmp_path):
    lettered = with_captions(Scene(afb_per_field=0).frame(), (220, 20, 60))[0]
    assert imported(tmp_path, {"a.png": lettered}).findings.afb_count == 0


def test_what_is_left_out_of_a_folder_is_flagged_by_name(tmp_path, field):
    (tmp_path / "photos").mkdir()
    (tmp_path / "photos" / "clip.mov").write_text("a video")
    pictures = {"1.jpg": field, "1.webp": field, "2.jpg": field[::-1], "2.png": field[:, ::-1]}
    manifest = imported(tmp_path, pictures)
    assert len(manifest.findings.fields) == 3
    assert all(name in json.dumps(manifest.flags) for name in ("clip.mov", "1.webp"))


def test_a_coarse_image_is_examined_in_parts_with_the_same_result(monkeypatch):
    pixels, examiner = Scene((1500, 1200), afb_per_field=20).frame(), Examiner.of(None, None, 1)
    outcomes = []
    for part_px in (3000, 500):
        monkeypatch.setattr(jobs, "_PART_PX", part_px)
        tracemalloc.start()
        outcomes.append((examiner(pixels, UM_PER_PX), tracemalloc.get_traced_memory()[1]))
        tracemalloc.stop()
    (whole, whole_bytes), (parts, parts_bytes) = outcomes
    assert len(parts.found) == pytest.approx(len(whole.found), rel=0.1)
    assert np.isclose(parts.quality.readable_share, whole.quality.readable_share, atol=0.05)
    assert parts_bytes < whole_bytes / 2


def test_fluorescence_gives_no_count_even_where_one_picture_passes(tmp_path, field):
    glowing = {f"{n}.png": (field // 8) * np.uint8([0, 1, 0]) + np.uint8(n) for n in range(2)}
    manifest = imported(tmp_path, glowing | {"2.png": field})
    assert (manifest.status, manifest.findings.afb_count) == ("inadequate", 0)
    assert "fluorescence" in manifest.findings.reason
