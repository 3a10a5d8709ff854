import json
import struct

import cv2
import numpy as np
import pytest

import smearscope
from smearscope.analysis.bacilli.finding import Detection
from smearscope.analysis.bacilli.jobs import Examiner
from smearscope.analysis.images import encode
from smearscope.analysis.video import Video
from smearscope.analysis.workers import open_workers
from smearscope.assays.catalogue import image_assay
from smearscope.scope.by_hand.reading import HandReading, HandRequest
from smearscope.scope.imports.reanalysis import reanalyse
from smearscope.scope.protocol import load_protocol
from smearscope.simulators.hand import Moment
from testkit import hands

START_UM = 16000 + 10500j
ONE_FRAME_FIELDS = 480 * 320 * 0.186**2 / 20_000


def path_through(*stops_um, defocus_um=0):
    """Pause at each place, and move on to the next in steps of 25 um."""
    moments = []
    for here, there in zip(stops_um, (*stops_um[1:], stops_um[-1]), strict=True):
        moments += [Moment(START_UM + here, 0, defocus_um)] * 3
        shares = np.arange(25, abs(there - here), 25) / max(abs(there - here), 1)
        moments += [Moment(START_UM + here + (there - here) * each, 400) for each in shares]
    return moments


@pytest.fixture(scope="module")
def camera():
    return hands.hand_camera(seed=1, afb_per_field=40, clumping=0)


def imported(tmp_path, camera, moments):
    video = hands.film(tmp_path / "slide.mp4", camera, moments)
    return smearscope.import_images(video, "H-1", data=tmp_path, um_per_px=camera.um_per_px)


def read(tmp_path, frames, as_photos=False):
    """Read frames without a video or an archive, and return the findings."""
    reading = HandReading(HandRequest("H-1", "afb", load_protocol()), tmp_path, (480, 320), 0.186)
    for each in frames:
        (reading.add_photo if as_photos else reading.add_frame)(each, 0.186)
    return reading.finish("frames").manifest.findings


def check_counted_once(scan, camera, moments):
    true_fields = hands.area_in_focus_mm2(camera, moments) / 0.02
    assert 0.85 < scan.manifest.findings.standard_fields / true_fields < 1.05
    frames = np.array(
        [hands.small(each) for each in Video(scan.folder.parents[1] / "slide.mp4").frames()]
    )
    twice, accepted = hands.counted_twice(scan, moments, frames)
    assert twice == 0 < accepted


def test_a_video_becomes_a_scan_that_reanalysis_counts_alike(tmp_path, camera, command):
    moments = hands.hand_moments(camera, 45, frames_per_s=8)
    video = hands.film(tmp_path / "slide.mp4", camera, moments)
    options = "--data", tmp_path, "--json"
    status, output = command("import", video, "--slide-id", "H-1", "--um-per-px", 0.186, *options)
    result = json.loads(output.splitlines()[0])
    assert (status, result["status"], result["grade"]) == (1, "inadequate", None)
    assert not result["advice"]
    check_counted_once(scan := smearscope.open_scan(result["folder"]), camera, moments)
    with open_workers() as workers:
        examiner = Examiner.of(None, None, None)
        again, _ = reanalyse(scan.folder, scan.manifest, examiner, workers, lambda *_: None)
    assert again.findings.standard_fields == pytest.approx(result["standard_fields"], rel=0.04)
    assert again.findings.afb_count == pytest.approx(result["afb_count"], rel=0.15)
    assert not all(each.graded for each in again.findings.objects)  # those of a soft pause


def test_smear_is_counted_once_when_tracking_is_lost_and_regained(tmp_path, camera):
    # The second part starts on unknown smear, and only then runs into the first.
    moments = path_through(0, 60, 120) + path_through(120 + 140j, 110 + 90j, 100 + 40j, 30 + 5j)
    scan = imported(tmp_path, camera, moments)
    check_counted_once(scan, camera, moments)
    assert len({field.by_hand.patch for field in scan.manifest.findings.fields}) == 1


def test_an_eyepieces_surround_is_not_counted(tmp_path):
    camera = hands.hand_camera((480, 480), disc_um=80, seed=1, afb_per_field=40)
    moments = path_through(0, 50, 100, 20)
    check_counted_once(imported(tmp_path, camera, moments), camera, moments)


@pytest.mark.parametrize("blur", [{"defocus_um": 0.9}, {"velocity_um_s": 200 + 200j}])
def test_blurred_smear_does_not_count_toward_a_negative(tmp_path, blur):
    camera = hands.hand_camera(seed=1)
    with pytest.raises(smearscope.InputError, match="no smear was seen in focus"):
        read(tmp_path, (camera.frame(Moment(START_UM + 20 * step, **blur)) for step in range(12)))
    assert not list(tmp_path.glob("scans/*"))


def test_bacilli_in_a_soft_pause_are_kept_though_its_area_is_not(tmp_path, camera):
    findings = read(tmp_path, [camera.frame(Moment(START_UM, 0, 0.9))] * 3)
    assert findings.standard_fields == 0 and "Read more of this slide" in findings.reason
    assert findings.objects and not any(each.graded for each in findings.objects)


def test_an_object_in_smear_that_is_too_thick_is_only_doubtful(tmp_path, camera):
    photo = camera.frame(Moment(START_UM))
    photo[:, 300:] = photo[:, 300:] * (0.12, 0.2, 0.55)
    objects = read(tmp_path, [photo], as_photos=True).objects
    assert {each.state for each in objects if each.x_px > 340} == {"doubtful"}
    assert "accepted" in {each.state for each in objects if each.x_px < 300}


