"""The station as a process, with its daemon, in the system's Chromium."""

import io
import re
import time

from playwright.sync_api import expect
from pypdf import PdfReader

from smearscope.scope.daemon.access import is_running
from testkit.rigs import write_rig
from testkit.scans import make_scan
from testkit.tutorial import follow_tutorial
from tests.station.browser import PASSWORD, SERVE, confirm, daemons, next_url, set_up, start

STEER_BY_SOCKET = """() => new Promise((done) => {
  const socket = new WebSocket(`ws://${location.host}/api/consultations/socket${location.search}`);
  socket.onopen = () => socket.send('{"do": "steer", "how": {"action": "centre", "at": [0, 0]}}');
  socket.onmessage = ({ data }) => {
    const error = typeof data === "string" && JSON.parse(data).error;
    if (error) (socket.onclose = () => done(error)), socket.close();
  };
})"""


def test_from_start_through_review_to_a_signed_pdf(page, serve):
    with serve(*SERVE, 0) as process:
        url = set_up(page, process)
        start(page, "0042")
        expect(page.get_by_alt_text("The slide as mapped")).to_be_attached()
        page.keyboard.press("Enter")  # as a barcode reader would
        page.keyboard.press("Escape")
        confirm(page, "Add oil")
        confirm(page, "Wipe the objective")
        page.locator("#outcome-link").click()

        counts, cards = page.locator("#case [data-counts]"), page.get_by_role("option")
        expect(counts).to_contain_text("0 confirmed")
        before = int(counts.inner_text().split()[0])
        for key in "aru":
            page.keyboard.press(key)
        expect(cards.first).to_contain_text("accepted")
        expect(cards.nth(1)).to_contain_text("counted")
        page.keyboard.press("n")
        page.locator("canvas").click(position={"x": 30, "y": 30})
        expect(counts).to_contain_text(f"{before + 1} AFB")
        with page.expect_response(lambda reply: "/tiles/" in reply.url and reply.ok):
            page.keyboard.press("m")
        page.keyboard.press("g")
        page.keyboard.press("Enter")
        expect(page.locator("#go-view")).to_be_visible()
        page.keyboard.press("Escape")

        page.get_by_role("button", name="Details").click()
        page.get_by_label("Family name").fill("Петрова")
        page.keyboard.press("Enter")
        expect(page.locator("#case")).to_contain_text("Петрова")
        expect(counts).to_contain_text("confirmed")
        page.keyboard.press("s")
        page.keyboard.press("Enter")
        expect(page.get_by_text("Signed by Рецензент")).to_be_visible()
        link = page.get_by_role("link", name="Report").get_attribute("href")
        text = PdfReader(io.BytesIO(page.request.get(url + link).body())).pages[0].extract_text()
        assert all(each in text for each in ("0042", "Петрова", "AFB 2+", "Рецензент", "Simulated"))

        page.get_by_role("link", name="Register").click()
        page.get_by_role("searchbox").fill("петр")
        page.keyboard.press("Enter")
        expect(page.get_by_role("row").nth(1)).to_contain_text(
            re.compile(r"0042.*2\+.*Signed", re.S)
        )
        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_role("heading", name="Sign in")).to_be_visible()


def test_a_scan_outlasts_the_station_and_a_dead_daemon_is_replaced(page, serve, tmp_path):
    with serve(*SERVE, 0) as process:
        url = set_up(page, process)
        start(page, "A")
    expect(page.get_by_text("The station does not answer")).to_be_visible()
    with serve(*SERVE, url.rpartition(":")[2]):
        confirm(page, "Add oil")
        confirm(page, "Wipe the objective")
        start(page, "B")
        (daemon,) = daemons(tmp_path)
        daemon.kill()
        expect(page.get_by_text("Slide B was not read to the end")).to_be_visible()
        expect(page.get_by_role("button", name="Start")).to_be_enabled()

        worklist = {"name": "monday.csv", "mimeType": "text/csv"}
        page.set_input_files("#worklist", worklist | {"buffer": b"slide_id,oiled\nC,maybe\n"})
        expect(page.get_by_text("monday.csv, line 2: oiled")).to_be_visible()
        page.set_input_files("#worklist", worklist | {"buffer": b"slide_id\nC\nD\n"})
        confirm(page, "Wipe the objective", answer=False)
        expect(page.locator("#job")).to_contain_text("Batch: 1 of 2")
        page.locator("#prompt-cancel").click()
        page.get_by_role("button", name="Cancel it").click()
        expect(page.get_by_text("was not confirmed")).to_be_visible()
        expect(page.get_by_text("is unfinished, with 1 of 2 slides read")).to_be_visible()
        expect(page.get_by_text("Wipe the oil objective; the next scan")).to_be_visible()
        rows = page.request.get(f"{url}/api/slides").json()
        assert {r["slide_id"]: r["status"] for r in rows} == {
            "A": "complete",
            "B": "failed",
            "C": "complete",
        }
    deadline_s = time.monotonic() + 30
    while is_running(tmp_path / "data", "daemon"):
        assert time.monotonic() < deadline_s, "an idle daemon outlived its station"
        time.sleep(0.1)


