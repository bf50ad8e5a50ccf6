import shutil
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from tests.conftest import missing
from tests.support.browser import opened_browser

expect.set_options(timeout=20_000)


@pytest.fixture(scope="package")
def browser():
    if not shutil.which("chromium"):
        missing("chromium")
    with opened_browser() as browser:
        yield browser


@pytest.fixture
def page(browser):
    """It fails a test on a script error, a breach of the CSP, a request to another host, or markup that came alive."""
    trouble = []

    def note(message):
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            trouble.append(message.text)

    with browser.new_context(viewport={"width": 1280, "height": 720}, locale="en-US", timezone_id="UTC") as context:
        page = context.new_page()
        page.on("pageerror", lambda error: trouble.append(str(error)))
        page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
        page.on("console", note)
        page.on("request", lambda sent: urlsplit(sent.url).hostname == "127.0.0.1" or trouble.append(sent.url))
        yield page
        assert page.locator("main img, main b").count() == 0
    assert trouble == []
