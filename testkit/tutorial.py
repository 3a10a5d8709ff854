"""Follows the manual's tutorial in Chromium. `python -m testkit.tutorial` renews its pictures."""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

PICTURES = Path(__file__).parents[1] / "docs" / "pictures"


def follow_tutorial(page, url, take_picture=lambda name: None):
    """Take the tutorial's steps on the demo's station, and return the signed report."""
    page.goto(url)
    expect(page.get_by_role("button", name="Start")).to_be_enabled()
    page.get_by_role("button", name="2+", exact=True).click()
    take_picture("tutorial-start")
    page.get_by_role("button", name="Start").click()
    for title, picture in (("Add oil", "tutorial-oil"), ("Wipe the objective", None)):
        expect(page.get_by_role("heading", name=title)).to_be_visible()
        if picture:
            take_picture(picture)
        page.keyboard.press("Space")
    page.locator("#outcome-link").click()

    counts = page.locator("#case [data-counts]")
    expect(counts).to_contain_text("0 confirmed")
    page.get_by_role("button", name="Details").click()
    page.get_by_label("Patient ID").fill("DEMO-1")
    page.keyboard.press("Enter")
    expect(page.locator("#case")).to_contain_text("DEMO-1")
    expect(counts).to_contain_text("0 confirmed")
    for key in "aaa":
        page.keyboard.press(key)
    expect(counts).to_contain_text("3 confirmed")
    take_picture("review")
    page.keyboard.press("s")
    take_picture("tutorial-sign")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Signed by")).to_be_visible()
    link = page.get_by_role("link", name="Report").get_attribute("href")
    return page.request.get(page.evaluate("location.origin") + link).body()


def main():
    def take_picture(name):
        page.wait_for_timeout(1500)
        page.screenshot(path=PICTURES / f"{name}.jpg", quality=80)

    with tempfile.TemporaryDirectory() as data, sync_playwright() as playwright:
        command = [sys.executable, "-m", "smearscope", "demo", "--data", data]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as station:
            try:
                browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
                page = browser.new_page(viewport={"width": 1280, "height": 720})
                expect.set_options(timeout=300_000)
                url = re.search(r"http\S+", station.stderr.readline())[0]
                report = follow_tutorial(page, url, take_picture)
                draw = "pdftoppm", "-jpeg", "-singlefile", "-r", "80", "-"  # from Poppler
                subprocess.run([*draw, PICTURES / "tutorial-report"], input=report, check=True)
            finally:
                station.terminate()


if __name__ == "__main__":
    main()
