"""The machine's own Chromium, headless."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@contextmanager
def chromium():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed; `make browser` installs it")
    with sync_playwright() as playwright:
        yield (browser := playwright.chromium.launch(executable_path=program, args=QUIET))
        browser.close()
