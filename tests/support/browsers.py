"""Real browsers for the tests: the system's Chromium, and Playwright's Firefox where installed."""

import contextlib
import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

BROWSERS = ["chromium", "firefox"]
TIMEOUT_MS = 90_000  # long enough for a machine under load
_CHROMIUM_ARGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]


@contextlib.contextmanager
def launch_browser(name):
    expect.set_options(timeout=TIMEOUT_MS)
    with sync_playwright() as playwright:
        if name == "firefox":
            if not os.path.exists(playwright.firefox.executable_path):
                pytest.skip("no Firefox; run playwright install firefox")
            yield playwright.firefox.launch()
        elif path := shutil.which("chromium") or shutil.which("chromium-browser"):
            yield playwright.chromium.launch(executable_path=path, args=_CHROMIUM_ARGS)
        else:
            pytest.skip("no chromium on PATH; on Debian, apt-get install chromium")
