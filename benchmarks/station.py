"""Times the station's pages on a large archive, and measures how browsers slow a scan.

python -m benchmarks.station [archive] [atlas] [gallery] [watchers]
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import contextmanager
from datetime import timedelta
from functools import partial
from pathlib import Path

import numpy as np
import psutil
from playwright.sync_api import expect, sync_playwright
from sqlalchemy import select

from benchmarks.speed import median_s
from smearscope.analysis.images import encode
from smearscope.lab.archive import tables
from smearscope.lab.archive.store import open_archive
from smearscope.lab.atlas import entries, samples
from smearscope.lab.atlas.search import AtlasIndex, similar
from smearscope.lab.filing import Filer
from smearscope.lab.records import Details, Specimen
from smearscope.lab.review import signing
from smearscope.lab.review.case import Case
from smearscope.lab.session import command_line_session
from smearscope.simulators.blood import practice_cells
from testkit.scans import make_scan

ADDRESSES = (
    *("/register", "/register?q=name7777", "/register?q=nobody", "/register?q=clinic&result=3%2B"),
    *("/register?state=to+review", "/register?until=2001-01-01", "/register?offset=9000"),
    *("/api/slides?limit=1000", "/review", "/quality", "/audit", "/api/register.csv"),
    *("/administration", "/audit?user=nobody", "/atlas", "/consultations", "/settings", "/"),
)


def fill(data, slides):
    """Fill an archive with copies of one signed slide, dated at a hundred a day."""
    scan_id = make_scan(data).name
    with open_archive(data) as archive:
        Filer(archive).file_new_scans()
        with command_line_session(archive).transaction(writing=True) as tx:
            case = Case(tx, scan_id)
            specimen = Specimen(family_name="Name", patient_id="P1", facility="Clinic")
            case.put_in_force(Details(specimen=specimen))
            signing.sign(case, 0, signing.Signing())
            filled = tables.scans, tables.cases, tables.signatures, tables.audit, tables.holdings
            models = {table: tx.db.execute(select(table)).mappings().first() for table in filled}
            changes = [
                {
                    "id": None,
                    "scan_id": str(uuid.uuid4()),
                    "slide_id": f"2027-{n:06}",
                    "slide_key": f"2027-{n:06}",
                    "search": f"2027-{n:06} p{n:08} name{n}, given 0{n} district clinic",
                    "started_at": (at := case.row["started_at"] - timedelta(n / 100)),
                    "day": at.date(),
                }
                for n in range(slides - 1, 0, -1)
            ]
            for table, model in models.items():
                rows = [{key: each.get(key, model[key]) for key in model} for each in changes]
                tx.db.execute(table.insert(), rows)


@contextmanager
def station(data, browser):
    """Start the demo, and yield a signed-in page with the station's address."""
    command = [sys.executable, "-m", "smearscope", "demo", "--data", data]
    options = {"stderr": subprocess.PIPE, "text": True, "env": os.environ | {"BROWSER": "true"}}
    with subprocess.Popen(command, **options) as process, browser.new_context() as context:
        try:
            page = context.new_page()
            page.goto(re.search(r"http\S+", process.stderr.readline())[0])
            expect(page.get_by_role("button", name="Start")).to_be_enabled(timeout=60_000)
            yield page, page.url.rstrip("/")
        finally:
            (daemon,) = psutil.Process(process.pid).children()
            process.terminate()
    daemon.wait(60)


def median_ms(job, repeats=5):
    return 1000 * median_s(lambda _: job(), range(repeats))


def archive(folder, browser):
    """Print each page's time with 10,000 slides and with 100,000."""
    times = []
    for slides in (10_000, 100_000):
        fill(data := folder / str(slides), slides)
        with station(data, browser) as (page, url):
            urls = [url + each for each in ADDRESSES]
            times.append([median_ms(lambda at=at: page.request.get(at), 3) for at in urls])
    for address, usual, tenfold in zip(ADDRESSES, *times, strict=True):
        print(
            f"{address:34}{usual:4.0f} ms; 100,000 slides {tenfold:6.0f} ms "
            f"({tenfold / usual:.1f}x)"
        )


