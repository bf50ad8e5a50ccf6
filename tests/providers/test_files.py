"""Provider files: what `extends` inherits, and what is said of each mistake."""

import pytest

from tests.support.bodies import request, tool
from turngate.engine.check import Checker
from turngate.providers.files import CatalogueError, ProviderFile
from turngate.rules import shipped

THREE_TOOLS = request("chat", tools=[tool("chat", name) for name in "abc"])


def catalogue(**texts):
    return shipped().extended(files=[ProviderFile(name, f"own/{name}.toml", text) for name, text in texts.items()])


def entry(made, profile, rule, api="chat", model=""):
    return made.resolve(profile, api, model).entry(rule)[1:3]


def test_a_file_inherits_rules_and_not_hosts_or_models():
    made = catalogue(acme='extends = "anthropic"\nhosts = ["llm.acme.example"]')
    acme = made.providers["acme"]
    assert (acme.rules, acme.key_header) == (made.providers["anthropic"].rules, "x-api-key")
    assert [made.profile_of(host) for host in ("llm.acme.example", "api.anthropic.com")] == ["acme", "anthropic"]
    assert made.resolve("generic", "messages", "claude-opus-4-6").maker == "anthropic"
    assert "acme" not in shipped().providers


def test_a_key_replaces_the_inherited_one_and_the_others_stay():
    made = catalogue(
        base='extends = "openai"\nrules.too_many_tools.limit = 2',
        acme='extends = "base"\nrules.too_many_tools.warn = ["chat"]',
    )
    assert [entry(made, name, "too_many_tools") for name in ("openai", "base", "acme")] == [
        ("reject", {"limit": 128}),
        ("reject", {"limit": 2}),
        ("warn", {"limit": 2}),
    ]
    assert not Checker("base", catalogue=made).check(THREE_TOOLS).report.ok


def test_a_level_also_replaces_those_of_the_inherited_cases():
    made = catalogue(acme='extends = "sglang"\nrules.arguments_not_json.off = ["chat"]')
    assert entry(made, "sglang", "arguments_not_json", model="kimi-k3")[0] == "warn"
    assert entry(made, "acme", "arguments_not_json", model="kimi-k3")[0] == "off"


def test_a_rule_that_is_left_out_is_as_generic_has_it():
    made = catalogue(acme='extends = "openai"\nwithout = ["empty_messages"]')
    assert Checker("acme", catalogue=made).level("empty_messages", "chat") == "warn"


def test_a_platforms_heir_gets_the_cases_for_that_platform():
    profile = catalogue(acme='extends = "bedrock"').resolve("acme", "chat", "kimi-k2.5")
    assert profile.entry("reasoning_content_missing", "moonshot").limits == {"thinks_by_default": False}


def test_a_file_that_extends_its_own_name_amends_the_shipped_one():
    made = catalogue(openai='extends = "openai"\nrules.too_many_tools.limit = 2')
    assert made.profile_of("api.openai.com") == "openai"
    assert entry(made, "openai", "too_many_tools") == ("reject", {"limit": 2})
    assert entry(made, "azure", "too_many_tools") == ("warn", {"limit": 128})
    assert "o3" in made.resolve("openai", "chat", "o3").families


def test_an_added_host_wins_over_a_shipped_pattern():
    assert catalogue(zeta='hosts = ["Box:11434"]').profile_of("box", 11434) == "zeta"


def test_an_empty_family_has_no_model():
    assert catalogue(acme="families.none = []").resolve("acme", "chat", "m").families == set()


