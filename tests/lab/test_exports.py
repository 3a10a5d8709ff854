"""Written by pydicom and tifffile; read back by OpenSlide, ome-types and Pillow."""

import csv
import json

import numpy as np
import ome_types
import openslide
import pytest
import tifffile
from PIL import Image

from smearscope import open_scan
from smearscope.analysis.images import read_rgb
from smearscope.cli.scans import file_in_archive
from smearscope.lab.archive.store import open_archive
from smearscope.lab.exports import dicom, ome
from smearscope.lab.records import Specimen
from smearscope.lab.review.case import Case
from smearscope.lab.session import command_line_session


def test_a_scan_is_exported_with_its_pixels_places_and_sizes(small_scan, tmp_path, cli):
    result = small_scan(fields=1)[0]
    manifest, who = (
        result.manifest,
        Specimen(family_name="Петрова & <Co>", patient_id="P-77", sex="female"),
    )
    file_in_archive(tmp_path, result.folder)
    with (
        open_archive(tmp_path) as archive,
        command_line_session(archive).transaction(writing=True) as tx,
    ):
        (case := Case(tx, manifest.scan_id)).change(
            specimen=who.model_dump(mode="json", exclude_defaults=True)
        )
    field = manifest.findings.fields[-1]
    pixels, whole_map = (
        read_rgb(result.folder / field.image),
        read_rgb(result.folder / "map.ome.tif"),
    )
    corner_um = (field.x_um, field.y_um) - np.multiply(manifest.frame_px, manifest.um_per_px / 2)
    assert cli("export", "s-1", "--out", "dicom", "--data", ".").returncode == 0
    assert cli("export", "s-1", "--out", "dicom", "--data", ".").returncode == 2
    ome.write(case, tmp_path / "a.ome.tif", False, lambda *_: None)

    for name, wanted, um_per_px in (
        (f"field-{field.number:05}", pixels, 0.186),
        ("map", whole_map, 1.86),
    ):
        with openslide.OpenSlide(tmp_path / "dicom" / name / "level-0.dcm") as slide:
            seen = np.asarray(slide.read_region((0, 0), 0, slide.dimensions))[..., :3]
            assert np.abs(seen.astype(int) - wanted).mean() < 1
            assert float(slide.properties["openslide.mpp-x"]) == pytest.approx(um_per_px, rel=0.002)
            assert slide.properties["dicom.PatientID"] == "P-77"
            origin = "dicom.TotalPixelMatrixOriginSequence[0].XOffsetInSlideCoordinateSystem"
            left_um = manifest.map.area_um[0] if name == "map" else corner_um[0]
            assert float(slide.properties[origin]) == pytest.approx(left_um / 1000)
            assert (slide.level_count > 1) == (name == "map")

    with Image.open(tmp_path / "a.ome.tif") as tiff:
        described = ome_types.from_xml(tiff.tag_v2[270].encode("latin-1").decode(), validate=True)
        assert np.abs(np.asarray(tiff.convert("RGB"), int) - whole_map).mean() < 1
        tiff.seek(len(manifest.findings.fields))
        assert np.abs(np.asarray(tiff.convert("RGB"), int) - pixels).mean() < 1
    last = described.images[-1].pixels
    assert (last.planes[0].position_x, last.planes[0].position_y) == pytest.approx(corner_um)
    assert (last.planes[0].position_z, last.physical_size_x) == (field.z_um, 0.186)
    assert who.family_name in [
        each.value for each in described.structured_annotations.map_annotations[0].value.ms
    ]

    for module, name in ((dicom, "plain"), (ome, "plain.ome.tif")):
        module.write(case, tmp_path / name, True, lambda *_: None)
    content = b"".join(
        file.read_bytes() for file in [tmp_path / "plain.ome.tif", *tmp_path.glob("plain/*/*")]
    )
    for secret in (
        "Петрова",
        "P-77",
        manifest.scan_id,
        f"{manifest.started_at:%Y%m%d}",
        f"{manifest.started_at:%Y-%m-%d}",
    ):
        assert secret.encode() not in content


def test_the_export_for_viewers_puts_each_object_on_its_own_pixels(lab, tmp_path, command):
    slide = lab.scan(accepted=22, doubtful=1, fields=23)
    slide.judge("rejected", 1)
    slide.send("POST", "/objects", field=3, x_px=200, y_px=100)
    out = tmp_path / "viewer"
    assert command("export", "S-1", "--format", "viewer", "--out", out, "--data", lab.data)[0] == 0

    scan = open_scan(lab.data / "scans" / slide.id)
    points = list(csv.DictReader((out / "objects.csv").read_text("utf-8").splitlines()))
    states = ["accepted", "rejected", *["accepted"] * 20, "doubtful", "accepted"]
    assert [point["state"] for point in points] == states
    features = json.loads((out / "objects.geojson").read_text("utf-8"))["features"]
    assert len(features) == len(scan.fields) + len(points)
    with openslide.OpenSlide(out / "slide.ome.tif") as image:
        for point, each, feature in zip(points, scan.objects, features[23:], strict=True):
            x, y = (round(float(point[axis]) / scan.um_per_px) for axis in ("axis-1", "axis-0"))
            assert np.mean(feature["geometry"]["coordinates"][0][:4], 0) == pytest.approx((x, y))
            seen = np.asarray(image.read_region((x - 8, y - 8), 0, (16, 16)))[..., :3]
            field = scan.fields[each.field - 1].image
            wanted = field[int(each.y_px) - 8 :, int(each.x_px) - 8 :][:16, :16]
            assert np.abs(seen.astype(int) - wanted).mean() < 6  # one pixel off gives over 15
    with tifffile.TiffFile(out / "slide.ome.tif") as tiff:
        assert [level.shape[1] for level in tiff.series[0].levels] == [21070, 5268, 1317]
        pixels = ome_types.from_xml(tiff.ome_metadata, validate=True).images[0].pixels
    left_um = pixels.planes[0].position_x
    assert left_um + x * pixels.physical_size_x == pytest.approx(each.x_um, abs=0.1)