def atlas(folder, browser):
    """Print the time of a search among many entries, made from one cell by adding noise."""
    rng, (query, stored) = np.random.default_rng(0), (each.pixels for each in practice_cells(2, 0))
    sample, entries_so_far = samples.of_cell(stored, None), 0
    vectors = [(key, getattr(sample, key)) for key in ("embedding", "signature")]
    for count in (10_000, 100_000):
        with (
            open_archive(folder) as opened,
            command_line_session(opened).transaction(writing=True) as tx,
        ):
            entries.decide(
                tx, [entries.propose(tx, sample, entries.Annotation(label="a"), "a")], True
            )
            model = dict(tx.db.execute(select(tables.atlas)).mappings().first(), id=None)
            rows = [
                model
                | {"case_name": str(n // 50), "picture": b"", "outline": None}
                | {
                    key: (vector + rng.normal(0, 0.1, len(vector))).astype("<f4").tobytes()
                    for key, vector in vectors
                }
                for n in range(entries_so_far, count)
            ]
            entries_so_far = count
            tx.db.execute(tables.atlas.insert(), rows)
            index, asked = AtlasIndex("cell"), samples.of_cell(query, None)
            first_ms = median_ms(partial(similar, tx, index, asked, "embedding", "7", ""), 1)
            ranked_ms = [
                median_ms(partial(similar, tx, index, asked, by, "7", ""), 11)
                for by in ("embedding", "pathminer")
            ]
        with station(folder, browser) as (page, url):
            upload = partial(
                page.request.post,
                f"{url}/api/atlas/search",
                data=encode(query, ".jpg"),
                headers={"Origin": url},
            )
            assert len(upload().json()["matches"]) == 8
            print(
                f"{count} cells: the top eight in {ranked_ms[0]:.0f} ms by embedding and "
                f"{ranked_ms[1]:.0f} ms by "
                f"PathMiner's distance; the first search {first_ms:.0f} ms; an upload "
                f"{median_ms(upload):.0f} ms; "
                f"the page {median_ms(partial(page.request.get, f'{url}/atlas')):.0f} ms"
            )


def gallery(folder, browser):
    """Print the time to open a gallery of many objects, and to save a verdict in it."""
    scans = {count: make_scan(folder, accepted=count).name for count in (200, 2000, 20_000)}
    loaded = (
        "[...document.querySelectorAll('.object img')].slice(0, 24).filter(i => i.naturalWidth)"
    )
    with station(folder, browser) as (page, url):

        def show(scan_id):
            page.goto(f"{url}/slides/{scan_id}")
            page.wait_for_function(f"() => {loaded}.length === 24")

        def press():
            with page.expect_response(lambda reply: reply.request.method == "PUT"):
                page.keyboard.press("a")

        for count, scan_id in scans.items():
            opened_ms = median_ms(lambda scan_id=scan_id: show(scan_id), 1)
            print(
                f"{count} objects: opens in {opened_ms:.0f} ms; "
                f"a key is saved in {median_ms(press, 21):.0f} ms"
            )


def watchers(folder, browser):
    """Print a scan's time with no browser open and with five."""
    seconds = {0: [], 5: []}
    for turn, count in enumerate((0, 5, 5, 0)):
        with station(folder / str(turn), browser) as (page, url):
            context, origin = page.context, {"Origin": url}
            page.close()
            for _ in range(count):
                context.new_page().goto(url)
            new = {"slide_id": "A", "sample": "negative", "slot": 1, "fields": 100}
            context.request.post(f"{url}/api/microscope/scan", data=new, headers=origin)
            while not (
                result := context.request.get(f"{url}/api/microscope").json()["status"]["result"]
            ):
                time.sleep(3)
            seconds[count].append(result["rig_time_s"])
    print(f"Seconds by browsers open: {seconds}; {np.mean(seconds[5]) / np.mean(seconds[0]):.3f}x")


def main():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for part in (archive, atlas, gallery, watchers):
            if part.__name__ in sys.argv or not sys.argv[1:]:
                with tempfile.TemporaryDirectory() as name:
                    part(Path(name), browser)


if __name__ == "__main__":
    main()
