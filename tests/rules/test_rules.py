import copy
import json

import pytest

import turngate
from tests.support.bodies import APIS, forcing, request, tool
from turngate.engine.check import Checker
from turngate.model.request.policy import RESERVED_FIELDS, Policy
from turngate.model.request.route import Facts
from turngate.model.rule import Topic
from turngate.rules import shipped
from turngate.rules.reference import profile_for

# The session rule needs a store: tests/proxy/test_sessions.py runs its examples.
NOT_OF_A_BODY = ("session_mismatch", "body_incomplete")
CHECKED = [rule for rule in shipped().rules.values() if rule.id not in NOT_OF_A_BODY and rule.topic < Topic.REFUSAL]


def run(rule, example, **overrides):
    checker = Checker(profile_for(rule, example), example.history, overrides, example.policy)
    return checker.check(example.body, example.api).report.findings


def found(body, api=None, **options):
    return [(finding.rule, finding.param) for finding in turngate.check(body, api, **options).findings]


@pytest.mark.parametrize("rule", CHECKED, ids=lambda rule: rule.id)
def test_every_example(rule):
    assert rule.id in [finding.rule for finding in run(rule, rule.bad)]
    assert [
        finding for finding in run(rule, rule.good) if finding.rule == rule.id or finding.severity == "reject"
    ] == []
    for severity in ("reject", "warn", "off"):
        own = {finding.severity for finding in run(rule, rule.bad, **{rule.id: severity}) if finding.rule == rule.id}
        assert own == {severity} - {"off"}


@pytest.mark.parametrize("rule", [rule for rule in CHECKED if not rule.is_contract], ids=lambda rule: rule.id)
def test_provider_rules_only_warn_under_generic(rule):
    assert turngate.check(rule.bad.body, rule.bad.api).ok


@pytest.mark.parametrize(
    ("host", "port", "profile"),
    [
        ("api.openai.com", None, "openai"),
        ("EU.api.openai.com.", 443, "openai"),
        ("acme.openai.azure.com", None, "azure"),
        ("dashscope-intl.aliyuncs.com", None, "dashscope"),
        ("localhost", 11434, "ollama"),
        ("api.openai.com.example.org", None, "generic"),
    ],
)
def test_the_profile_follows_the_host(host, port, profile):
    assert shipped().profile_of(host, port) == profile


@pytest.mark.parametrize("profile", shipped().providers)
@pytest.mark.parametrize("api", APIS)
def test_unknown_models_fields_roles_and_types_pass(api, profile):
    body = request(api, "u", model="model-of-2030", novel={"a": 1}, tools=[{"type": "novel_tool"}])
    items = body["input" if api == "responses" else "messages"]
    items += [{"role": "critic", "content": "x", "novel": 1}, {"role": "user", "content": [{"type": "novel_part"}]}]
    assert turngate.check(body, api, profile=profile).ok


@pytest.mark.parametrize("api", APIS)
def test_a_misspelt_tool_gets_the_nearest_name(api):
    body = request(api, tools=[tool(api), tool(api, "clock")], tool_choice=forcing(api, "wether"))
    (finding,) = turngate.check(body, api).findings
    assert finding.rule == "forced_tool_not_supplied"
    assert 'Did you mean "weather"?' in finding.message


def test_tools_declared_inside_the_input_count():
    body = request("responses", tool_choice=forcing("responses", "weather"))
    namespace = {"type": "namespace", "name": "sky", "tools": [tool("responses")]}
    body["input"].append({"type": "additional_tools", "role": "developer", "tools": [namespace]})
    assert found(body, "responses", profile="openai") == []


def test_legacy_functions():
    legacy = [
        {"role": "assistant", "function_call": {"name": "f", "arguments": "{}"}},
        {"role": "user", "content": "x"},
    ]
    assert found({"messages": legacy}) == []
    assert found({"messages": legacy}, history="public") == [("tool_protocol_not_allowed", "messages[0]")]
    assert found(request(function_call={"name": "f"})) == [("tool_choice_without_tools", "function_call")]
    wrong = request(function_call={"name": "f"}, functions=[{"name": "g"}])
    assert found(wrong) == [("forced_tool_not_supplied", "function_call.name")]


@pytest.mark.parametrize("field", sorted(RESERVED_FIELDS))
@pytest.mark.parametrize("encode", [lambda value: value, json.dumps])
def test_every_reserved_field_is_protected(field, encode):
    assert found(request(extra_body=encode({field: 0}))) == [("reserved_field_override", f"extra_body.{field}")]


