"""Headless Chromium, which contacts nothing by itself."""

import shutil
from contextlib import closing, contextmanager

from playwright.sync_api import sync_playwright

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@contextmanager
def chromium():
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    assert path, "These tests need Chromium on PATH. Run scripts/ensure-browser."
    with sync_playwright() as playwright, closing(playwright.chromium.launch(executable_path=path, args=FLAGS)) as it:
        yield it
