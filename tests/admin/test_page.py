"""The page in headless Chromium."""

import json
import shutil

import pytest
from playwright.sync_api import expect

from tests.conftest import missing
from tests.support.bodies import BAD, request
from tests.support.browser import opened_page

MARKUP = "<img/src=x/onerror=alert(1)><b>"
expect.set_options(timeout=20_000)


@pytest.fixture
def served(serve, tmp_path):
    return serve("--upstream", "mock", "--store", tmp_path / "db", "--capture", "--sessions")


@pytest.fixture
def page(served):
    if not shutil.which("chromium"):
        missing("chromium")
    trouble = []
    with opened_page() as page:
        page.on("pageerror", lambda error: trouble.append(str(error)))
        page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
        page.on("request", lambda sent: sent.url.startswith(served.admin) or trouble.append(sent.url))
        yield page
        assert page.locator("main img, main b").count() == 0
    assert trouble == []


def test_from_the_empty_state_to_a_fault_by_keyboard(served, page):
    page.goto(served.admin)
    expect(page.locator("pre")).to_contain_text(f"curl {served.url}/v1/chat/completions")
    body = request("chat", f"u c:{MARKUP} u r:{MARKUP}", model=MARKUP)
    body["messages"][1]["tool_calls"][0]["function"]["name"] = MARKUP
    for _ in range(3):
        served.post(body, headers={"x-turngate-client": MARKUP})
    expect(page.locator("tbody td").nth(3)).to_have_text("3")
    expect(page.locator("tbody td").nth(2)).to_have_text(MARKUP)

    for _ in range(30):
        page.keyboard.press("Tab")
        if page.locator("a.rule:focus").count():
            break
    served.post(BAD)
    expect(page.locator("tbody tr")).to_have_count(2)  # A refresh, which must leave the focus where it is.
    page.keyboard.press("Enter")
    expect(page.locator(".fault")).to_contain_text("Move it after the result.")
    expect(page.locator(".fault .place")).to_have_text("messages[2]")
    join, call, result = (page.locator(css).bounding_box() for css in (".join", ".row >> nth=1", ".row >> nth=3"))
    assert call["y"] < join["y"] < call["y"] + call["height"]
    assert result["y"] < join["y"] + join["height"] < result["y"] + result["height"]
    with page.expect_download() as download:
        page.get_by_text("Download the body").click()
    assert json.loads(download.value.path().read_text()) == body

    page.get_by_role("link", name=MARKUP).first.click()
    expect(page.locator("tbody tr")).to_have_count(1)


def test_light_and_dark(served, page):
    def background():
        return page.evaluate("getComputedStyle(document.body).backgroundColor")

    page.emulate_media(color_scheme="dark")
    page.goto(served.admin)
    dark = background()
    page.get_by_role("button", name="Light theme").press("Enter")
    page.reload()
    assert (dark, background()) == ("rgb(16, 18, 24)", "rgb(245, 246, 248)")


def test_the_playground_checks_composes_and_previews_the_repair(served, page):
    page.goto(f"{served.admin}/#/playground")
    verdict, add_result = page.locator("#verdict h2"), page.get_by_role("button", name="Tool result")
    expect(verdict).to_have_text("Would be rejected")
    expect(page.locator("#repair")).to_contain_text("moved this behind 1 result")
    page.get_by_role("button", name="Use the repaired request").click()
    expect(verdict).to_have_text("Would be forwarded")

    expect(add_result).to_be_disabled()
    before = page.locator("textarea").input_value()
    add_result.click(force=True)
    assert page.locator("textarea").input_value() == before
    page.get_by_role("button", name="Tool call").click()
    expect(page.locator("#verdict")).to_contain_text("unanswered_tool_call")
    add_result.click()
    expect(verdict).to_have_text("Would be forwarded")

    page.locator("textarea").fill(MARKUP)
    expect(page.locator("#verdict")).to_contain_text("invalid_json")
    page.locator("textarea").fill(json.dumps([{"type": "human", "content": MARKUP}]))
    expect(verdict).to_have_text("Not checked")
    expect(page.locator("#verdict")).to_contain_text("LangChain")


def test_a_session_replays_as_a_conversation(served, page):
    body = request("chat", f"u:{MARKUP} c:a r:a a:Rain.")
    served.http.put(f"{served.admin}/api/sessions/a%2Fb%3F", json=body).raise_for_status()
    page.goto(f"{served.admin}/#/sessions")
    page.get_by_role("link", name="a/b?").click()
    expect(page.locator(".bubble p")).to_have_text([MARKUP, "Rain."])
    expect(page.locator(".tool")).to_have_count(2)
