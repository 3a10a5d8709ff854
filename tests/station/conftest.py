import os
import shutil
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

import psutil
import pytest
from playwright.sync_api import expect, sync_playwright

from testkit.rigs import BRIEF, SMALL, rig_table, slide, write_rig
from tests.station.browser import daemons


@pytest.fixture
def page():
    """Any request that leaves the station, and any error in a script, fails the test."""
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")
    hosts, errors = set(), []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program)
        page = browser.new_page(viewport={"width": 1280, "height": 720})
        page.set_default_timeout(60_000)
        expect.set_options(timeout=60_000)
        page.on(
            "request",
            lambda request: hosts.add(urlsplit(request.url.removeprefix("blob:")).hostname),
        )
        page.on("pageerror", errors.append)
        page.on("console", lambda line: "Security Policy" in line.text and errors.append(line.text))
        yield page
        browser.close()
    assert (hosts - {None}, errors) == ({"127.0.0.1"}, [])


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
