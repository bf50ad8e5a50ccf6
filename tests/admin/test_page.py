"""The page in headless Chromium, on a store with four clients, days of history and one retry storm."""

import json
import re
from datetime import datetime

import pytest
from playwright.sync_api import expect

from tests.support.bodies import request
from tests.support.history import STORM, TRACE, fill
from tests.support.processes import Served

PHONE = {"width": 375, "height": 700}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return tmp_path_factory.mktemp("page") / "db"


@pytest.fixture(scope="module")
def history(store):
    return fill(store)


@pytest.fixture(scope="module")
def served(store, history):
    with Served("--upstream", "mock", "--store", store, "--sessions") as served:
        yield served


def cell(row, title):
    return row.locator(f'td[data-title="{title}"]')


def open_record(page, served, reply):
    page.goto(f"{served.admin}/#/record?id={reply.headers['x-turngate-request-id']}")


def test_the_first_screen_has_the_broken_client_its_cause_its_start_and_its_share(served, history, page):
    page.goto(served.admin)
    cause, client = page.locator("#causes tbody tr").first, page.locator("#clients tr", has_text="support-bot")
    expect(cell(cause, "Client")).to_have_text(re.compile("support-bot.*since 2.4.0"))
    expect(cell(cause, "Cause")).to_have_text(re.compile("interrupted_tool_group.*lookup_order"))
    expect(cell(cause, "Conversations")).to_have_text("105")
    began = datetime.fromisoformat(history.began)
    expect(cell(cause, "First seen")).to_contain_text(f"3 days ago{began:%b} {began.day}")
    expect(cell(client, "Share")).to_have_text(re.compile(r"^2[1-4](\.\d)?%$"))  # 105 of about 465 in a day.
    storm = page.locator("#causes tr", has_text="batch-runner")
    expect(cell(storm, "Requests")).to_have_text(f"{STORM:,}")
    for row in (cause, client, storm):
        expect(row).to_be_in_viewport(ratio=1)
    expect(page.locator(".ticks span").nth(2)).to_be_visible()

    page.get_by_label("Range").select_option("Last 7 days")
    expect(cell(client, "Share")).to_have_text(f"{history.share:.1%}")


def test_a_cause_opens_into_all_its_conversations(served, page):
    page.goto(served.admin)
    page.locator("#causes a.rule").first.click()
    seen = set()
    for first in range(1, 106, 25):
        expect(page.locator(".pager .dim")).to_have_text(re.compile(rf"^{first}\D\d+ of 105$"))
        seen |= set(page.locator("#conversations a.rule").all_inner_texts())
        page.get_by_role("link", name="Next").click(force=True)
    assert len(seen) == 105


def test_back_reload_and_all_problems_keep_the_filters_and_the_place(served, page):
    page.set_viewport_size({"width": 1280, "height": 400})
    page.goto(served.admin)
    page.get_by_label("Range").select_option("Last 7 days")
    page.locator("#clients").get_by_text("research-agent").click()
    expect(page.locator("#causes tr", has_text="support-bot")).to_have_count(0)
    expect(page.locator(".loading")).to_have_count(0)
    address = page.url
    page.evaluate("scrollTo(0, 300)")
    for come_back in (page.go_back, page.get_by_text("All problems").click, None):
        if come_back:
            page.locator("#causes a.rule").first.click()
            expect(page.locator("#conversations a.rule").first).to_be_attached()
            assert page.evaluate("scrollY") == 0
        (come_back or page.reload)()
        expect(page.locator(".chip")).to_contain_text("client: research-agent")
        expect(page.locator(".loading")).to_have_count(0)
        assert (page.url, page.evaluate("scrollY")) == (address, 300)

    page.get_by_role("link", name="Playground").click()
    page.get_by_label("Model").fill("no filter")
    page.get_by_role("link", name="Problems").click()
    expect(page.locator(".chip")).to_contain_text(["client: research-agent"])
    assert page.url == address
    expect(page.get_by_label("Range")).to_have_value("10080")


def test_search_takes_an_id_a_trace_or_a_whole_error(served, history, page):
    def search(text):
        page.get_by_role("searchbox").fill(text)
        page.keyboard.press("Enter")

    page.goto(served.admin)
    search(history.poisoned)
    expect(page.locator("h1")).to_have_text("duplicate_tool_call_id")
    search(TRACE)
    expect(page.locator("#found a.rule")).to_have_text([history.broken])
    search("my secret plan failed")
    expect(page.locator(".empty")).to_contain_text("my secret plan failed")
    page.reload()
    expect(page.locator(".empty")).to_contain_text("my secret plan failed")
    assert "secret" not in page.url
    search(f"openai.BadRequestError: 400 - {served.post(request('chat', 'u c:a u')).text}")
    expect(page.locator("h1")).to_have_text("unanswered_tool_call")


