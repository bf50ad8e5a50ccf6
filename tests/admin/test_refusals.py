"""From a provider's error to its cure: on the page, in its API, in `turngate logs` and in the summary of `run`."""

import json
from types import SimpleNamespace

import click
import pytest
from click.testing import CliRunner
from playwright.sync_api import expect

from tests.support.bodies import request
from tests.support.processes import Served, eventually
from tests.support.wire import Upstream
from turngate.cli import main
from turngate.cli.run.summary import Summary
from turngate.rules import shipped
from turngate.telemetry.account import account_of
from turngate.telemetry.event import Event
from turngate.telemetry.record import Record

TEMPERATURE = "Unsupported parameter: 'temperature' is not supported with this model."
NO_TOOLS = "registry.ollama.ai/library/gemma:2b does not support tools"
ODD = "The moon is full tonight."
TOOL = {"type": "function", "function": {"name": "weather", "parameters": {"type": "object", "properties": {}}}}


def provider(call):
    body = json.loads(call.body)
    if body["model"] == "toolless":
        said, code = NO_TOOLS, "no_tools"
    elif body["model"] == "moody" and len(body["messages"]) > 1:
        said, code = ODD, "lunar"
    elif body["model"] == "tuned" and "temperature" in body:
        said, code = TEMPERATURE, "unsupported_parameter"
    elif body["model"] == "terse" and "top_p" in body:
        said, code = "Bad request", "bad"
    else:
        return call.reply()
    error = {"error": {"message": said, "code": code}, "request_id": f"req_{code}_0123456789"}
    return call.reply(json.dumps(error).encode(), 400)


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """A proxy in rescue mode that has met four refusals."""
    store = tmp_path_factory.mktemp("refusals") / "db"
    with (
        Upstream() as upstream,
        Served("--upstream", upstream.url, "--store", store, "--mode", "rescue", "--capture") as served,
    ):
        upstream.behave = provider
        served.post(request("chat", "u", model="moody"))
        bodies = {
            "rescued": request("chat", "u", model="tuned", temperature=0.2),
            "blind": request("chat", "u", model="terse", top_p=0.5),
            "incurable": request("chat", "u", model="toolless", tools=[TOOL]),
            "failed": request("chat", "u a u", model="moody", top_p=0.5),
        }
        ids = {name: served.post(body).headers["x-turngate-request-id"] for name, body in bodies.items()}
        eventually(lambda: all(served.http.get(f"{served.admin}/api/records/{one}").is_success for one in ids.values()))
        yield SimpleNamespace(served=served, store=store, ids=ids, bodies=bodies)


def phrases(world, name):
    """What every view must say of that request."""
    return {
        "rescued": [
            "What it lost: temperature",
            "What worked: field_refused, from the place",
            "Change in the client: Leave",
        ],
        "blind": ["What worked: plain_options", "What it lost: top_p", shipped().rules["plain_options"].remedy],
        "incurable": ["No edit can help: The model", shipped().rules["tools_unsupported"].remedy],
        "failed": [
            "400 (lunar)",
            "none was accepted",
            f"Run turngate diagnose {world.ids['failed']}",
            "2 messages added; the tools are the same; the options changed.",
        ],
    }[name]


def record_of(world, name):
    return world.served.http.get(f"{world.served.admin}/api/records/{world.ids[name]}").json()["records"][-1]


def test_a_record_says_what_was_done_and_what_to_do(world, page):
    for name, request_id in world.ids.items():
        page.goto(f"{world.served.admin}/#/record?id={request_id}")
        for phrase in phrases(world, name):
            expect(page.locator("main")).to_contain_text(phrase)
    expect(page.locator(".tries li").first).to_have_text("As the client sent it: 400 (lunar)")
    expect(page.locator(".tries li")).to_have_count(len(record_of(world, "failed")["tries"]))
    expect(page.locator("dl")).to_contain_text("Provider's codelunar")
    expect(page.locator("dl")).to_contain_text("req_lunar_0123456789")


@pytest.mark.parametrize("name", ["rescued", "blind", "incurable", "failed"])
def test_the_terminal_says_the_same(world, name):
    def logs(*arguments):
        return CliRunner().invoke(main, ["logs", *arguments, "--store", str(world.store)]).stdout

    record, summary = Record(**record_of(world, name)), Summary(max_capture_bytes=1000)
    summary.finished(Event(record.request_id, 0, "chat", outcome="forwarded", body=b"{}", later=[record]))
    texts = [
        logs(record.request_id),
        logs(record.upstream_request_id),
        logs(),
        summary.text(has_store=True, left_out=()),
    ]
    for text in texts:
        assert [one for one in phrases(world, name) if one not in click.unstyle(text).replace("`", "")] == []


@pytest.mark.parametrize(
    ("capture", "advice"),
    [("off", "Start turngate with `--capture`"), ("too_large", "max_capture_bytes"), ("evicted", "Save the request")],
)
def test_without_a_body_the_next_step_is_to_get_one(world, capture, advice):
    step = dict(account_of(record_of(world, "failed"), capture).notes)["Next step"]
    assert (advice in step, "`turngate diagnose FILE`" in step, world.ids["failed"] in step) == (True, True, False)


