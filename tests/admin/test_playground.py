"""The playground's API gives the verdict that the proxy gives."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import turngate
from tests.support.bodies import BAD, GOOD, request
from tests.support.processes import Served
from turngate import apis
from turngate.admin import changes, composer
from turngate.model.json.decoding import decode

CONFIG = """
upstream = "mock"
[clients."strict-*"]
mode = "enforce"
[upstreams.watched]
url = "mock"
mode = "observe"
[upstreams.mended]
url = "mock"
mode = "repair"
[upstreams.public]
url = "mock"
history = "public"
[upstreams.projected]
url = "mock"
history = "projected"
[upstreams.bounded]
url = "mock"
mode = "observe"
policy = { models = ["other"] }
"""


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    config = tmp_path_factory.mktemp("playground") / "turngate.toml"
    config.write_text(CONFIG)
    with Served("--config", config) as served:
        yield served


def post(served, route, body, **params):
    content = body if isinstance(body, str) else json.dumps(body)
    return served.http.post(f"{served.admin}/api/{route}", content=content, params=params)


def check(served, body, **params):
    return post(served, "check", body, **params).raise_for_status().json()


@pytest.mark.parametrize(
    ("upstream", "body", "event"),
    [
        ("watched", BAD, "would_reject"),
        ("mended", request("chat", "u c:a u r:a"), "repaired"),
        ("public", GOOD, "rejected"),
        ("bounded", GOOD, "rejected"),
    ],
)
def test_the_verdict_is_the_proxys_own(served, upstream, body, event):
    verdict = check(served, body, upstream=upstream)
    record = served.event(event, served.post(body, path=f"/u/{upstream}/v1/chat/completions"))
    assert (verdict["event"], verdict["findings"]) == (event, record["findings"])


def test_a_curl_command_is_read_with_its_route(served):
    body = json.dumps(composer.broken("gemini"))
    verdict = check(served, f"curl https://llm.example/v1beta/models/gemini-2.5-pro:generateContent -d '{body}'")
    assert (verdict["api"], verdict["event"], verdict["editable"]) == ("gemini", "rejected", False)
    assert (verdict["source"]["note"], verdict["source"]["model"]) == ("Read from a curl command.", "gemini-2.5-pro")
    assert json.loads(verdict["source"]["text"]) == json.loads(body)


def test_a_repeated_key_in_a_wrapped_body_is_not_lost(served):
    verdict = check(served, """curl https://llm.example/v1/chat/completions -d '{"messages": [], "n": 1, "n": 2}'""")
    assert (verdict["ok"], "n is written twice" in verdict["unread"]) == (False, True)


def test_a_bare_list_is_a_request_that_is_about_to_be_sent(served):
    assert check(served, request("chat", "u c:a")["messages"])["event"] == "rejected"


def test_a_line_of_a_session_that_was_passed_over_is_named(served):
    line = {
        "type": "user",
        "uuid": "a",
        "parentUuid": None,
        "sessionId": "s",
        "message": {"role": "user", "content": "Hi."},
    }
    verdict = check(served, json.dumps(line) + '\n{"type": "assis')
    assert "Claude Code" in verdict["source"]["note"]
    assert verdict["unread"].startswith("Line 2 was not read")


def test_a_client_gets_its_own_settings(served):
    events = [check(served, BAD, upstream="watched", client=name)["event"] for name in ("strict-bot/1.2", "bot")]
    assert events == ["rejected", "would_reject"]


def test_a_mode_or_a_profile_can_be_tried(served):
    assert check(served, BAD, upstream="watched", mode="enforce")["event"] == "rejected"
    verdict = check(served, GOOD, upstream="public", profile="mistral")
    assert (verdict["profile"], verdict["history"]) == ("mistral", "public")


def test_a_projection_shows_what_would_be_sent(served):
    verdict = check(served, request("chat", "u c:a r:a a u"), upstream="projected")
    assert (verdict["event"], "tool_calls" in verdict["sent"]["text"]) == (None, False)


@pytest.mark.parametrize("name", ["upstream", "profile"])
def test_an_unknown_name_is_refused(served, name):
    reply = post(served, "check", GOOD, **{name: "nowhere"})
    assert (reply.status_code, "nowhere" in reply.json()["detail"]) == (400, True)


def test_the_repair_shows_its_lines_and_keeps_numbers(served):
    text = json.dumps(request("chat", "u c:a"))[:-1] + ', "seed": 1.10000000000000000000001}'
    repair = check(served, text)["repair"]
    assert "1.10000000000000000000001" in repair["text"]
    assert ("+", '"tool_call_id": "a",') in [(line["sign"], line["text"].strip()) for line in repair["changes"]]
    assert check(served, repair["text"])["event"] is None