def test_the_demo_opens_signed_in_and_tells_a_reviewer_of_a_clash(
    page, serve, tmp_path, monkeypatch
):
    monkeypatch.setenv("BROWSER", "true")
    make_scan(tmp_path / "data", "A", accepted=50, doubtful=1, fields=50)
    with serve("demo") as process:
        page.goto(next_url(process))
        page.get_by_role("button", name="scanty").click()
        expect(page.get_by_label("Slide ID")).to_have_value(re.compile("scanty"))
        page.get_by_role("link", name="Review").click()
        expect(page.locator("#case")).to_contain_text("AFB 2+")
        page.keyboard.press("r")
        expect(page.get_by_role("button", name="Read more fields")).to_be_visible()
        elsewhere, origin = page.url.replace("/slides", "/api/slides"), page.url.split("/slides")[0]
        change = {"version": 1, "verdict": "accepted"}
        assert page.request.put(
            f"{elsewhere}/objects/5", data=change, headers={"Origin": origin}
        ).ok
        page.keyboard.press("a")
        expect(page.get_by_text("was changed by demo")).to_be_visible()


def test_two_people_share_a_microscope(page, serve):
    with serve(*SERVE, 0) as process:
        url = set_up(page, process)
        account = {
            "name": "far",
            "full_name": "Far <b>",
            "role": "technician",
            "password": PASSWORD,
        }
        assert page.request.post(f"{url}/api/users", data=account, headers={"Origin": url}).ok
        far = page.context.browser.new_context().new_page()
        assert far.request.post(f"{url}/sign-in", data={"name": "far", "password": PASSWORD}).ok
        expect(page.get_by_role("button", name="Start")).to_be_enabled()
        page.get_by_role("link", name="Consult").click()
        page.get_by_label("Slide ID").fill("C-7")
        page.keyboard.press("Enter")
        expect(page.get_by_text("In control")).to_be_visible()
        far.goto(f"{url}/consultations")
        far.get_by_role("link", name="Join").click()

        def place():
            return far.request.get(f"{url}/api/microscope").json()["status"]

        def click_view(who, x):
            expect(who.get_by_role("button", name="Autofocus")).to_be_enabled()
            before = page.locator("#place").inner_text()
            who.get_by_alt_text("The shared view").click(position={"x": x, "y": 200})
            for each in (page, far):
                expect(each.locator("#place")).not_to_have_text(before)

        while place()["state"] != "idle":
            time.sleep(0.1)
        start_um = place()["position_um"]
        expect(far.get_by_role("button", name="Autofocus")).to_be_disabled()
        far.get_by_alt_text("The shared view").click()
        for path, body in (("park", None), ("scan", {"slide_id": "X"})):
            refusal = far.request.post(
                f"{url}/api/microscope/{path}", data=body, headers={"Origin": url}
            )
            assert refusal.status == 409 and "Рецензент has control" in refusal.text()
        assert "has control" in far.evaluate(STEER_BY_SOCKET)
        assert place()["position_um"] == start_um

        far.get_by_role("button", name="Ask for control").click()
        expect(page.get_by_text("Asks for control")).to_be_visible()
        page.get_by_role("button", name="Pass control").click()
        click_view(far, 100)
        assert place()["position_um"][0] < start_um[0] - 100
        expect(page.locator(".pointer")).to_have_text("Far <b>")
        far.get_by_label("Message").fill("Is this <i>one</i>?")
        far.keyboard.press("Enter")
        expect(page.get_by_role("log")).to_contain_text("Is this <i>one</i>?")

        far.get_by_role("button", name="High power").click()
        expect(far.locator("#prompt")).to_contain_text("immersion oil")
        expect(far.get_by_role("button", name="Done")).to_be_hidden()
        page.get_by_role("button", name="Take control back").click()  # which declines it
        expect(far.get_by_role("alert")).to_contain_text("changed hands")
        page.get_by_role("button", name="Autofocus").click()
        expect(page.get_by_role("alert")).to_contain_text("Choose an objective")
        page.get_by_role("button", name="Pass control").click()
        far.get_by_role("button", name="High power").click()
        page.get_by_role("button", name="Done").click()
        expect(far.locator("#place")).to_contain_text("119 µm across")
        far.get_by_role("button", name="Low power").click()
        expect(far.get_by_role("alert")).to_contain_text("The slide is oiled")
        page.get_by_role("button", name="Find bacilli").click()
        expect(far.locator("#place")).to_contain_text("likely bacilli")
        page.get_by_role("button", name="Take control back").click()
        click_view(page, 700)
        page.get_by_role("button", name="Pass control").click()
        expect(far.get_by_role("button", name="Autofocus")).to_be_enabled()
        far.goto(f"{url}/register")
        expect(page.get_by_text("In control")).to_be_hidden()
        while place()["controller"]:  # the daemon may hear of it just after the viewers
            time.sleep(0.1)
        page.goto(f"{url}/administration")
        expect(page.get_by_role("row", name="Far <b>")).to_be_visible()
        while place()["controller"] is not None:
            time.sleep(0.1)
        assert (
            far.request.get(f"{url}/api/consultations/chat?slide_id=c-7").json()[0]["author"]
            == "Far <b>"
        )


