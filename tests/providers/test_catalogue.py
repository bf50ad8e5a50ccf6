"""The shipped provider files are validated here, so that no start has to."""

import inspect
import pickle
import re

import pytest

import turngate
from tests.support.bodies import request
from turngate.apis import APIS
from turngate.engine.check import Checker
from turngate.providers import Profile
from turngate.providers.files import shipped_files
from turngate.providers.models import normal_name
from turngate.providers.validation import validated
from turngate.rules import shipped

FAMILIES = [name for provider in shipped().providers.values() for name in provider.families]


def test_the_shipped_files_are_valid():
    assert validated(shipped_files(), {}, shipped().rules) == shipped().providers


def test_the_wordings_name_rules_that_exist():
    assert {rule for entry in shipped().wordings.entries for rule in entry.rules} <= shipped().rules.keys()


def test_a_checker_is_pickled_without_the_catalogues_contents():
    data = pickle.dumps(Checker("openai"))
    assert pickle.loads(data).catalogue is shipped()
    assert len(data) < 500


def test_a_catalogue_that_another_process_could_not_make_is_not_pickled():
    with pytest.raises(TypeError, match="no recipe"):
        pickle.dumps(Checker(catalogue=shipped().extended()))


def test_claude_on_aws_is_anthropics_own_api():
    assert shipped().profile_of("aws-external-anthropic.us-west-2.api.aws") == "anthropic"


@pytest.mark.parametrize("provider", shipped().providers.values(), ids=lambda provider: provider.name)
def test_a_providers_file(provider):
    assert re.fullmatch(r"20\d\d-\d\d", provider.checked) or not provider.rules
    for pattern in provider.hosts:
        address, slash, start = pattern.replace("*", "x").partition("/")
        host, _, port = address.partition(":")
        assert shipped().profile_of(host, int(port) if port else None, slash + start) == provider.name
    for rule_id, table in provider.rules.items():
        assert table.get("evidence") or shipped().rules[rule_id].is_contract, rule_id


@pytest.mark.parametrize("provider", shipped().providers)
def test_each_check_gets_the_limits_that_it_needs(provider):
    everything = Checker(provider, rules=dict.fromkeys(shipped().rules, "warn"))
    for api in APIS:
        for families in (frozenset(), frozenset(FAMILIES)):
            for active in everything.plan(Profile(shipped(), provider, api, families)):
                inspect.signature(active.check).bind("view", "context")


def test_every_rule_holds_somewhere():
    assert [rule.id for rule in shipped().rules.values() if not shipped().apis_of(rule)] == []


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
