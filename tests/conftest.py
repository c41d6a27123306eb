import os
import shutil

import pytest

import tillwise
from tillwise.datasets.transactions import make_transactions


@pytest.fixture(scope="session")
def transactions():
    return make_transactions(600, 4)


@pytest.fixture(scope="session")
def segment_result(transactions):
    return tillwise.segment(
        transactions.lines, group="store", attributes=transactions.attributes, k=4
    )


@pytest.fixture
def write_file(tmp_path):
    def write_file(content, name="lines.csv", encoding="utf-8"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return path

    return write_file


@pytest.fixture
def use_small_batches(monkeypatch):
    """Return a function that makes small inputs span many batches and several shards."""

    def set_batch_size(size=20_000):
        monkeypatch.setattr("tillwise.tables.readers.csv.BLOCK_BYTES", size)
        monkeypatch.setattr("tillwise.tables.readers.dataframes.BLOCK_CELLS", size)
        monkeypatch.setattr("tillwise.transactions.loader.SHARD_LINES", size // 2)

    return set_batch_size


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    path = next(
        filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
    )
    if not path:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on PATH.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-quic"])


@pytest.fixture
def open_report(browser, tmp_path):
    """Open a report. Returns the page, and a list of its errors, requests and dialogs."""
    pages = []

    def open_report(report, width=1280):
        path, events = tmp_path / "shown.html", []
        path.write_text(report, encoding="utf-8")
        pages.append(page := browser.new_page(viewport={"width": width, "height": 800}))
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda event_data: events.append(event_data))
        page.on(
            "request", lambda request: request.url == path.as_uri() or events.append(request.url)
        )
        page.goto(path.as_uri())
        return page, events

    yield open_report
    for page in pages:
        page.close()
