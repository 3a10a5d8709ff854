"""Connecting a microscope and the live view, from a station that has no rig."""

import re

from playwright.sync_api import expect

from smearscope.scope.daemon.messages import Status
from smearscope.scope.setup.rig_folder import RigFolder
from testkit.setups import GAPS_UM, write_hardware
from tests.station.browser import set_up

SERVE = "serve", "--protocol", "protocol.toml", "--port", 0
# Sends one step five times at once, as a held key or several pages might.
BURST = """async () => {
  const { status } = await (await fetch("/api/microscope")).json();
  const body = JSON.stringify({ action: { do: "step-focus", by_um: -20 }, revision: status.setup.revision });
  const send = () => fetch("/api/microscope/set-up/actions", { method: "POST", headers: { "Content-Type": "application/json" }, body });
  return (await Promise.all([1, 2, 3, 4, 5].map(send))).map((reply) => reply.status).sort();
}"""  # noqa: E501


def press(page, *names):
    """Press each button of the set-up, and wait until its action is done."""
    for name in names:
        page.get_by_role("button", name=name, exact=True).click()
        expect(page.locator("#actions")).not_to_have_attribute("disabled", "")


def state_gap(page):
    seen_mm = float(re.search(r"([\d.]+) mm", page.locator("#simulated-gap").inner_text())[1])
    press(page, f"{max(each for each in GAPS_UM if each <= 1000 * seen_mm) / 1000:g} mm")


def test_from_nothing_to_a_scan_and_the_live_view(page, serve, tmp_path):
    journal = tmp_path / "journal"
    truth = {"simulator": {"journal": str(journal), "faults": {"focus_starts_um": 2200}}}
    hardware, button = (
        write_hardware(tmp_path, truth),
        lambda name: page.get_by_role("button", name=name),
    )
    with serve(*SERVE) as process:
        url = set_up(page, process)
        button("Connect a microscope").click()
        page.get_by_label("Micro-Manager configuration").select_option("Another file…")
        page.get_by_label("Its path").fill(f'"{hardware}"')
        press(page, "Connect", "These are right", "0.5 mm")
        assert page.evaluate(BURST) == [202, 409, 409, 409, 409]
        page.reload()
        expect(page.get_by_text("counted down by 20 µm")).to_be_visible()
        press(page, "It got narrower", "0.5 mm", "Autofocus", "Mark the focus")
        press(page, "Use 100 µm past focus")
        for _ in range(5):
            state_gap(page)
            press(page, "100 µm further")
        press(page, "Wider: mark the clearance", "x \u2212", "x \u2212", "y \u2212")
        press(page, "Mark the first corner", *["x +"] * 4, "y +", "y +", "Mark the opposite corner")
        button("Calibrate").first.click()
        button("Done").click()
        page.get_by_label("Slide ID of the first scan").fill("first")
        page.get_by_label("Has it oil").select_option("false")
        button("Scan it").click()
        button("Done").click()
        expect(page.locator("#outcome-result")).to_contain_text("3+")
        button("Done").click()
        expect(page.locator("#idle")).to_be_visible()

        page.goto(f"{url}/microscope")
        button("Start the live view").click()
        expect(button("10x")).to_have_attribute("aria-pressed", "true")
        expect(button("Right")).to_be_enabled()
        before = page.locator("#position").inner_text().split(",")[0]
        with page.expect_download() as snapshot:
            button("Save a snapshot").click()
        assert snapshot.value.path().read_bytes().startswith(b"\x89PNG")
        button("Right").click()
        expect(page.locator("#position")).not_to_contain_text(before)
        button("Finish and park").click()
        expect(button("Start the live view")).to_be_enabled()
    assert "collision" not in journal.read_text()


def test_a_set_up_begins_only_on_a_free_microscope_that_the_station_chose(lab, admin):
    def begin():
        return admin.post("/api/microscope/set-up")

    assert "--rig" in begin().text
    folder = lab.station.rig_folder = RigFolder(lab.data)
    assert "Connect a microscope" not in lab.reviewer.get("/").text
    for status, cause in (
        (Status(), "did not start"),
        (Status(can_set_up=True, state="busy"), "in use"),
        (Status(can_set_up=True, controller="Ann"), "in use"),
    ):
        lab.station.link.status = status
        assert (cause in begin().text, folder.is_setting_up) == (True, False)
    lab.station.link.status = None
    folder.connect(lab.data / "mine.toml", [])
    assert (begin().status_code, folder.daemon_task()) == (204, "set-up")
    lab.station.link.status = Status.model_construct(can_set_up=True, setup=True)
    assert lab.reviewer.post("/api/microscope/cancel").status_code == 403
    assert admin.delete("/api/microscope/set-up").is_success  # though no daemon answers
    assert folder.daemon_task().path == lab.data / "mine.toml"
