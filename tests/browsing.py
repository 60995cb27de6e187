"""Reach the built book through headless Chromium."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.record import ROOT

SITE = ROOT / "_build" / "html"


@contextmanager
def chromium():
    assert (SITE / "index.html").exists(), "The book is not built. Run: make book"
    program = shutil.which("chromium")
    assert program, "There is no chromium on PATH."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


def download(tab, chapter, folder):
    """Open a chapter's page, and save the notebook that its menu offers."""
    tab.goto((SITE / chapter.relative_to(ROOT).with_suffix(".html")).as_uri())
    tab.get_by_label("Download this page").click()
    with tab.expect_download() as offer:
        tab.locator(".btn-download-notebook-button").click()
    offer.value.save_as(notebook := folder / offer.value.suggested_filename)
    return notebook
