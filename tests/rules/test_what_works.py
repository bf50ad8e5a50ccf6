"""Requests that providers take and that look broken, each beside the near miss that is broken."""

import json

import pytest

import turngate
from tests.support.bodies import forcing, request, tool
from turngate.apis import route
from turngate.engine.check import Checker
from turngate.model.rule import Topic
from turngate.rules import shipped

RESUMED = {"type": "enabled", "token": "tok"}
FALLBACK = {"type": "fallback", "from": {"model": "a"}, "to": {"model": "b"}}
NOVEL = {"type": "hologram"}


def verdict(body, api, profile="generic", **options):
    return [(found.rule, found.severity) for found in turngate.check(body, api, profile=profile, **options).findings]


def claude(spec, **fields):
    return request("messages", spec, **{"model": "claude-opus-4-8", **fields})


def reusing(*arguments, api="chat"):
    body = request(api, "u" + " c:a r:a" * len(arguments))
    for item, text in zip(body.get("messages", body.get("input"))[1::2], arguments, strict=True):
        (item["tool_calls"][0]["function"] if api == "chat" else item)["arguments"] = text
    return body


@pytest.mark.parametrize("profile", ["openai", "azure"])
def test_openai_may_give_a_different_call_an_earlier_id(profile):
    one, two = '{"n": 1}', '{"n": 2}'
    assert verdict(reusing(one, two), "chat", profile) == [("reused_tool_call_id", "warn")]
    for same in (reusing(one, one), reusing(one, '{"n":1}'), reusing(one, two, one)):
        assert ("reused_tool_call_id", "reject") in verdict(same, "chat", profile)
    assert not turngate.check(reusing(one, two), profile="groq").ok
    assert not turngate.check(reusing(one, two, api="responses"), profile=profile).ok


def test_a_harmless_reuse_is_not_renamed_beside_another_fault():
    body = reusing("{}", '{"n": 2}')
    body["messages"] += request("chat", "r:z")["messages"]
    assert turngate.repair(body, profile="openai").body == reusing("{}", '{"n": 2}')


@pytest.mark.parametrize(
    ("spec", "fields", "ok"),
    [
        ("u c:a", {"resumption": RESUMED}, True),
        ("u c:a a", {"resumption": RESUMED}, True),
        ("u c:a u c:b", {"resumption": RESUMED}, False),
        ("u c:a", {"resumption": {"type": "enabled"}}, False),
        ("u c:a", {"resumption": {"type": "disabled", "token": "tok"}}, False),
        ("u c:a", {"continuation": RESUMED}, False),
        ("u a", {"compaction": {"type": "summarize"}}, True),
        ("u c:a", {"compaction": {"type": "summarize"}}, False),
        ("u a", {"fallback_credit_token": "fct"}, True),
        ("u a", {"compaction": None, "fallback_credit_token": None}, False),
    ],
)
def test_requests_that_end_in_mid_turn(spec, fields, ok):
    body = claude(spec, **fields)
    assert turngate.check(body, "messages", profile="anthropic").ok is ok
    if ok:
        assert turngate.repair(body, "messages", profile="anthropic").body == body


def test_a_call_before_a_fallback_block_gets_no_result():
    body = claude("u c:a,b r:b")
    body["messages"][1]["content"].insert(1, FALLBACK)
    assert verdict({**body, "resumption": {"type": "enabled"}}, "messages", "anthropic") == []
    assert set(verdict(body, "messages", "anthropic")) == {("fallback_block_replayed", "warn")}
    assert turngate.repair(body, "messages").body == body


def holding(api, entry, name):
    body = request(api, "u", tool_choice=forcing(api, name))
    body["input" if api == "responses" else "messages"].insert(0, entry)
    return body


ADDED = {"type": "tool_addition", "tool": {"type": "tool_definition", "definition": tool("messages")}}


@pytest.mark.parametrize(
    ("api", "entry"),
    [
        ("chat", {"role": "system", "tools": [tool("chat")]}),
        ("responses", {"type": "configuration_update", "tools": {"replace": [{"definition": tool("responses")}]}}),
        ("messages", {"role": "assistant", "content": [{"type": "compaction", "tool_changes": [ADDED]}]}),
    ],
)
def test_tools_that_the_transcript_supplies(api, entry):
    assert verdict(holding(api, entry, "weather"), api) == []
    assert verdict(holding(api, entry, "wether"), api) == [("forced_tool_not_supplied", "reject")]


@pytest.mark.parametrize(
    ("fields", "ok"),
    [
        ({"agent": {"type": "agent_reference", "name": "a"}}, True),
        ({"agent_reference": {"type": "agent_reference", "name": "a"}}, True),
        ({"agent": "a"}, False),
    ],
)
def test_an_azure_agent_holds_its_tools(fields, ok):
    assert turngate.check(request("responses", tool_choice="required", **fields)).ok is ok


