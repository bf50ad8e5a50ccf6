"""The provider files are validated here, so that no start has to."""

import inspect
import re

import pytest

import turngate
from tests.support.bodies import request
from turngate.apis import APIS
from turngate.engine.check import Checker
from turngate.providers import PROVIDERS, Profile, profile_of
from turngate.providers.models import normal_name
from turngate.rules import RULES, apis_of

FAMILIES = [name for provider in PROVIDERS.values() for name in provider.families]
PLATFORMS = [name for name, provider in PROVIDERS.items() if provider.serves_as == "platform"]
LEVELS = ("reject", "warn", "off")


@pytest.mark.parametrize("provider", PROVIDERS.values(), ids=lambda provider: provider.name)
def test_a_providers_file(provider):
    assert re.fullmatch(r"20\d\d-\d\d", provider.checked) or not provider.rules
    assert provider.serves_as in (None, "gateway", "platform")
    assert provider.presumed.keys() <= provider.families.keys()
    for pattern in provider.hosts:
        address, slash, start = pattern.replace("*", "x").partition("/")
        host, _, port = address.partition(":")
        assert profile_of(host, int(port) if port else None, slash + start) == provider.name
    for rule_id, table in provider.rules.items():
        rule, cases = RULES[rule_id], table.get("for", {})
        assert table.get("evidence") or rule.is_contract, rule_id
        assert {*table.get("models", ())} <= {*FAMILIES}, rule_id
        assert cases.keys() <= {*FAMILIES, *APIS, *PLATFORMS}, rule_id
        assert {*table.get("on_platforms", ())} <= {*table.get("reject", ())}, rule_id
        for case in (table, *cases.values()):
            assert {api for level in LEVELS for api in case.get(level, ())} <= {*APIS}, rule_id
            limits = case.keys() - {*LEVELS, "models", "evidence", "for", "own_host", "on_platforms"}
            assert limits <= inspect.signature(rule.check).parameters.keys(), rule_id


@pytest.mark.parametrize("provider", PROVIDERS)
def test_each_check_gets_the_limits_that_it_needs(provider):
    everything = Checker(provider, rules=dict.fromkeys(RULES, "warn"))
    for api in APIS:
        for families in (frozenset(), frozenset(FAMILIES)):
            for active in everything.plan(Profile(provider, api, families)):
                inspect.signature(active.check).bind("view", "context")


def test_no_name_has_two_meanings():
    assert len({*FAMILIES, *APIS, *PLATFORMS}) == len(FAMILIES) + len(APIS) + len(PLATFORMS)


def test_every_rule_holds_somewhere():
    assert [rule.id for rule in RULES.values() if not apis_of(rule)] == []


@pytest.mark.parametrize(
    ("name", "plain"),
    [
        ("anthropic/claude-opus-4.6", "claude-opus-4-6"),
        ("us.anthropic.claude-opus-4-6-v1:0", "claude-opus-4-6"),
        ("global.anthropic.claude-sonnet-4-5-20250929-v1:0", "claude-sonnet-4-5"),
        ("claude-opus-4-5@20251101", "claude-opus-4-5"),
        ("Claude-4.6-Opus[1m]", "claude-opus-4-6"),
        ("accounts/fireworks/models/kimi-k2p5", "kimi-k2.5"),
        ("ft:gpt-4.1:acme::x1", "gpt-4.1"),
        ("model-of-2030", "model-of-2030"),
    ],
)
def test_a_model_has_one_name(name, plain):
    assert normal_name(name) == plain


@pytest.mark.parametrize("model", ["claude-opus-4-6", "anthropic/claude-opus-4.6", "us.anthropic.claude-opus-4-6-v1:0"])
def test_a_makers_rule_warns_behind_a_gateway_until_the_operator_knows(model):
    prefill = request("messages", "u a", model=model)

    def verdict(*arguments, **options):
        return [
            (one.rule, one.severity)
            for one in Checker(*arguments, **options).check(prefill, "messages").report.findings
        ]

    assert verdict("anthropic") == verdict("bedrock") == [("trailing_assistant", "reject")]
    assert verdict("generic") == verdict("openrouter") == [("trailing_assistant", "warn")]
    assert verdict("generic", profiles={"claude-*": "anthropic"}) == [("trailing_assistant", "reject")]
    assert verdict("generic", profiles={"gpt-*": "openai"}) == [("trailing_assistant", "warn")]
    assert turngate.repair(prefill, "messages").edits == []
