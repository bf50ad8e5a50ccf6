"""The page while things happen: new records, a second try, and a proxy that hangs, stops and comes back."""

import json
import signal
from urllib.parse import urlsplit

from playwright.sync_api import expect

from tests.support.bodies import BAD, request
from tests.support.processes import eventually

MARKUP = "<img/src=x/onerror=alert(1)><b>"


def test_from_the_empty_state_to_a_fault_by_keyboard(serve, tmp_path, page):
    served = serve("--upstream", "mock", "--store", tmp_path / "db", "--capture", "--sessions")
    page.goto(served.admin)
    expect(page.locator("pre")).to_contain_text(f"curl {served.url}/v1/chat/completions")
    body = request("chat", f"u c:{MARKUP} u r:{MARKUP}", model=MARKUP)
    body["messages"][1]["tool_calls"][0]["function"]["name"] = MARKUP
    served.post(body, headers={"x-turngate-client": MARKUP})
    counts = page.locator('#causes td[data-title="Requests"]')
    expect(counts).to_have_text(["1"])
    expect(page.locator("#models")).to_contain_text(MARKUP)

    page.set_viewport_size({"width": 1280, "height": 400})
    while not page.locator("a.rule:focus").count():
        page.keyboard.press("Tab")
    page.evaluate("getSelection().selectAllChildren(document.activeElement); scrollTo(0, 90)")
    served.post(body, headers={"x-turngate-client": MARKUP})
    expect(counts).to_have_text(["2"])  # A refresh, which must leave the focus, the selection and the place.
    assert page.evaluate("[String(getSelection()), scrollY]") == ["interrupted_tool_group", 90]
    page.keyboard.press("Enter")
    page.get_by_text("See it in the newest request").press("Enter")
    expect(page.locator(".root")).to_contain_text("Move it after the result.")
    expect(page.locator(".fault[data-tone=reject] .place")).to_have_text("messages[2]")
    join, call, result = (page.locator(css).bounding_box() for css in (".join", ".row >> nth=1", ".row >> nth=3"))
    assert call["y"] < join["y"] < call["y"] + call["height"]
    assert result["y"] < join["y"] + join["height"] < result["y"] + result["height"]
    with page.expect_download() as download:
        page.get_by_text("Download the body").click()
    assert json.loads(download.value.path().read_text()) == body
    assert download.value.suggested_filename == f"{page.url.rpartition('=')[2]}.json"

    page.goto(f"{served.admin}/#/record?id=tg_absent")
    expect(page.locator(".failure")).to_contain_text("no record")
    expect(page.locator(".card")).to_have_count(0)

    session = request("messages", f"u:{MARKUP} c:a r:a a:Rain.")
    session["messages"][2]["content"][0]["is_error"] = True
    served.http.put(f"{served.admin}/api/sessions/a%2Fb%3F", json=session).raise_for_status()
    page.get_by_role("link", name="Sessions").click()
    page.get_by_role("link", name="a/b?").click()
    expect(page.locator(".bubble p")).to_have_text([MARKUP, "Rain."])
    expect(page.locator(".tool .badge")).to_have_text("error")


def test_it_tells_the_truth_through_a_hang_and_a_restart(serve, tmp_path, page):
    first = serve("--upstream", "mock", "--store", tmp_path / "db")
    request_id = first.post(BAD).headers["x-turngate-request-id"]
    eventually(lambda: first.http.get(f"{first.admin}/api/records/{request_id}").is_success)
    page.goto(f"{first.admin}/#/playground")
    page.get_by_role("button", name="New").click()
    expect(page.locator("#verdict h2")).to_have_text("Would be forwarded")
    expect(page.locator("#status")).to_have_text("live · enforce")

    first.process.send_signal(signal.SIGSTOP)
    expect(page.locator("#status")).to_have_text("no answer")
    expect(page.locator("#outage")).to_contain_text("gave no answer")
    expect(page.locator("#verdict")).to_have_count(0)
    first.close()
    page.goto(f"{first.admin}/#/record?id={request_id}")
    expect(page.locator(".failure")).to_contain_text("does not answer")

    serve(
        "--upstream",
        "mock",
        "--store",
        tmp_path / "db",
        "--admin-port",
        urlsplit(first.admin).port,
        "--mode",
        "observe",
    )
    expect(page.locator("#status")).to_have_text("live · observe")
    expect(page.locator("dl")).to_contain_text(request_id)
    expect(page.locator("#outage, .failure")).to_have_count(0)


def test_a_reload_reaches_the_header_and_the_verdict(serve, tmp_path, page):
    config = tmp_path / "turngate.toml"
    config.write_text('mode = "observe"')
    served = serve("--upstream", "mock", "--config", config)
    page.goto(f"{served.admin}/#/playground?client=bot")
    expect(page.locator("#verdict h2")).to_contain_text("observe mode would forward it")
    config.write_text('mode = "observe"\n[clients.bot]\nmode = "enforce"')
    served.process.send_signal(signal.SIGHUP)
    expect(page.locator("#status")).to_have_text("live · observe (some clients: enforce)")
    expect(page.locator("#verdict h2")).to_have_text("Would be rejected")
    page.get_by_role("link", name="Problems").click()
    expect(page.locator(".empty")).to_contain_text("without a store")


def test_a_refusal_that_rescue_would_mend_and_one_that_it_did(serve, upstream, tmp_path, page):
    config = tmp_path / "turngate.toml"
    config.write_text(f'[upstreams.rescuing]\nurl = "{upstream.url}"\nmode = "rescue"\n')
    served = serve("--upstream", upstream.url, "--store", tmp_path / "db", "--config", config)
    body = request("chat", "u", temperature=0.2)
    said = "Unsupported parameter: 'temperature' is not supported with this model."
    refusal = {"error": {"message": said, "param": "temperature", "code": "unsupported_parameter"}}
    upstream.behave = lambda call: (
        call.reply(json.dumps(refusal).encode(), 400) if b"temperature" in call.body else call.reply()
    )

    def show(path):
        request_id = served.post(body, path=path).headers["x-turngate-request-id"]
        eventually(lambda: served.http.get(f"{served.admin}/api/records/{request_id}").is_success)
        page.goto(f"{served.admin}/#/record?id={request_id}")

    show("/v1/chat/completions")
    expect(page.locator(".fate")).to_contain_text("answered 400 (unsupported_parameter). Rescue mode would edit it")
    show("/u/rescuing/v1/chat/completions")
    expect(page.locator(".fate")).to_contain_text("turngate sent it again after 1 edit (1 lossy)")
    expect(page.locator(".edits li")).to_contain_text(["temperature"])
    expect(page.locator(".edits .badge")).to_have_text("lossy")


def test_an_observed_request_shows_what_the_providers_error_was_about(serve, upstream, tmp_path, page):
    served = serve("--upstream", upstream.url, "--store", tmp_path / "db", "--mode", "observe")
    for status, said, shown in [
        (200, "Conversation roles must alternate user/assistant/user/assistant/...", "refused it (200 with an error)"),
        (500, "Conversation roles must alternate user/assistant/user/assistant/...", "refused it (500)"),
        (400, "Your credit balance is too low to access the Anthropic API.", "answered 400, which does not show"),
    ]:
        body = json.dumps({"error": {"message": said}}).encode()
        upstream.behave = lambda call, body=body, status=status: call.reply(body, status)
        page.goto(f"{served.admin}/#/record?id={served.post(BAD).headers['x-turngate-request-id']}")
        expect(page.locator(".fate")).to_contain_text(f"The provider {shown}")
