"""A vendor's rule rejects only on the hosts and models for which there is evidence."""

import pytest

import turngate
from tests.support import native
from tests.support.bodies import request, tool
from turngate.engine.check import Checker
from turngate.model.request.route import Facts
from turngate.providers import Profile
from turngate.rules import shipped

PLATFORMS = ("bedrock", "vertex", "foundry")


def verdict(body, api, profile, model=None, **facts):
    findings = Checker(profile).check(body, api, Facts(model, **facts)).report.findings
    return [(finding.rule, finding.severity) for finding in findings]


@pytest.mark.parametrize("platform", PLATFORMS)
def test_a_platform_inherits_rejections_only_from_claude_and_gemini(platform):
    rejecting = {
        (maker, api)
        for maker, provider in shipped().providers.items()
        for api in ("chat", "responses", "messages", "gemini", "converse")
        for active in Checker(platform).plan(Profile(shipped(), platform, api, frozenset(provider.families), maker))
        if provider.makes and (active.source, active.level) == (maker, "reject")
    }
    assert rejecting == {("anthropic", "messages"), ("anthropic", "converse"), ("gemini", "gemini"), ("gemini", "chat")}


@pytest.mark.parametrize(
    ("vendor", "model", "spec", "rule"),
    [
        ("mistral", "mistral.mistral-large-3", "u a", "trailing_assistant"),
        ("deepseek", "deepseek.deepseek-v3.2", "d u", "role_unsupported"),
    ],
)
def test_the_check_of_a_vendors_own_host_only_warns_on_bedrock(vendor, model, spec, rule):
    roles = {"u": "user", "a": "assistant", "d": "developer"}
    body = {"messages": [{"role": roles[word], "content": "Hi"} for word in spec.split()]}
    assert verdict(body, "chat", vendor, model) == [(rule, "reject")]
    assert verdict(body, "chat", "bedrock", model) == [(rule, "warn")]


def test_kimi_does_not_think_unasked_on_bedrock():
    body = request("chat", "u c:a r:a", model="moonshotai.kimi-k2.5", tools=[tool("chat")], tool_choice="required")
    rules = {"reasoning_content_missing", "forced_tool_choice_with_thinking"}
    assert {*verdict(body, "chat", "moonshot")} == {(rule, "reject") for rule in rules}
    assert verdict(body, "chat", "bedrock") == []


def test_only_vertex_has_additional_properties():
    body = native.request("gemini", **native.tools("gemini", "f", parameters={"additionalProperties": False}))
    assert verdict(body, "gemini", "gemini", "gemini-2.5-pro") == [("parameters_outside_openapi", "warn")]
    assert verdict(body, "gemini", "vertex", "gemini-2.5-pro") == []


@pytest.mark.parametrize(
    ("profile", "store", "role", "ok"),
    [
        ("openai", False, "assistant", True),
        ("azure", False, "assistant", True),
        ("openai", True, "assistant", False),
        ("openai", False, "user", False),
        ("bedrock", False, "assistant", False),
    ],
)
def test_messages_that_share_an_id(profile, store, role, ok):
    body = request("responses", "u a u a u", model="gpt-5.4", store=store)
    for item in body["input"][1::2]:
        item.update(id="msg_same", role=role)
    assert verdict(body, "responses", profile) == ([] if ok else [("duplicate_item_id", "reject")])


@pytest.mark.parametrize("api", ["chat", "responses"])
@pytest.mark.parametrize(
    ("profile", "call", "severity"),
    [("bedrock", "call_0", "warn"), ("bedrock", "call_x7", "reject"), ("generic", "call_0", "reject")],
)
def test_mantle_numbers_the_calls_of_each_reply_from_zero(api, profile, call, severity):
    body = request(api, f"u c:{call} r:{call} c:{call} r:{call}", tools=[tool(api)])
    assert verdict(body, api, profile) == [("reused_tool_call_id", severity)]


@pytest.mark.parametrize(
    ("profile", "api", "body", "rule", "known", "newer"),
    [
        ("gemini", "gemini", native.request("gemini", "u c:f r:f"), "thought_signature_missing", "gemini-3-pro", newer)
        for newer in ("gemini-4-pro", "gemini-flash-latest")
    ]
    + [
        ("anthropic", "messages", request("messages", "u a"), "trailing_assistant", "claude-opus-5", newer)
        for newer in ("claude-opus-6", "claude-sonnet-5-7", "claude-sonnet-4-9")
    ]
    + [("openai", "chat", request(max_tokens=9), "max_tokens_unsupported", "gpt-5", "gpt-7")],
)
def test_a_newer_model_gets_its_familys_rules_as_warnings(profile, api, body, rule, known, newer):
    assert verdict(body, api, profile, known) == [(rule, "reject")]
    assert verdict(body, api, profile, newer) == [(rule, "warn")]


def test_an_older_model_is_not_taken_for_a_newer_one():
    for model in ("claude-opus-4-5", "claude-3-5-sonnet-latest", "claude-3-7-sonnet"):
        assert verdict(request("messages", "u a"), "messages", "anthropic", model) == []
    assert verdict(native.request("gemini", "u c:f r:f"), "gemini", "gemini", "gemini-1.5-pro-latest") == []


def test_a_newer_model_keeps_the_rejections_that_hold_for_every_model():
    body = request("messages", tools=[tool("messages")], tool_choice={"type": "any"}, max_tokens=4000)
    rule = "forced_tool_choice_with_thinking"
    assert verdict(body, "messages", "anthropic", "claude-opus-7") == [(rule, "warn")]
    body["thinking"] = {"type": "enabled", "budget_tokens": 2000}
    assert (rule, "reject") in verdict(body, "messages", "anthropic", "claude-opus-7")


@pytest.mark.parametrize(
    "host",
    [
        "bedrock-runtime-fips.us-gov-west-1.amazonaws.com",
        "bedrock-runtime.eu-west-1.api.aws",
        "vpce-0a1b-c2d3.bedrock-runtime.us-east-1.vpce.amazonaws.com",
        "vpce-0a1b-c2d3-us-east-1a.bedrock-runtime-fips.us-east-1.vpce.amazonaws.com",
    ],
)
def test_bedrocks_other_endpoints(host):
    assert shipped().profile_of(host, None) == "bedrock"
    assert shipped().profile_of(host.replace("bedrock-runtime", "execute-api"), None) == "generic"


def test_messages_needs_max_tokens():
    body = request("messages", model="claude-opus-5")
    del body["max_tokens"]
    for profile in ("anthropic", *PLATFORMS):
        assert verdict(body, "messages", profile, routed=True) == [("max_tokens_missing", "reject")]
        assert turngate.check(body, "messages", profile=profile).ok  # It may be meant for count_tokens.
    assert verdict(body, "messages", "generic") == [("max_tokens_missing", "warn")]
    assert verdict(body, "messages", "anthropic", stored=True) == []
    assert verdict({**body, "max_tokens": 0}, "messages", "anthropic") == []
    assert verdict({"messages": body["messages"]}, "messages", "anthropic") == []


def test_a_prewarm_needs_no_input():
    body = {"input": [], "prompt_cache_options": {"prewarm": True}}
    assert turngate.check(body, "responses", profile="openai").findings == []