def test_from_start_on_blood_to_a_signed_differential_and_similar_cells(page, serve, tmp_path):
    write_rig(tmp_path / "protocol.toml", {"leukocytes": {"cells": 12}})
    with serve(*SERVE, 0) as process:
        url = set_up(page, process)
        for slide_id in ("B-1", "B-2"):
            page.goto(url)
            expect(page.get_by_role("button", name="Start")).to_be_enabled()
            page.get_by_label("Assay").select_option("leukocytes")
            start(page, slide_id)
            confirm(page, "Add oil")
            expect(page.locator("#outcome-result")).to_have_text("12 leukocytes")
            page.locator("#outcome-link").click()
            expect(page.locator("#case [data-wording]")).to_have_text(
                "Differential of 12 leukocytes"
            )
            page.keyboard.press("l")
            if slide_id == "B-1":
                expect(page.locator("#likeliest")).to_contain_text("holds nothing")
                page.get_by_label("Class", exact=True).fill("hairy cell")
                page.get_by_label("New class").check()
                page.get_by_label("Case data").fill("CD103+")
                page.get_by_role("button", name="Approve class and outline").click()
                expect(page.get_by_text("Saved.")).to_be_attached()
        expect(page.locator("#likeliest")).to_have_text("Likeliest: hairy cell")
        expect(page.locator("#matches")).to_contain_text("CD103+")
        page.keyboard.press("Escape")
        for _ in range(3):
            page.get_by_role("button", name="other", exact=True).click()
        expect(page.locator("#gallery h2", has_text="other")).to_have_text("other: 3")
        while page.locator("#gallery [data-status=doubtful]").count():
            page.keyboard.press("d")
            page.keyboard.press("5")
        expect(page.locator("#case [data-counts]")).to_contain_text("other 25%")
        expect(page.locator(".pane [data-obstacle]")).to_be_empty()
        page.keyboard.press("s")
        page.keyboard.press("Enter")
        link = page.get_by_role("link", name="Report").get_attribute("href")
        text = PdfReader(io.BytesIO(page.request.get(url + link).body())).pages[0].extract_text()
        assert (
            all(each in text for each in ("differential count", "Other", "25.0 %"))
            and "AFB" not in text
        )


def test_the_tutorial_leads_to_a_signed_report(page, serve):
    with serve(*SERVE, 0) as process:
        report = follow_tutorial(page, set_up(page, process))
    text = PdfReader(io.BytesIO(report)).pages[0].extract_text()
    assert all(each in text for each in ("DEMO-1", "AFB 2+", "not a patient's result"))