def test_the_report_ends_with_what_to_do(served, page):
    page.goto(f"{served.admin}/#/report?minutes=10080")
    expect(page.locator("#advice pre")).to_contain_text('reused_tool_call_id = "warn"')
    expect(cell(page.locator("#rules tr", has_text="reused_tool_call_id"), "Provider accepted")).to_have_text("12")
    expect(page.locator("#models tbody tr")).to_contain_text(["qwen3-32b"])


def test_a_rejection_and_the_bad_reply_behind_it_lead_to_each_other(served, history, page):
    page.goto(f"{served.admin}/#/record?id={history.poisoned}")
    expect(page.locator(".fate")).to_contain_text("The provider refused it (400)")
    expect(page.locator("#no-body")).to_contain_text("capture")
    expect(page.locator("#origin")).to_contain_text("The model caused this")
    page.locator("#origin a").click()
    expect(page.locator("h1")).to_have_text("reply_duplicate_call_id")
    page.locator("#sequel a").click()
    expect(page.locator("dl")).to_contain_text(history.poisoned)


def test_the_root_cause_comes_first_among_many_findings(served, page):
    reply = served.post(request("chat", "u c:k u r:k " + " ".join(f"u r:lost{n}" for n in range(60))))
    open_record(page, served, reply)
    expect(page.locator(".root")).to_contain_text(reply.json()["error"]["code"])
    expect(page.locator(".root")).to_be_in_viewport(ratio=1)
    expect(page.locator(".fault").first).to_be_in_viewport()


def test_a_call_that_is_answered_outside_the_outline_says_so(served, page):
    open_record(page, served, served.post(request("chat", "u c:lost u c:far r:far a u a")))
    expect(page.locator(".row", has_text="far")).to_contain_text("answered in a part that is not shown")
    expect(page.locator(".row", has_text="lost")).not_to_contain_text("not shown")


def test_no_screen_is_wider_than_a_phone(served, history, page):
    served.http.put(f"{served.admin}/api/sessions/{'s' * 80}", json=request("chat", "u c:a r:a")).raise_for_status()
    cause = served.http.get(f"{served.admin}/api/causes").json()["items"][0]["id"]
    page.set_viewport_size(PHONE)
    records = (f"cause?id={cause}", f"record?id={history.broken}", f"search?q={TRACE}")
    for view in ("", *records, "report", "sessions", f"session?id={'s' * 80}", "playground"):
        page.goto(f"{served.admin}/#/{view}")
        expect(page.locator(".card").first).to_be_visible()
        expect(page.locator(".loading")).to_have_count(0)
        edges = page.locator("td, dd, .row, button, select").evaluate_all(
            "(all) => all.map((one) => one.getBoundingClientRect().right)"
        )
        assert max(*edges, page.evaluate("document.documentElement.scrollWidth")) <= PHONE["width"], view


def test_no_table_is_wider_than_its_card(served, page):
    for view, card in (("", "#clients"), ("report", "#rules")):
        page.goto(f"{served.admin}/#/{view}")
        expect(page.locator(f"{card} table")).to_be_visible()
        expect(page.locator(".loading")).to_have_count(0)
        for width in (720, 890, 970, 1110, 1200):
            page.set_viewport_size({"width": width, "height": 720})
            margins = page.locator("table").evaluate_all(
                "(all) => all.map((one) => one.closest('.card').offsetWidth - one.offsetWidth)"
            )
            assert min(margins) >= 24, (view, width)  # The card's padding on both sides.


def test_a_failed_report_does_not_pass_for_an_unused_proxy(served, page):
    page.route("**/api/report?*", lambda route: route.fulfill(status=503, json={"detail": "the store is busy."}))
    page.goto(f"{served.admin}/#/?client=docs-helper")
    expect(page.locator(".empty")).to_contain_text("No problems")
    expect(page.locator("#clients .failure")).to_contain_text("The store is busy.")


def test_it_works_in_a_browser_that_blocks_storage(served, page):
    page.add_init_script(
        """for (const name of ["localStorage", "sessionStorage"])
        Object.defineProperty(window, name, { get() { throw new DOMException("Denied", "SecurityError"); } });"""
    )
    page.goto(f"{served.admin}/#/playground")
    page.get_by_role("button", name="Dark theme").click()
    page.get_by_role("button", name="New").click()
    expect(page.locator("#verdict h2")).to_have_text("Would be forwarded")
    expect(page.get_by_text("a reload would lose it")).to_be_visible()


