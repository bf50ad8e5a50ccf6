"""A request that is too large, on the page and in `turngate logs`."""

import json
import re
from types import SimpleNamespace

import pytest
from click.testing import CliRunner
from playwright.sync_api import expect

from tests.support.long_talks import loop
from tests.support.processes import Served, eventually
from tests.support.wire import Upstream
from turngate.cli import main

ERROR = "prompt is too long: 9000 tokens > 8000 maximum"
SIZES = r"refused 9,000 tokens .* limit is 8,000\. The largest parts are (messages\[\d+\] \([\d,]+\)[,.] ){3}"
BODY = loop("chat", 30)


def provider(call):
    is_too_long = len(call.body) > 0.88 * len(json.dumps(BODY))
    return call.reply(json.dumps({"error": {"message": ERROR}}).encode(), 400) if is_too_long else call.reply()


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """One overflow was passed on to the client, and the next was trimmed."""
    store, options = tmp_path_factory.mktemp("overflow") / "db", ("--mode", "rescue", "--trim", "stuck")
    with Upstream() as upstream, Served("--upstream", upstream.url, "--store", store, *options) as served:
        upstream.behave = provider
        passed_on, trimmed = (served.post(BODY).headers["x-turngate-request-id"] for _ in range(2))
        eventually(lambda: served.http.get(f"{served.admin}/api/records/{trimmed}").is_success)
        yield SimpleNamespace(served=served, store=store, passed_on=passed_on, trimmed=trimmed)


def test_an_overflow_is_a_cause_with_its_sizes_and_the_setting_that_helps(world, page):
    page.goto(f"{world.served.admin}/#/?event=upstream_rejected")
    page.locator("#causes").get_by_role("link", name="request_too_large").click()
    expect(page.locator("main")).to_contain_text(re.compile(SIZES + '.*trim = "always"'))
    page.get_by_role("link", name="See it in the newest request").click()
    expect(page.locator(".root")).to_contain_text(re.compile(SIZES + '.*trim = "always"'))
    expect(page.locator("main")).not_to_contain_text(re.compile("No edit can help|diagnose"))


def test_search_leads_from_the_providers_words_to_trimming(world, page):
    page.goto(world.served.admin)
    page.get_by_role("searchbox").fill("prompt is too long: 210000 tokens > 200000 maximum")
    page.keyboard.press("Enter")
    expect(page.locator("#found a.rule")).to_have_text([world.trimmed, world.passed_on])
    expect(page.locator("#meaning")).to_contain_text('trim = "stuck"')
    expect(page.locator("#meaning .badge")).to_have_count(0)


def test_logs_gives_the_sizes_and_what_trimming_lost(world):
    def logs(*arguments):
        return " ".join(CliRunner().invoke(main, ["logs", *arguments, "--store", str(world.store)]).stdout.split())

    for text in (logs(), logs(world.passed_on)):
        assert re.search(SIZES + '.*trim = "always"', text)
    text = logs(world.trimmed)
    assert re.search(SIZES, text)
    assert "to make the request smaller. What it lost: `messages[" in text
    assert ("before any refusal" in text, 'trim = "stuck"' in text) == (False, False)