@pytest.mark.parametrize("api", apis.APIS)
def test_each_api_has_a_broken_sample_and_a_valid_one(served, api):
    samples = served.http.get(f"{served.admin}/api/samples").json()[api]
    broken = check(served, samples["broken"], api=api)
    assert (broken["event"], bool(broken["repair"])) == ("rejected", True)
    assert check(served, samples["blank"], api=api)["event"] is None


@pytest.mark.parametrize("api", apis.APIS)
def test_two_composed_calls_are_one_turn(api):
    body = composer.blank(api)
    for what in ("call", "call", "result", "result", "assistant", "user"):
        body = composer.add(body, api, what)
    view = apis.read(body, api)
    assert turngate.check(body, api=api).findings == []
    assert len({call.id for call in view.calls}) == 2
    assert len({call.turn for call in view.calls}) == 1
    assert view.api.slot_key != "tool_calls" or len({call.index for call in view.calls}) == 1


@pytest.mark.parametrize(
    ("text", "add", "cause"),
    [
        ("{", "user", "JSON"),
        ('{"messages": 5}', "user", "must be a list"),
        ('{"messages": [], "messages": []}', "user", "written twice"),
        ('{"messages": []}', "result", "no open call"),
    ],
)
def test_what_cannot_be_composed_says_why(served, text, add, cause):
    reply = post(served, "compose", text, api="chat", add=add)
    assert (reply.status_code, cause in reply.json()["detail"]) == (400, True)


_TEXT = st.text('a"\\[]{},: \né', max_size=6)
_VALUES = st.recursive(
    st.none() | st.integers() | _TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_TEXT, inner, max_size=3),
)


@settings(max_examples=60)
@given(_VALUES)
def test_indenting_agrees_with_the_standard_library(value):
    assert changes.indented(decode(json.dumps(value).encode(), exact=True).value) == json.dumps(
        value, indent=2, ensure_ascii=False
    )


def test_a_change_in_a_long_body_is_found_and_none_is_made_up():
    before = [f"line {number}" for number in range(20_000)]
    after = [*before[:9000], "new", *before[9000:]]
    lines = changes.difference("\n".join(before), "\n".join(after))
    assert [(line["sign"], line["text"]) for line in lines if line["sign"] in "+-"] == [("+", "new")]


def test_the_provider_that_a_curl_command_names_is_used(served):
    body = json.dumps(request("chat", "u c:a r:a", model="m"))
    command = f"curl https://api.mistral.ai/v1/chat/completions -d '{body}'"
    verdict = check(served, command, upstream="default")
    assert (verdict["profile"], verdict["model"], verdict["source"]["route"]["profile"]) == ("mistral", "m", "mistral")
    assert verdict["findings"] != check(served, body, upstream="default")["findings"]
    assert check(served, command, profile="openai")["profile"] == "openai"


@pytest.mark.parametrize(
    ("text", "slip"),
    [
        ('{"model": "m",\n"messages": [{"role": "user", "content": "Hi."},]}', "a trailing comma on line 2"),
        ("""{"model": "m", "messages": [{"role": "user", "content": 'Say "hi".'}]}""", "line 1, column 57"),
        ('{"model": "m", # Ours.\n"messages": [{"role": "user", "content": "Hi."}]}', "a comment on line 1"),
    ],
)
def test_a_python_dict_with_double_quotes_is_read_and_its_slip_as_json_is_named(served, text, slip):
    verdict = check(served, text)
    assert (verdict["ok"], verdict["findings"], slip in verdict["not_json"]) == (False, [], True)
    assert check(served, verdict["source"]["text"])["ok"]


def test_a_trailing_comma_is_named_in_text_that_is_no_python_either(served):
    (finding,) = check(served, '{"model": "m", "messages": [1,], // Ours.\n}')["findings"]
    assert "a trailing comma on line 1" in finding["message"]


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        (json.dumps({"runs": [{"saved": GOOD}]}), "at 'runs[*].saved.messages'. Use that part alone."),
        (f"{json.dumps(GOOD)}\n{json.dumps(GOOD)}", "Paste one at a time."),
    ],
)
def test_advice_is_for_the_page_and_not_the_command_line(served, text, advice):
    assert check(served, text)["unread"].endswith(advice)


@pytest.mark.parametrize("api", apis.APIS)
def test_a_composed_call_declares_its_tool_once(api):
    view = apis.read(composer.add(composer.add(composer.blank(api), api, "call"), api, "call"), api)
    assert [tool.name for tool in view.tools] == [view.calls[0].name]
