"""The station as a process, with its daemon, in the system's Chromium."""

import io
import os
import re
import shutil
import time
from contextlib import contextmanager, suppress

import psutil
import pytest
from playwright.sync_api import expect, sync_playwright
from pypdf import PdfReader

from smearscope.scope.daemon.access import is_running
from tests.rigs import BRIEF, SMALL, rig_table, slide, write_rig
from tests.scans import make_scan
from tests.station.conftest import PASSWORD


@pytest.fixture
def page():
    """Any request that leaves the station, and any error in a script, fails the test."""
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")
    hosts, errors = set(), []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program)
        page = browser.new_page(viewport={"width": 1366, "height": 768})
        page.set_default_timeout(60_000)
        expect.set_options(timeout=60_000)
        page.on("request", lambda request: hosts.add(request.url.split("/")[2].split(":")[0]))
        page.on("pageerror", errors.append)
        page.on("console", lambda line: "Security Policy" in line.text and errors.append(line.text))
        yield page
        browser.close()
    assert (hosts, errors) == ({"127.0.0.1"}, [])


def daemons(tmp_path):
    wanted = {"--for-station", f"--data={tmp_path / 'data'}"}
    return [p for p in psutil.process_iter(["cmdline"]) if wanted <= set(p.info["cmdline"] or ())]


@pytest.fixture
def serve(cli, tmp_path):
    write_rig(tmp_path / "rig.toml", rig_table(SMALL, slide(afb_per_field=8)))
    write_rig(tmp_path / "protocol.toml", BRIEF)

    @contextmanager
    def running(*command):
        with cli(*command, "--data", "data", wait=False) as process:
            try:
                yield process
            finally:
                process.terminate()

    yield running
    for each in daemons(tmp_path):
        with suppress(psutil.NoSuchProcess):
            each.kill()


SERVE = "serve", "--rig", "rig.toml", "--protocol", "protocol.toml", "--port"


def next_url(process):
    return re.search(r"http\S+", process.stderr.readline())[0]


def set_up(page, process):
    url = next_url(process)
    page.goto(next_url(process))
    page.get_by_label("Full name").fill("Рецензент")
    page.get_by_label("Name to sign in").fill("first")
    page.get_by_label("Password").fill(PASSWORD)
    page.keyboard.press("Enter")
    page.wait_for_url("**/settings")
    page.goto(url)
    return url


def start(page, slide_id):
    expect(page.get_by_role("button", name="Start")).to_be_enabled()
    page.get_by_label("Slide ID").fill(slide_id)
    page.keyboard.press("Enter")
    confirm(page, "Add oil", answer=False)


def confirm(page, title, answer=True):
    expect(page.get_by_role("heading", name=title)).to_be_visible()
    if answer:
        page.keyboard.press("Space")
        expect(page.get_by_role("heading", name=title)).to_be_hidden()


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
        expect(page.get_by_text("stopped unexpectedly")).to_be_visible()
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