@pytest.mark.parametrize(
    ("fields", "ok"),
    [
        ({"extra_body": {"google": {"a": 1}, "temperature": None}}, True),
        ({"top_k": 5, "extra_body": {"top_k": 5.0}}, True),
        ({"top_k": 1, "extra_body": {"top_k": True}}, False),
        ({"extra_body": {"Tools": []}}, False),
        ({"extra_body": {"extra_body": {"model": "x"}}}, False),
        ({"extra_body": "not json"}, True),
    ],
)
def test_extra_body(fields, ok):
    assert turngate.check(request(**fields)).ok is ok


@pytest.mark.parametrize(
    ("text", "param"),
    [
        ('{"messages": [], "messages": []}', "messages"),
        ('{"messages": [{"role": "user", "content": "\\ud83d", "r\\u006fle": "tool"}]}', "messages[0].role"),
        ('{"messages": [], "me\u017f\u017fages": []}', "me\u017f\u017fages"),
        ('{"messages": [], "top_k": 1, "TOP_K": 2}', "TOP_K"),
        ('{"messages": [{"role": "user", "Tool_Call_Id": "a"}]}', "messages[0].Tool_Call_Id"),
        (
            '{"messages": [{"role": "assistant", "tool_calls": [{"function": {"name": "f", "NAME": "g"}}]}]}',
            "messages[0].tool_calls[0].function.NAME",
        ),
    ],
)
def test_ambiguous_keys(text, param):
    assert found(text.encode(), "chat")[0] == ("ambiguous_key", param)


def test_keys_in_schemas_and_inputs_may_differ_by_case():
    body = request("messages", "u c:a r:a", tools=[tool("messages", schema={"properties": {"Name": {}, "name": {}}})])
    body["messages"][1]["content"][0]["input"] = {"Role": 1, "role": 2}
    assert found({**body, "VendorOption": 1}, "messages") == []


@pytest.mark.parametrize(
    ("fields", "deployment", "params"),
    [
        ({}, None, []),
        ({"model": "big-1"}, None, ["model"]),
        ({"model": None}, None, ["model"]),
        ({"model": None}, "small-eu", []),
        ({}, "big-eu", ["model"]),
        ({"max_tokens": None}, None, ["max_tokens"]),
        ({"max_tokens": -1}, None, ["max_tokens"]),
        ({"max_tokens": "5000"}, None, ["max_tokens"]),
        ({"max_completion_tokens": 101}, None, ["max_completion_tokens"]),
        ({"store": None}, None, ["store"]),
        ({"store": 0}, None, ["store"]),
        ({"extra_body": {"seed": 1}}, None, []),
        ({"extra_body": {"top_k": 1}}, None, ["extra_body.top_k"]),
    ],
)
def test_policy(fields, deployment, params):
    policy = Policy(("small-*",), 100, {"store": False}, reserved_add=("top_k",), reserved_remove=("seed",))
    body = {**request(model="small-1", max_tokens=100, store=False), **fields}
    assert [f.param for f in Checker(policy=policy).check(body, "chat", Facts(deployment)).report.findings] == params


def test_a_flood_of_findings_does_not_hide_a_policy_violation():
    body = request(**{f"Key{n}": 1 for n in range(60)}, **{f"key{n}": 1 for n in range(60)})
    findings = Checker(policy=Policy(("other",))).check(body).report.findings
    assert len(findings) == 50
    assert "policy_violation" in {finding.rule for finding in findings}


def test_the_beta_header_lifts_the_thinking_bound():
    body = request("messages", thinking={"type": "enabled", "budget_tokens": 2000})
    assert not Checker("anthropic").check(body, "messages").report.ok
    assert Checker("anthropic").check(body, "messages", Facts(beta="interleaved-thinking-2025-05-14")).report.ok


@pytest.mark.parametrize("api", APIS)
def test_the_api_is_detected_and_the_argument_left_alone(api):
    body = request(api, "u c:a")
    before = copy.deepcopy(body)
    assert [rule for rule, _ in found(body)] == ["unanswered_tool_call"]
    turngate.repair(body)
    turngate.project(body)
    assert body == before


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"profile": "opnai"}, 'the nearest is "openai"'),
        ({"rules": {"orphan_tool_result": "error"}}, 'the choices are .*"reject"'),
        ({"rules": {"orphan_result": "off"}}, 'the nearest is "orphan_tool_result"'),
        ({"rules": {"orphan_tool_result": "ignore"}}, "unknown severity"),
        ({"history": "none"}, "unknown history"),
        ({"api": "completions"}, "unknown api"),
    ],
)
def test_bad_options_name_their_cause(options, text):
    with pytest.raises(ValueError, match=text):
        turngate.check(request(), **options)