def test_an_error_that_is_not_about_the_content_needs_no_diagnosis(world):
    notes = dict(account_of({**record_of(world, "failed"), "upstream_kind": "quota"}, "kept").notes)
    assert ("credit" in notes["Meaning"], "Next step" in notes) == (True, False)


def test_search_explains_an_error_and_finds_its_records(world, page):
    page.goto(world.served.admin)
    for text, note, name, meaning in [
        ("req_no_tools_0123456789", "With the provider's request id", "incurable", None),
        (
            "Error: 400 llama2 does not support tools",
            "With the rule tools_unsupported",
            "incurable",
            "no edit can help",
        ),
        (json.dumps({"error": {"message": "?"}, "request_id": "req_bad_0123456789"}), "req_bad_0", "blind", "Leave"),
        (
            f"Error code: 400 - { {'error': {'message': ODD, 'code': 'lunar'}} }",
            "With the same error",
            "failed",
            "turngate diagnose FILE",
        ),
        (f"API Error: 400 {ODD}", "With the same error", "failed", "turngate diagnose FILE"),
        (TEMPERATURE, "With the same error", "rescued", "Leave the field out"),
        ("messages: text content blocks must be non-empty", None, None, "empty_text_block"),
        ("You exceeded your current quota", None, None, "no edit helps"),
    ]:
        page.get_by_role("searchbox").fill(text)
        page.keyboard.press("Enter")
        expect(page.locator("main")).to_contain_text(note or text)
        expect(page.locator("#found a.rule")).to_have_text([world.ids[name]] if name else [])
        expect(page.locator("#meaning")).to_contain_text([meaning] if meaning else [])


def test_the_playground_takes_the_providers_error(world, page):
    asked = []
    page.on("request", lambda sent: asked.append(sent.url))
    page.goto(f"{world.served.admin}/#/playground")
    verdict, error = page.locator("#verdict h2"), page.get_by_label("The provider's error")
    error.fill(ODD)
    page.locator("#request").fill(json.dumps(world.bodies["rescued"]))
    expect(page.locator("#verdict small")).to_contain_text("model tuned")
    expect(verdict).to_have_text("The provider refused this")
    expect(page.locator("#meaning")).to_contain_text("turngate diagnose FILE")
    error.fill(TEMPERATURE)
    expect(page.locator("#repair del", has_text="temperature")).to_be_visible()
    expect(page.locator("#meaning")).to_contain_text("Change in the client")
    expect(verdict).to_have_attribute("data-tone", "reject")
    page.get_by_role("button", name="Use the repaired request").click()
    expect(verdict).to_have_text("Would be forwarded")
    expect(error).to_have_value("")
    page.get_by_role("button", name="Undo").click()
    expect(error).to_have_value(TEMPERATURE)
    assert not any("temperature" in url for url in asked)


def test_the_api_takes_the_error_in_its_query_or_in_an_envelope(world):
    def check(content, **params):
        return world.served.http.post(f"{world.served.admin}/api/check", content=json.dumps(content), params=params)

    body = world.bodies["rescued"]
    verdict = check(body, error=TEMPERATURE).json()
    assert (verdict["ok"], json.loads(verdict["repair"]["body"])) == (False, request("chat", "u", model="tuned"))
    enveloped = check({"request": json.dumps(body), "error": {"error": {"message": TEMPERATURE}}}, envelope=True)
    assert enveloped.json() == verdict
    assert (check(body, error=" ").json()["ok"], check(body, envelope=True).status_code) == (True, 400)

    verdict = check(world.bodies["incurable"], error=NO_TOOLS).json()
    assert (verdict["findings"][0]["rule"], verdict["repair"]) == ("tools_unsupported", None)
    assert [rule["incurable"] for rule in verdict["error"]["rules"]] == [True]
    verdict = check(body, error="Error code: 401 - Incorrect API key provided").json()
    assert (verdict["ok"], verdict["error"]["kind"], verdict["error"]["next_step"]) == (False, "key", None)


def test_a_turn_that_is_edited_from_memory_says_what_it_lost(serve, upstream, tmp_path):
    upstream.behave = provider
    served = serve("--upstream", upstream.url, "--store", tmp_path / "db", "--mode", "rescue")
    for spec in ("u", "u a u"):
        reply = served.post(request("chat", spec, model="tuned", temperature=0.2))
    line = served.event("repaired", reply)
    served.stop()
    summary, record = Summary(), Record(**{key: value for key, value in line.items() if key != "level"})
    summary.finished(Event(record.request_id, 0, "chat", outcome="repaired", record=record))
    listed = CliRunner().invoke(main, ["logs", "--event", "repaired", "--store", str(tmp_path / "db")]).stdout
    for text in (listed, summary.text(has_store=True, left_out=())):
        assert "What it lost: `temperature`: removed the field." in click.unstyle(text)
