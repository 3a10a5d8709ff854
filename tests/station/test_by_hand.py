import json
import socket
import threading
import time
from contextlib import contextmanager

import cv2
import numpy as np
import pytest
import uvicorn
from playwright.sync_api import expect

import smearscope
from smearscope.analysis.images import encode
from smearscope.analysis.tracking.scale import disc_diameter_px
from smearscope.errors import DeviceError
from smearscope.simulators.hand import Moment
from testkit import hands
from testkit.station import Slide

API = "/api/by-hand"
START_UM = 16000 + 10500j
ONE_FRAME_FIELDS = 480 * 320 * 0.186**2 / 20_000


@pytest.fixture(scope="module")
def camera():
    return hands.hand_camera(seed=1, afb_per_field=40, clumping=0)


@pytest.fixture
def person(lab, admin):
    """A technician who has begun to read slide H-1."""
    assert admin.put(f"{API}/microscopes", json={"name": "Bench", "um_per_px": 0.186}).is_success
    person = lab.person("technician")
    begin(person)
    yield person
    person.delete(f"{API}/reading")


def begin(person, status=201, **more):
    reply = person.post(f"{API}/reading", json={"slide_id": "H-1", "microscope": "bench"} | more)
    assert reply.status_code == status, reply.text


def jpeg(camera, at_um, **blur):
    return encode(camera.frame(Moment(START_UM + at_um, **blur)), ".jpg")


def upload(person, content, name="photo.jpg", to="reading", **query):
    return person.post(f"{API}/uploads/{to}", params={"name": name} | query, content=content)


def until_idle(person):
    while (state := person.get(f"{API}/reading").json())["is_fed"]:
        time.sleep(0.02)
    return state


def test_more_is_added_later_and_the_verdicts_carry_over(lab, person, camera):
    for at_um in (0, 45):
        upload(person, jpeg(camera, at_um))
    first = person.post(f"{API}/reading/finish").json()
    assert first["standard_fields"] == pytest.approx(1.5 * ONE_FRAME_FIELDS, abs=0.02)
    earlier = Slide(lab.reviewer, first["scan_id"])
    assert "Read more of this slide" in first["reason"]
    assert earlier.judge("rejected", 0)["fields_needed"]

    begin(person, continues=first["scan_id"])
    turned = cv2.rotate(camera.frame(Moment(START_UM + 20)), cv2.ROTATE_180)  # put back reversed
    for content in (encode(turned, ".jpg"), jpeg(camera, 300)):
        upload(person, content)
    second = person.post(f"{API}/reading/finish").json()
    assert second["standard_fields"] == pytest.approx(2.5 * ONE_FRAME_FIELDS, abs=0.03)
    assert earlier.look()["state"] == "superseded"
    earlier.send("PUT", "/objects/1", 409, verdict="rejected")
    later = Slide(lab.reviewer, second["scan_id"])
    assert later.judge("accepted", 1)["afb_count"] < second["afb_count"]
    begin(person, 409, continues=first["scan_id"])


def test_bacilli_that_a_reviewer_rejected_do_not_end_the_added_reading_early(lab, person, camera):
    assert upload(person, jpeg(camera, 0)).json()["fields_wanted"] == 20
    first = person.post(f"{API}/reading/finish").json()
    earlier = Slide(lab.reviewer, first["scan_id"])
    for number in range(len(smearscope.open_scan(first["folder"]).manifest.findings.objects)):
        earlier.judge("rejected", number)
    begin(person, continues=first["scan_id"])
    assert upload(person, jpeg(camera, 0)).json()["fields_wanted"] == 300


def test_import_takes_a_microscopes_scale_and_counts_overlapping_photos_once(
    lab, person, camera, command, tmp_path
):
    (photos := tmp_path / "photos").mkdir()
    for at_um in (0, 45):
        (photos / f"{at_um}.jpg").write_bytes(jpeg(camera, at_um))
    options = "import", photos, "--slide-id", "H-2", "--data", lab.station.archive.data, "--json"
    result = json.loads(command(*options, "--microscope", "bench")[1].splitlines()[0])
    assert result["standard_fields"] == pytest.approx(1.5 * ONE_FRAME_FIELDS, abs=0.02)
    assert command(*options, "--microscope", "another")[0] == 2


def test_a_browsers_frames_get_rings_and_hints(person, camera):
    with person.websocket_connect(f"ws://127.0.0.1:8470{API}/socket") as link:

        def send(frame):
            link.send_bytes(frame)
            while "text" not in (message := link.receive()):
                pass
            return message["text"]

        assert "not a JPEG" in send(b"no picture")
        assert any("out of focus" in send(jpeg(camera, 0, defocus_um=2)) for _ in range(12))
        assert any('"accepted"]' in send(jpeg(camera, 0)) for _ in range(2000))
        assert "too fast" in send(jpeg(camera, 400, velocity_um_s=900))