@pytest.mark.parametrize(
    ("text", "key", "says"),
    [
        ('host = ["a"]', "host", 'the nearest is "hosts"'),
        ('hosts = "a"', "hosts", "must be a list"),
        ("hosts = [1]", "hosts[0]", "must be a string"),
        ('hosts = ["https://a"]', "hosts", "without its scheme"),
        ('key_header = "a: b"', "key_header", "name of a header"),
        ('serves_as = "proxy"', "serves_as", '"gateway" or "platform"'),
        ("replies.short = true", "replies.short", '"short_ids"'),
        ("rules = 1", "rules", "must be a table"),
        ("rules.empty_tools = 1", "rules.empty_tools", "must be a table"),
        ('extends = "opnai"', "extends", '"openai"'),
        ('extends = "acme"', "extends", "unknown profile"),
        ('without = ["empty_tools"]', "without", "needs extends"),
        ('extends = "openai"\nwithout = ["role_order"]', "without", "unknown rule of openai"),
        ('families.claude = ["c*"]', "families.claude", "has this name"),
        ('presumed.new = ["c*"]', "presumed", "unknown family"),
        ("[rules.too_many_tool]", "rules.too_many_tool", '"too_many_tools"'),
        ("rules.too_many_tools.limits = 1", "rules.too_many_tools.limits", "takes the limits limit"),
        ("rules.empty_tools.limit = 1", "rules.empty_tools.limit", "takes no limit"),
        ('rules.too_many_tools.limit = "1"', "rules.too_many_tools.limit", "whole number"),
        ("rules.too_many_tools.limit = true", "rules.too_many_tools.limit", "whole number"),
        ("rules.too_many_tools.limit = -1", "rules.too_many_tools.limit", "1 or more"),
        ('rules.too_many_tools.reject = ["chat"]', "rules.too_many_tools.limit", "is missing"),
        ('rules.too_many_tools.off = ["chat"]', "rules.too_many_tools.limit", "is missing"),
        ('rules.empty_tools.reject = ["chats"]', "rules.empty_tools.reject", "unknown API"),
        ('rules.empty_tools = {reject = ["chat"], warn = ["chat"]}', "rules.empty_tools.warn", "already has a level"),
        ('rules.empty_tools.models = ["gpt"]', "rules.empty_tools.models", "unknown family"),
        ("rules.empty_tools.for.gpt = {}", "rules.empty_tools.for", "unknown API, family or platform"),
        ("rules.empty_tools.for.chat.models = []", "rules.empty_tools.for.chat.models", "unknown key"),
        ('rules.empty_tools.on_platforms = ["chat"]', "rules.empty_tools.on_platforms", "not under reject"),
        ('rules.role_order.reject = ["gemini"]', "rules.role_order.reject", "only for chat"),
        ('rules.orphan_tool_result.off = ["chat"]', "rules.orphan_tool_result.off", "the `rules` setting"),
        ('rules.trailing_assistant.refuses = "all"', "rules.trailing_assistant.refuses", '"text" or'),
        ('rules.tool_name_pattern.pattern = "["', "rules.tool_name_pattern.pattern", "regular expression"),
        ('rules.schema_dialect.refused_values.a = "("', "rules.schema_dialect.refused_values.a", "regular expression"),
        ("rules.sampling_out_of_range.ranges.top_p = [1]", "rules.sampling_out_of_range.ranges.top_p", "lowest"),
        ('rules.value_refused.quirks = [{at = "a", above = 1}]', "rules.value_refused.quirks[0].says", "is missing"),
        (
            'rules.value_refused.quirks = [{at = "a.*", says = "", above = 1}]',
            "rules.value_refused.quirks[0].at",
            "must follow *",
        ),
        (
            r"rules.value_refused.quirks = [{at = 'a', says = '', matches = 'b', substitute = '\1'}]",
            "rules.value_refused.quirks[0].substitute",
            "group",
        ),
    ],
)
def test_a_mistake_is_named_with_its_file_and_key(text, key, says):
    with pytest.raises(CatalogueError) as raised:
        catalogue(acme=text)
    assert str(raised.value).startswith(f"own/acme.toml: {key}: ")
    assert says in str(raised.value)


@pytest.mark.parametrize(
    ("texts", "says"),
    [
        ({"a": "hosts = ["}, "own/a.toml is not valid TOML"),
        ({"a b": ""}, "own/a b.toml: its name"),
        ({"a": 'extends = "b"', "b": 'extends = "a"'}, "own/b.toml: extends: a extends this file"),
        ({"a": 'extends = "b"', "b": 'rules.empty_tools.models = ["x"]'}, "own/b.toml: rules.empty_tools.models"),
    ],
)
def test_a_mistake_is_blamed_on_the_file_that_made_it(texts, says):
    with pytest.raises(CatalogueError, match=says):
        catalogue(**texts)
