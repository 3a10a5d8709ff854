"""Steps for driving the station, as a process, from the system's Chromium."""

import re

import psutil
from playwright.sync_api import expect

PASSWORD = "seven quiet lenses"


def daemons(tmp_path):
    wanted = {"--for-station", f"--data={tmp_path / 'data'}"}
    return [p for p in psutil.process_iter(["cmdline"]) if wanted <= set(p.info["cmdline"] or ())]


SERVE = "serve", "--rig", "rig.toml", "--protocol", "protocol.toml", "--port"


def next_url(process):
    return re.search(r"http\S+", process.stderr.readline())[0]


def set_up(page, process):
    url = next_url(process)
    page.goto(next_url(process))
    page.get_by_label("Full name").fill("Рецензент")
    page.get_by_label("Name to sign in").fill("first")
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_label("The same again").fill(PASSWORD)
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
