"""The register's pages with 100,000 specimens, and the keys that a day of 60 takes.

python -m benchmarks.specimens [pages] [day]
"""

import shutil
import sys
import tempfile
import time
from datetime import date, timedelta
from pathlib import Path

import numpy as np
from playwright.sync_api import expect, sync_playwright
from sqlalchemy import select, update

from benchmarks.station import fill, station
from smearscope.lab.archive.store import open_archive
from smearscope.lab.archive.tables import cases, scans, specimens
from testkit.scans import make_scan
from testkit.station import Lab


def fill_specimens(data, count):
    """Registers a specimen for each of `fill`'s slides, with two to a patient."""
    fill(data, count)
    with open_archive(data) as archive, archive.transaction(writing=True) as db:
        model = dict(db.execute(select(specimens)).mappings().one(), simulated=False)
        rows = [
            model
            | {"specimen_id": case.scan_id, "number": case.slide_key, "number_key": case.slide_key}
            | {"patient_key": f"p{n // 2}", "search": case.search, "registered_by": "someone"}
            | {"details": {"patient_id": f"P{n // 2}", "purpose": "diagnosis", "age_years": n % 80}}
            | {"received_at": case.started_at, "day": case.day, "purpose": "diagnosis"}
            for n, case in enumerate(db.execute(select(cases)))
        ]
        db.execute(specimens.delete())
        db.execute(specimens.insert(), rows)
        db.execute(update(cases).values(specimen_id=cases.c.scan_id))
        db.execute(update(scans).values(simulated=False))
    return rows[-1]["specimen_id"]


def cpu_ms(job):
    times = []
    for _ in range(5):
        started = time.process_time()
        job().raise_for_status()
        times.append(1000 * (time.process_time() - started))
    return np.median(times)


def pages(folder):
    one, earlier = fill_specimens(folder, 100_000), date.today() - timedelta(100)
    addresses = (
        *("/health", "/specimens", "/specimens?q=name7777", "/specimens?q=nobody"),
        *("/specimens?awaiting=true", f"/specimens/{one}", "/patient?id=P77", "/register"),
        *("/quality", "/administration"),
        "/api/specimens/for-slide?slide_id=2027-000001",
        f"/quarterly?year={earlier.year}&quarter={(earlier.month + 2) // 3}",
    )
    with open_archive(folder) as archive, Lab(archive).person("administrator") as client:
        for address in addresses:
            print(f"{address[:48]:50}{cpu_ms(lambda at=address: client.get(at)):5.0f} ms of CPU")
        new = {"specimen": {"patient_id": "P1"}}
        print(
            f"{'Registering':50}{cpu_ms(lambda: client.post('/api/specimens', json=new)):5.0f} ms"
        )


def day(folder):
    """Thirty patients give two specimens each. The scans are made without a microscope."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        with station(folder, browser) as (page, url):
            page.set_default_timeout(120_000)
            expect.set_options(timeout=120_000)

            def keys(text):
                for key in text:
                    page.keyboard.press({"\t": "Tab", "\n": "Enter"}.get(key, key))
                return len(text)

            page.goto(f"{url}/specimens")
            registering, signing = {"first": [], "second": []}, []
            for n in range(60):
                count = keys(f"P{10_000 + n // 2}\t")
                if n % 2:
                    expect(page.get_by_label("Family name")).to_have_value("Okello")
                with page.expect_navigation():
                    count += keys(
                        "\t\t\t34\td\t\t2\tm\n"
                        if n % 2
                        else "Okello\tAmina\tf\t34\td\t\t1\tm\tGulu\n"
                    )
                registering["second" if n % 2 else "first"].append(count)
            for each in page.request.get(f"{url}/api/specimens?limit=60").json():
                make_scan(folder, each["number"], fields=5, area=60)
            while len(page.request.get(f"{url}/api/slides?limit=60").json()) < 60:
                time.sleep(1)
            page.goto(f"{url}/review")
            for _ in range(60):
                expect(page.locator("#case [data-wording]")).to_contain_text("No AFB")
                with page.expect_navigation():
                    count = keys("s\n")
                expect(page.get_by_role("link", name="Next slide")).to_be_focused()
                with page.expect_navigation():
                    signing.append(count + keys("\n"))
            assert page.request.get(f"{url}/api/specimens?awaiting=true").json() == []
    for name, counts in (*registering.items(), ("signing a negative", signing)):
        print(f"{name}: {np.mean(counts):.0f} keys")


if __name__ == "__main__":
    for part in (pages, day):
        if part.__name__ in sys.argv or not sys.argv[1:]:
            with tempfile.TemporaryDirectory() as name:
                part(Path(name))
