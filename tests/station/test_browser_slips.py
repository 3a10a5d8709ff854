"""Slips, slow links and small screens, in the system's Chromium."""

import pytest
from playwright.sync_api import expect

from testkit.scans import make_scan
from tests.station.browser import PASSWORD, SERVE, confirm, next_url, set_up, start

WIDEST = """Math.max(
  ...[...document.querySelectorAll("main *")].map((each) => each.getBoundingClientRect().right)
)"""


@pytest.fixture
def demo(page, serve, tmp_path, monkeypatch):
    """Opens a slide with one counted bacillus and one doubtful object."""
    monkeypatch.setenv("BROWSER", "true")
    make_scan(tmp_path / "data", "2027-0142", accepted=1, doubtful=1)
    with serve("demo") as process:
        page.goto(next_url(process))
        while not page.request.get(page.url + "api/slides").json():
            page.wait_for_timeout(100)
        page.get_by_role("link", name="Review").click()
        expect(page.locator("#case")).to_contain_text("Scanty")
        yield


def test_the_dialog_shows_what_it_signs_and_waits_for_a_slow_verdict(page, demo):
    shown, slow = page.locator("#sign [data-wording]"), []

    def delay_rejection(route):
        is_rejection = route.request.post_data_json["verdict"] == "rejected"
        slow.append(route) if is_rejection else route.continue_()

    # A page that is already open can send a request before a new route takes effect.
    page.route("**/objects/0", delay_rejection)
    page.reload()
    expect(page.get_by_role("option")).to_have_count(2)
    page.keyboard.press("s")
    page.get_by_label("Give no grade").check()
    expect(shown).to_contain_text("Inadequate")
    page.get_by_label("This slide has no patient").check()
    page.keyboard.press("Enter")
    expect(page.get_by_text("Say in the comment")).to_be_visible()
    page.keyboard.press("Escape")
    expect(page.get_by_label("Give no grade")).not_to_be_checked()
    for key in "ar":
        page.keyboard.press(key)
    expect(page.locator(".pane [data-obstacle]")).to_be_empty()
    page.get_by_role("option").first.click()
    for key in ("r", "s", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_text("Say in the comment")).to_be_hidden()
    expect(page.get_by_role("button", name="Sign as")).to_be_disabled()
    while not slow:
        page.wait_for_timeout(50)
    slow[0].continue_()
    expect(shown).to_contain_text("No AFB seen")
    for key in ("Enter", "Space", "Enter"):  # the first only points out that it has no patient
        expect(page.locator("#sign")).to_be_visible()
        page.keyboard.press(key)
    expect(page.locator("#case")).to_contain_text("Signed by")
    expect(page.locator("#case")).to_contain_text("No AFB seen")

    slide, origin = page.url, page.url.split("/slides")[0]
    page.set_viewport_size({"width": 375, "height": 700})
    for url in (slide, *(f"{origin}/{name}" for name in ("", "register", "audit", "quality"))):
        page.goto(url)
        assert page.evaluate(WIDEST) <= 375, url
    page.goto(f"{origin}/register")
    assert page.get_by_role("link", name="2027-0142").bounding_box()["height"] < 30
    page.goto(slide)
    assert page.locator("canvas").bounding_box()["height"] > 300


def test_a_technicians_slips_do_no_harm(page, serve):
    with serve(*SERVE, 0) as process:
        url = set_up(page, process)
        start(page, "A")
        expect(page.locator("#job-assay")).to_have_text("Sputum: AFB")
        page.keyboard.type("TB 0042 \n")
        page.wait_for_timeout(600)
        expect(page.get_by_role("heading", name="Add oil")).to_be_visible()
        page.locator("#prompt-cancel").click()
        page.request.post(f"{url}/api/microscope/cancel", headers={"Origin": url})
        expect(page.get_by_role("button", name="Cancel it")).to_be_hidden()

        page.get_by_label("Slide ID").fill("a")
        page.keyboard.press("Enter")
        page.get_by_role("button", name="It is new or cleaned").click()
        confirm(page, "Add oil", answer=False)
        expect(page.locator("#prompt-text")).to_contain_text("Put a drop")
        page.request.post(f"{url}/api/microscope/cancel", headers={"Origin": url})

        worklist = {"name": "w.csv", "mimeType": "text/csv", "buffer": b"slide_id\nC\nTotal: 1\n"}
        page.get_by_label("Kind").select_option("positive")
        page.set_input_files("#worklist", worklist)
        expect(page.get_by_text("Scan each control by itself")).to_be_visible()
        page.get_by_label("Kind").select_option("")
        page.get_by_label("Already oiled").check()
        page.set_input_files("#worklist", worklist)
        confirm(page, "Wipe the objective")
        expect(page.get_by_text("Total: 1")).to_be_visible()
        scan_id = page.request.get(f"{url}/api/microscope").json()["status"]["result"]["scan_id"]
        expect(page.get_by_role("button", name="Start")).to_be_visible()
        page.set_input_files("#worklist", worklist)
        page.get_by_role("button", name="Resume").click()
        expect(page.get_by_text("read earlier")).to_be_visible()
        expect(page.locator("#outcome")).to_be_hidden()
        assert page.request.get(f"{url}/api/slides/{scan_id}/layout").json()["levels"] == []

        page.goto(f"{url}/account")
        page.get_by_label("Old password").fill(PASSWORD)
        page.get_by_label("New password").fill("a different password")
        page.get_by_role("button", name="Change").click()
        expect(page.get_by_text("The two passwords differ")).to_be_visible()
        expect(page.get_by_label("Old password")).to_be_empty()