def test_light_and_dark(served, page):
    def background():
        return page.evaluate("getComputedStyle(document.body).backgroundColor")

    page.emulate_media(color_scheme="dark")
    page.goto(f"{served.admin}/#/sessions")
    dark = background()
    page.get_by_role("button", name="Light theme").press("Enter")
    page.reload()
    assert (dark, background()) == ("rgb(16, 18, 24)", "rgb(245, 246, 248)")


def test_the_playground_checks_composes_and_previews_the_repair(served, page):
    page.goto(f"{served.admin}/#/playground")
    verdict, editor = page.locator("#verdict h2"), page.locator("#request")

    def press(name):
        page.get_by_role("button", name=name).click()

    for api in served.http.get(f"{served.admin}/api/status").json()["apis"][::-1]:
        page.get_by_label("API").select_option(api["name"])
        expect(page.locator("#verdict small")).to_contain_text(api["title"])
        expect(verdict).to_have_text("Would be rejected")
    expect(page.locator("#repair")).to_contain_text("moved this behind 1 result")
    expect(page.locator("#repair ins", has_text="And tomorrow?")).to_be_visible()
    press("Use the repaired request")
    expect(verdict).to_have_text("Would be forwarded")
    press("Undo")
    expect(verdict).to_have_text("Would be rejected")
    page.get_by_label("Mode", exact=True).select_option("repair")
    expect(verdict).to_have_text("Would be repaired and forwarded")

    press("New")
    expect(verdict).to_have_text("Would be forwarded")
    expect(page.get_by_role("button", name="Tool result")).to_be_disabled()
    for name, rows in (("Tool call", 2), ("Tool call", 3), ("Tool result", 4), ("Tool result", 5)):
        press(name)
        expect(page.locator("#verdict .row")).to_have_count(rows)
    text = editor.input_value()
    assert [message["role"] for message in json.loads(text)["messages"]] == ["user", "assistant", "tool", "tool"]

    press("Copy")
    page.reload()
    expect(editor).to_have_value(text)
    expect(page.get_by_label("Mode", exact=True)).to_have_value("repair")
    assert "Oslo" not in page.url + page.evaluate("JSON.stringify(localStorage)")
    editor.fill("{")
    expect(page.locator("#verdict")).to_contain_text("invalid_json")
    editor.select_text()
    editor.press("ControlOrMeta+v")
    expect(editor).to_have_value(text)

    editor.fill(f"curl https://llm.example/v1/chat/completions -d '{text}'")
    press("Edit it as JSON")
    expect(editor).to_have_value(text)

    page.get_by_label("API").select_option("responses")
    expect(verdict).to_have_text("Not fully checked")


def paste(page, text):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.evaluate("(text) => navigator.clipboard.writeText(text)", text)
    page.locator("#request").press("ControlOrMeta+a")
    page.keyboard.press("ControlOrMeta+v")


def test_a_large_change_bypasses_the_browsers_slow_editing(served, page):
    page.goto(f"{served.admin}/#/playground")
    editor = page.locator("#request")
    editor.evaluate("(field) => { window.edits = 0; field.addEventListener('input', () => edits++) }")
    for turns in (100, 101):
        text = json.dumps(request("chat", "u a " * turns + "u"), indent=2)
        paste(page, text.replace("\n", "\r\n"))
        expect(editor).to_have_value(text)
    expect(page.locator("#verdict h2")).to_have_text("Would be forwarded")
    editor.press("ControlOrMeta+a")
    editor.press("Delete")
    expect(page.locator("#verdict")).to_have_text(re.compile("^Paste a request"))
    expect(page.locator("#verdict [data-tone]")).to_have_count(0)
    assert page.evaluate("edits") == 0


def test_folded_parts_do_not_slow_down_selecting_a_long_text(served, page):
    """With anything hidden by `content-visibility`, as a closed `details` is, Chromium selects in quadratic time."""
    page.set_viewport_size({"width": 375, "height": 700})
    page.goto(f"{served.admin}/#/playground")
    expect(page.locator("#verdict details")).not_to_have_count(0)
    styles = "all => all.map(one => getComputedStyle(one, '::details-content').contentVisibility)"
    assert set(page.locator("details").evaluate_all(styles)) == {"visible"}
    expect(page.get_by_label("Mode").first).to_be_hidden()
    page.locator("#options summary").click()
    expect(page.get_by_label("Mode").first).to_be_visible()


