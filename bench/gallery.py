"""The page's gallery and a batch's grid as jobs pile up, and how much of a video it fetches for a tile.

Give the path of an MP4 to use it in place of the simulator's own, which is tiny.
"""

import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import Browser, Page, Response, sync_playwright

from bench.tables import print_table
from payonce.config.load import load_config
from payonce.core.batches import BatchRecord, RecordedRow
from payonce.homes.embedded.folder import Folder
from payonce.homes.telemetry import logger
from payonce.jobs.services import Services
from payonce.store import batches
from payonce_client import Client
from payonce_tools.host.host import open_home
from payonce_tools.simulator import Canned
from tests.harness import copies_of
from tests.homes.project import Project

SIZES = (100, 10_000)
RUNS = 9
BATCH_RUNS = 5
SLOWER = 6  # Chromium's CPU is made this many times slower for a batch, like a cheap phone's.


def add_copies(project: Project, first: str, numbers: range) -> None:
    """Adds copies of the first job, and records a sheet of all the jobs so far."""
    config = load_config(project.path / "payonce.toml")
    home = open_home(Folder(project.data), config, {})
    jobs = Services(home, config).jobs
    job = jobs.require(first)
    for copy in copies_of(job, numbers):
        jobs.insert(copy)
    size = numbers.stop
    keys = [job.key, *(f"copy-{number}" for number in range(1, size))]
    hashes = "0" * 12
    rows = (
        RecordedRow(key, at + 2, hashes, hashes, hashes, hashes, (hashes,), title=key)
        for at, key in enumerate(keys)
    )
    record = BatchRecord(f"{size}.csv", "luma", tuple(rows), sheet=str(size))
    batches.write(home, job.owner, f"batch_{size:032}", record)
    home.close()


def sign_in(browser: Browser, url: str, key: str, width: int) -> tuple[Page, list[Response]]:
    page = browser.new_page(viewport={"width": width, "height": 800})
    page.set_default_timeout(120_000)
    page.goto(url)
    page.get_by_label("API key or token").fill(key)
    page.keyboard.press("Enter")
    page.get_by_role("heading", name="New job").wait_for()
    replies: list[Response] = []
    page.on("response", lambda reply: replies.append(reply))
    return page, replies


def open_batch(browser: Browser, url: str, key: str, size: int) -> tuple[float, ...]:
    """Returns the seconds to the rows, the whole count and the next rows, then the elements and API bytes."""
    page, replies = sign_in(browser, url, key, 390)
    page.context.new_cdp_session(page).send("Emulation.setCPUThrottlingRate", {"rate": SLOWER})
    began = time.monotonic()
    page.goto(f"{url}/#/batches/{size}")
    page.wait_for_selector(".grid .tiles")
    to_rows = time.monotonic() - began
    page.wait_for_selector(".states button")
    to_count = time.monotonic() - began
    elements = page.evaluate("document.querySelectorAll('*').length")
    fetched = sum(len(it.body()) for it in [*replies] if "/v1/sheets/" in it.url)
    began = time.monotonic()
    page.click("[aria-label='Next rows']")
    page.wait_for_selector(".jump :text('to 40 of')")
    to_next = time.monotonic() - began
    page.close()
    return to_rows, to_count, to_next, elements, fetched


def open_gallery(browser: Browser, url: str, key: str, search: str = "") -> tuple[float, int, int, int]:
    """Returns the seconds to the first picture, the list calls, the elements and the bytes for a tile."""
    page, replies = sign_in(browser, url, key, 1200)
    began = time.monotonic()
    page.goto(f"{url}/#/jobs?view=gallery&q={search}")
    page.wait_for_selector(".gallery canvas")
    seconds = time.monotonic() - began
    page.wait_for_timeout(500)
    elements = page.evaluate("document.querySelectorAll('*').length")
    # The copies share a file, so tiles are told apart by their first request.
    ranges = [it.headers for it in replies if "content-range" in it.headers]
    tiles = sum(it["content-range"].startswith("bytes 0-") for it in ranges)
    fetched = sum(int(it["content-length"]) for it in ranges) // tiles
    calls = sum("/v1/jobs?" in it.url for it in replies)
    page.close()
    return seconds, calls, elements, fetched


def main() -> None:
    logger.setLevel("ERROR")
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        project = Project(Path(folder), "luma")
        project.edit("input = {", 'input = { type = "video",')
        try:
            for path in sys.argv[1:2]:
                video = Canned(200, Path(path).read_bytes(), {"Content-Type": "video/mp4"})
                project.provider.inject("download", video)
            outputs = project.serve()[1]
            url, key = outputs["api_url"], outputs["api_key"]
            client = Client(url, key)
            first = client.wait(client.submit(key="first", preset="luma", params={"prompt": "a fox"}))
            rows, have = [], 1
            for size in SIZES:
                add_copies(project, first.id, range(have, size))
                have = size
                runs = [open_gallery(browser, url, key) for _ in range(RUNS)]
                oldest = open_gallery(browser, url, key, f"copy-{size - 1}")
                rows.append((size, statistics.median(it[0] for it in runs), *runs[0][1:], oldest))
            # The sizes take turns, so that a busy machine slows both alike.
            turns = [[open_batch(browser, url, key, size) for size in SIZES] for _ in range(BATCH_RUNS)]
            grids = [list(map(statistics.median, zip(*it, strict=True))) for it in zip(*turns, strict=True)]
        finally:
            project.close()
    base, whole = rows[0][1], first.files[0].bytes
    print_table(
        f"A first picture took {base:.2f} s among {SIZES[0]} jobs, of a {whole / 1e6:.2f} MB video",
        ["Jobs", "Time to a picture", "List calls", "Elements", "Of the video", "Searching for the oldest"],
        (
            (
                f"{size:,}",
                f"{seconds / base:.2f} times",
                calls,
                elements,
                f"{fetched / whole:.1%}",
                f"{oldest[0] / base:.1f} times, in {oldest[1]} list calls",
            )
            for size, seconds, calls, elements, fetched, oldest in rows
        ),
    )
    print_table(
        f"With the CPU {SLOWER} times slower, the first of {SIZES[0]} rows took {grids[0][0]:.2f} s",
        [
            "Rows",
            "Time to the first rows",
            "To the whole count",
            "To the next rows",
            "Elements",
            "From the API",
        ],
        (
            (
                f"{size:,}",
                *(f"{it / grids[0][0]:.2f} times" for it in times),
                int(elements),
                f"{fetched / 1000:.0f} KB",
            )
            for size, (*times, elements, fetched) in zip(SIZES, grids, strict=True)
        ),
    )


if __name__ == "__main__":
    main()