def test_sharp_dirt_on_an_eyepiece_does_not_make_blurred_smear_count(tmp_path, camera):
    dirt = np.full((320, 480, 3), 255, np.uint8)
    for place in np.random.default_rng(0).integers((480, 320), size=(25, 2)).tolist():
        cv2.circle(dirt, place, 3, (130, 130, 130), -1)
    frames = (camera.frame(Moment(START_UM + 20 * step, 0, 1.5)) for step in range(16))
    findings = read(tmp_path, (cv2.multiply(each, dirt, scale=1 / 255) for each in frames))
    assert findings.standard_fields == 0


@pytest.mark.parametrize(
    ("step_um", "scores", "state"),
    [
        (200, [0.05] * 3 + [0.6], "rejected"),
        (200, [0.02] * 5 + [0.4] * 3 + [0.9], "rejected"),
        (0, [0.05] * 3 + [0.6], "accepted"),  # a bacillus, as it comes into focus
    ],
)
def test_faint_sightings_show_that_an_object_is_dust(
    tmp_path, camera, monkeypatch, step_um, scores, state
):
    coming = iter(scores)

    def examine(*_):
        speck = Detection(240, 160, (230, 150, 250, 170), s := next(coming), "single", 1, s > 0.5)
        return [speck], quality

    detector = Examiner.of(None, None, None).detector()
    _, quality = detector.examine(camera.frame(Moment(START_UM)), 0.186)
    monkeypatch.setattr(type(detector), "examine", examine)
    defocus_um = [1.1, 0.8, 0.5] + [0] * (len(scores) - 3)
    moments = [Moment(START_UM + step_um * n, 0, z) for n, z in enumerate(defocus_um)]
    findings = read(tmp_path, map(camera.frame, moments), as_photos=True)
    assert {each.state for each in findings.objects} == {state}


def test_the_part_of_every_picture_that_is_blurred_is_not_counted(tmp_path, camera):
    photos = [camera.frame(Moment(START_UM + 100 * step)) for step in range(4)]
    for each in photos:
        each[:, 310:] = cv2.GaussianBlur(each, (0, 0), 4)[:, 310:]
    share = read(tmp_path, photos, as_photos=True).standard_fields / 4 / ONE_FRAME_FIELDS
    assert 0.45 < share < 0.75


def test_a_jump_is_not_taken_for_a_step_so_that_going_back_is_recognised(tmp_path, camera):
    places_um = [at_um for at_um in (0, 400, 1000 + 300j, 700, 0) for _ in range(3)]
    findings = read(tmp_path, (camera.frame(Moment(START_UM + each)) for each in places_um))
    assert len({field.by_hand.patch for field in findings.fields}) == 4
    assert findings.standard_fields <= 4 * ONE_FRAME_FIELDS


def test_a_video_that_is_cut_off_keeps_what_it_showed(tmp_path, camera):
    video = hands.film(tmp_path / "slide.avi", camera, path_through(0, 80, 160))
    video.write_bytes(video.read_bytes()[: video.stat().st_size // 2])
    scan = smearscope.import_images(video, "H-1", data=tmp_path, um_per_px=0.186)
    assert "slide.avi may be damaged or cut off" in scan.manifest.flags[0]
    assert scan.manifest.findings.standard_fields > 0.2


def test_a_phones_rotation_is_honoured(tmp_path, camera):
    video = hands.film(tmp_path / "slide.mp4", camera, path_through(0))
    content, upright = bytearray(video.read_bytes()), next(Video(video).frames())
    quarter_turn = 0, 1 << 16, 0, -1 << 16, 0, 0, 0, 0, 1 << 30
    struct.pack_into(">9i", content, content.rindex(b"tkhd") + 44, *quarter_turn)
    video.write_bytes(content)
    assert np.array_equal(next(Video(video).frames()), cv2.rotate(upright, cv2.ROTATE_90_CLOCKWISE))


@pytest.mark.parametrize("content", ["", "Dear colleague,", "ffconcat version 1.0\nfile other.mp4"])
def test_a_file_that_is_no_video_is_named(tmp_path, camera, command, content):
    hands.film(tmp_path / "other.mp4", camera, path_through(0))
    (file := tmp_path / "letter.mp4").write_text(content)
    options = "--slide-id", "H-1", "--um-per-px", 0.186, "--data", tmp_path
    status, output = command("import", file, *options)
    assert status == 2 and "not a video" in " ".join(output.split())


@pytest.mark.parametrize(
    ("places_um", "fields_for_negative", "frames_counted"),
    [((0, 30, 60, 90), 300, 2), ((0, 60, 300, 500), 300, 4), ((0, 60, 300, 500), 1, 3.67)],
)
def test_overlapping_photos_count_once_unless_it_makes_little_difference(
    tmp_path, camera, monkeypatch, places_um, fields_for_negative, frames_counted
):
    monkeypatch.setattr(type(image_assay("afb")), "fields_wanted", lambda *_: fields_for_negative)
    (photos := tmp_path / "photos").mkdir()
    for step, at_um in enumerate(places_um):
        photo = camera.frame(Moment(START_UM + at_um))
        (photos / f"{step}.png").write_bytes(encode(photo, ".png"))
    scan = smearscope.import_images(photos, "H-1", data=tmp_path / "data", um_per_px=0.186)
    counted = scan.manifest.findings.standard_fields / ONE_FRAME_FIELDS
    assert counted == pytest.approx(frames_counted, abs=0.2)
    assert {each.source for each in scan.fields} >= {"0.png", "3.png"}