def test_what_a_curl_command_named_stays_with_its_body_and_no_other(served, page):
    page.goto(f"{served.admin}/#/playground")
    terms, body = page.locator("#verdict small"), json.dumps(request("gemini", "u"))

    def edit_curl(model):
        url = f"https://generativelanguage.googleapis.com/v1beta/models/{model}:generateContent"
        paste(page, f"curl {url} -d '{body}'")
        expect(terms).to_contain_text(f"model {model} · gemini profile")
        page.get_by_role("button", name="Edit it as JSON").click()
        expect(page.get_by_role("button", name="User message")).to_be_enabled()
        expect(terms).to_contain_text(f"model {model} · gemini profile")

    edit_curl("gemini-2.5-pro")
    edit_curl("gemini-3-pro")
    page.get_by_role("button", name="New").click()
    expect(terms).not_to_contain_text("gemini")
    page.get_by_role("button", name="Undo").click()
    expect(terms).to_contain_text("model gemini-3-pro")


def test_the_keyboard_undoes_a_repair(served, page):
    page.goto(f"{served.admin}/#/playground")
    verdict = page.locator("#verdict h2")
    page.get_by_role("button", name="Use the repaired request").click()
    expect(verdict).to_have_text("Would be forwarded")
    expect(page.locator("#request")).to_be_focused()
    page.keyboard.press("ControlOrMeta+z")
    expect(verdict).to_have_text("Would be rejected")
    page.keyboard.press("ControlOrMeta+Shift+z")
    expect(verdict).to_have_text("Would be forwarded")
    paste(page, '{"model": "m", "messages": [{"role": "user", "content": "Hi."},]}')
    expect(verdict).to_have_text("Valid as Python, but not as JSON")
    expect(page.locator("#verdict")).to_contain_text("a trailing comma on line 1")


def test_the_verdict_is_on_a_phones_first_screen(served, page):
    page.set_viewport_size(PHONE)
    page.goto(f"{served.admin}/#/playground")
    expect(page.locator("#verdict h2")).to_be_in_viewport(ratio=1)
    page.get_by_text("Options").click()
    page.get_by_label("Mode", exact=True).select_option("repair")
    expect(page.locator("#options summary")).to_have_text("Options: repair")
    expect(page.get_by_label("Mode", exact=True)).to_be_visible()


def test_search_takes_a_cut_off_id_a_client_or_a_rule(served, history, page):
    page.goto(served.admin)
    for text, note, shown in [
        (f"{history.broken[:-3]}…", "With an id that starts with", history.broken),
        (TRACE[:12], "With an id that starts with", history.broken),
        ("research-agent", "From the client", "research-agent"),
        ("duplicate_tool_call_id", "With the rule", history.poisoned),
    ]:
        page.get_by_role("searchbox").fill(text)
        page.keyboard.press("Enter")
        expect(page.locator("#found .toolbar")).to_contain_text(f"{note} {text.rstrip('…')}")
        expect(page.locator("#found table")).to_contain_text(shown)


@pytest.mark.parametrize("name", [".", ".."])
def test_a_session_named_by_dots_opens_and_downloads_under_its_name(served, page, name):
    body = request("responses", "u a", store=name == ".")
    served.http.put(f"{served.admin}/api/session", params={"id": name}, json=body).raise_for_status()
    page.goto(f"{served.admin}/#/sessions")
    page.get_by_role("link", name=name, exact=True).click()
    expect(page.locator(".bubble")).to_have_count(2)
    expect(page.locator(".callout", has_text="previous_response_id")).to_have_count(int(body["store"]))
    with page.expect_download() as download:
        page.get_by_text("Export").click()
    assert download.value.suggested_filename.startswith("session-")
    assert json.loads(download.value.path().read_text()) == body


def test_deleting_the_last_row_of_a_page_leads_to_the_page_before(served, page):
    url = f"{served.admin}/api/sessions"
    for number in range(51 - len(served.http.get(url).json())):
        served.http.put(f"{url}/s{number}", json=request("chat", "u")).raise_for_status()
    page.add_init_script("window.confirm = () => true")
    page.goto(f"{served.admin}/#/sessions?offset=50")
    page.locator("a.rule").click()
    page.get_by_role("button", name="Delete").click()
    expect(page.locator("a.rule")).to_have_count(50)
    assert "offset" not in page.url