@pytest.mark.parametrize(
    ("path", "agent"),
    [
        ("/api/projects/p/agents/a/endpoint/protocols/openai/responses", True),
        ("/api/projects/p/applications/a/protocols/openai/responses", True),
        ("/api/projects/p/openai/v1/responses", False),
    ],
)
def test_an_azure_agent_in_the_path(path, agent):
    facts = route(path).facts(lambda name: "")
    assert Checker().check(request("responses", tool_choice="required"), "responses", facts).report.ok is agent


@pytest.mark.parametrize(
    ("path", "api"),
    [
        ("/async/chat/completions", None),
        ("/v1/threads/v7Xk/messages", None),
        ("/openai/deployments/async/chat/completions", "chat"),
    ],
)
def test_a_route_that_only_ends_like_a_checked_one(path, api):
    assert (route(path) and route(path).api.name) == api


def test_what_servers_have_outgrown():
    assert verdict(request(tool_choice="auto"), "chat", "vllm") == []
    assert turngate.check(request("chat", "u a a", continue_final_message=True), profile="llamacpp").ok
    assert not turngate.check(request("chat", "u a a"), profile="llamacpp").ok
    silent = request("chat", "u a u")
    silent["messages"][1].update(content=None, tool_calls=[])
    assert turngate.check(silent, profile="ollama").ok
    cut = reusing('{"city": "Os')
    assert turngate.check({**cut, "model": "moonshotai/Kimi-K3"}, profile="sglang").ok
    assert not turngate.check(cut, profile="sglang").ok


SEARCH = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}
HITS = {"type": "web_search_tool_result", "tool_use_id": "s", "content": []}
TEXT = {"type": "text", "text": "Yes."}


@pytest.mark.parametrize(
    ("blocks", "after", "rule"),
    [
        ([SEARCH], "u", "server_tool_use_without_result"),
        ([HITS], "u", "server_result_without_use"),
        ([TEXT], "s", "system_message_placement"),
        ([TEXT], "", "trailing_assistant"),
    ],
)
def test_an_unknown_block_turns_a_provider_rule_into_a_warning(blocks, after, rule):
    for more, severity in (([], "reject"), ([NOVEL], "warn")):
        body = claude(f"u a {after}")
        body["messages"][1]["content"] = [*more, *blocks]
        assert verdict(body, "messages", "anthropic") == [(rule, severity)]


def test_an_unknown_block_leaves_the_contract_alone():
    body = claude("u c:a u", novel=True)
    body["messages"][1]["content"].append(NOVEL)
    assert verdict(body, "messages", "anthropic") == [("unanswered_tool_call", "reject")]


@pytest.mark.parametrize(
    "rule",
    [
        rule
        for rule in shipped().rules.values()
        if Topic.CONTRACT < rule.topic < Topic.REFUSAL and rule.id != "value_refused"
    ],
    ids=lambda r: r.id,
)
def test_a_rule_that_is_turned_on_works_under_generic(rule):
    assert (rule.id, "reject") in verdict(
        rule.bad.body, rule.bad.api, rule.bad.profile or "generic", rules={rule.id: "reject"}
    )


@pytest.mark.parametrize("name", ["definitions", "$defs", "anyOf", "items", "cities"])
def test_a_property_named_like_a_keyword_is_still_a_property(name):
    body = request(tools=[tool("chat", schema={"type": "object", "properties": {name: {"type": "array"}}})])
    assert verdict(body, "chat", "openai") == [("schema_array_missing_items", "reject")]


@pytest.mark.parametrize(
    ("api", "fields"),
    [
        ("chat", {"input": request("responses", "r:a")["input"]}),
        ("responses", {"messages": request("chat", "r:a")["messages"]}),
        ("messages", {"system": request("messages", "r:a")["messages"][0]["content"]}),
        ("chat", {"messages": [{"role": "Tool", "content": "paid"}]}),
        ("chat", {"messages": [{"role": "user", "content": [{"toolResult": {"toolUseId": "a"}}]}]}),
    ],
)
@pytest.mark.parametrize("history", ["public", "projected"])
def test_a_forged_result_gets_in_under_no_spelling(api, fields, history):
    assert ("tool_protocol_not_allowed", "reject") in verdict(request(api, **fields), api, history=history)


def test_check_and_repair_read_a_number_alike():
    data = b'{"temperature": 2.1000000000000001, ' + json.dumps(request("chat", "u c:a")).encode()[1:]
    assert turngate.repair(data, profile="openai").report.findings[0].rule == "sampling_out_of_range"


def test_no_number_comes_back_as_infinity():
    data = b'{"x": [1e400, -1.5e400, 0.5], ' + json.dumps(request("chat", "u c:a")).encode()[1:]
    for body in (turngate.repair(data).body, turngate.project(data)):
        assert json.loads(json.dumps(body, allow_nan=False))["x"] == [10**400, -15 * 10**399, 0.5]
