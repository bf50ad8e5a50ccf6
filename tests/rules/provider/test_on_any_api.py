"""A refusal's words confirm some rules also on an API for which no provider lists them."""

import pytest

import turngate
from tests.support.bodies import request
from turngate.apis import APIS
from turngate.engine.check import Active, Checker
from turngate.model.json.decoding import decode, encode
from turngate.model.request.route import NO_FACTS
from turngate.rules import shipped

ON_ANY_API = {rule for rule in shipped().rules.values() if rule.on_any_api}
ALTERNATE = "A conversation must alternate between user and assistant roles."


def turns(key, *spoken):
    return [{"role": role, key: [{"text": words}]} for role, words in spoken]


@pytest.mark.parametrize(
    ("api", "key", "content"), [("converse", "messages", "content"), ("gemini", "contents", "parts")]
)
def test_turns_are_made_to_alternate_only_once_the_provider_asks(api, key, content):
    body = {key: turns(content, ("user", "Hi"), ("user", "Ho"))}
    assert turngate.check(body, api).findings == []
    assert turngate.repair(body, api, lossy=True, error="Bad request").edits == []
    fixed = turngate.repair(body, api, error=ALTERNATE)
    assert fixed.body == {key: [{"role": "user", content: [{"text": "Hi"}, {"text": "Ho"}]}]}
    assert turngate.repair(body, api, error=ALTERNATE, rules={"roles_not_alternating": "off"}).edits == []


def test_an_id_is_renamed_for_the_provider_behind_a_gateway():
    body = request("responses", "u c:weather.1 r:weather.1")
    error = "messages.1.content.0.tool_use.id: String should match pattern '^[a-zA-Z0-9_-]+$'"
    fixed = turngate.repair(body, "responses", error=error)
    call, result = (item["call_id"] for item in fixed.body["input"][1:])
    assert [edit.rule for edit in fixed.edits] == ["tool_call_id_pattern"]
    assert call == result
    assert call.isalnum()


@pytest.mark.parametrize("api", APIS)
def test_each_of_them_passes_a_plain_question_under_every_providers_limits(api):
    body = {APIS[api].transcript_key: [APIS[api].message("user", "Hi")]}
    view, context, profile = Checker().read(decode(encode(body), exact=True), api, NO_FACTS)
    actives = [Active.of(rule, entry) for rule in ON_ANY_API for entry in profile.borrowed(rule.id)]
    assert {active.rule for active in actives} == ON_ANY_API
    assert [fault for active in actives for fault in active.faults(view, context)] == []


@pytest.mark.parametrize(
    ("error", "mended"),
    [
        ("Conflicting authenticated continuation identities", True),
        ("Authentication failed: bad signature", False),
        ("The request could not be authenticated: bad signature", False),
        ("UNAUTHENTICATED: bad signature", False),
    ],
)
def test_only_an_error_about_the_callers_key_is_final(error, mended):
    body = request("responses")
    body["input"].insert(0, {"type": "reasoning", "summary": [], "encrypted_content": "c2VhbGVk"})
    assert bool(turngate.repair(body, "responses", lossy=True, error=error).edits) is mended


@pytest.mark.parametrize(
    ("last", "error", "rule"),
    [
        ("user", "Please ensure that multiturn requests alternate between user and model.", "roles_not_alternating"),
        ("model", "Please ensure that multiturn requests ends with a user role.", "trailing_assistant"),
    ],
)
def test_the_words_of_older_gemini_models(last, error, rule):
    fixed = turngate.repair({"contents": turns("parts", ("user", "Hi"), (last, "Ho"))}, "gemini", error=error)
    assert [one.rule for one in (*fixed.edits, *fixed.report.findings)] == [rule]


def test_thinking_goes_off_where_a_messages_route_asks_for_chats_reasoning():
    body = request("messages", "u c:a r:a", model="kimi-k2.6", thinking={"type": "adaptive"})
    error = "thinking is enabled but reasoning_content is missing in assistant tool call message at index 1"
    assert turngate.repair(body, "messages", lossy=True, error=error).body == {**body, "thinking": {"type": "disabled"}}


def test_no_turn_is_put_between_the_results_of_one_turn():
    body = request("messages", "u c:a,b r:a r:b u")
    ask, calls, first, second, last = body["messages"]
    both = {**first, "content": first["content"] + second["content"] + [{"type": "text", "text": last["content"]}]}
    fixed = turngate.repair(body, "messages", error=ALTERNATE)
    assert fixed.body["messages"] == [ask, calls, both]