def test_bad_files_and_a_failing_camera_keep_what_was_read(lab, person, camera, tmp_path):
    video = hands.film(tmp_path / "a.mp4", camera, [Moment(START_UM + 200)] * 2)
    upload(person, video.read_bytes(), "VID 1.MP4")
    assert until_idle(person)["problem"] is None
    upload(person, b"Dear colleague,", "letter.mp4")
    assert until_idle(person)["problem"].startswith("letter.mp4: damaged, or not a video")
    assert upload(person, b"", "a.jpg").json()["detail"] == "a.jpg: damaged: the file is empty"
    wall = encode(np.full((320, 480, 3), (200, 150, 90), np.uint8), ".jpg")
    assert upload(person, wall, "wall.jpg").json()["problem"].startswith("wall.jpg adds no fields")

    def unplugged():
        yield camera.frame(Moment(START_UM))
        raise DeviceError("The USB camera gave no frame.")

    lab.station.hand_readings.of("technician").live.follow_camera(unplugged())
    assert until_idle(person)["problem"] == "The USB camera gave no frame."
    begin(person, 409)
    lab.station.hand_readings.store_idle(0)  # as when the station stops
    assert lab.filer.file_new_scans() == []
    (row,) = lab.register()
    fields = lab.reviewer.get(f"/api/slides/{row['scan_id']}/layout").json()["fields"]
    assert len(fields) == 2 and not list(lab.station.uploads.iterdir())


@pytest.mark.parametrize(("spacing_px", "angle_deg"), [(54, 0), (31.5, 37)])
def test_the_scale_is_measured_on_a_micrometer(admin, camera, spacing_px, angle_deg):
    picture = np.full((700, 700, 3), 210, np.uint8)
    for line in range(-12, 13):
        x, reach = round(350 + line * spacing_px), 140 if line % 5 == 0 else 80
        cv2.line(picture, (x, 350 - reach), (x, 400), (40, 40, 40), 7)
    turned = cv2.warpAffine(picture, cv2.getRotationMatrix2D((350, 350), angle_deg, 1), (700, 700))
    content = encode(cv2.GaussianBlur(turned[130:570, 110:590], (0, 0), 2), ".jpg")
    measured = upload(admin, content, to="micrometer", line_um=10).json()
    assert measured == {"um_per_px": pytest.approx(10 / spacing_px, 0.01), "frame_px": [480, 440]}
    refused = upload(admin, jpeg(camera, 0), to="micrometer", line_um=10)
    assert "No stage micrometer" in refused.text


@pytest.mark.parametrize("disc_um", [55, 80, None])
def test_an_eyepieces_disc_is_measured_even_when_the_frame_cuts_it(camera, disc_um):
    through_eyepiece = type(camera)(camera.slide, camera.frame_px, 0.186, disc_um=disc_um)
    diameter_px = disc_diameter_px(through_eyepiece.frame(Moment(START_UM)))
    assert diameter_px == (disc_um and pytest.approx(disc_um / 0.186, rel=0.015))


def test_only_an_administrator_sets_a_scale_and_only_with_a_listed_camera(lab, admin, tmp_path):
    microscope = {"name": "Bench", "disc_um": 180}
    assert lab.reviewer.put(f"{API}/microscopes", json=microscope).status_code == 403
    elsewhere = {"camera": {"config": str(tmp_path / "mine.cfg")}}
    assert admin.put(f"{API}/microscopes", json=microscope | elsewhere).status_code == 422


@contextmanager
def served(lab):
    """Serve the laboratory from this process, which spares a station's start, and give its URL."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(lab.app, log_config=None, lifespan="off"))
        (thread := threading.Thread(target=server.run, args=([listener],))).start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = server.force_exit = True
            thread.join()


def test_a_slide_is_read_from_files_in_a_browser(page, lab, admin, camera, tmp_path):
    video = hands.film(tmp_path / "first.mp4", camera, [Moment(START_UM)] * 3)
    (letter := tmp_path / "letter.jpg").write_text("Dear colleague,")
    with served(lab) as url:
        name, token = f"smearscope-{url.split(':')[2]}", admin.headers["Authorization"].split()[1]
        page.context.add_cookies([{"name": name, "value": token, "url": url}])
        page.goto(f"{url}/by-hand")
        page.get_by_role("button", name="Add a microscope").click()
        page.get_by_label("Name", exact=True).fill("Bench")
        page.get_by_label("Take the scale from").select_option("known")
        for label, value in (("Micrometres", "0.186"), ("Width", "480"), ("Height", "320")):
            page.get_by_label(label).fill(value)
        page.get_by_role("button", name="Save").click()
        page.get_by_label("Slide ID").fill("H-1")
        with page.expect_file_chooser() as chooser:
            page.get_by_role("button", name="Use a video or photos").click()
        chooser.value.set_files([letter, video])
        expect(page.get_by_text("letter.jpg: damaged")).to_be_visible()
        page.reload()
        expect(page.get_by_text("0 of 20 fields")).to_be_visible()
        page.get_by_role("button", name="Finish").click()
        page.get_by_role("link", name="Add more fields").click()
        expect(page.get_by_label("Slide ID")).to_have_value("H-1")
