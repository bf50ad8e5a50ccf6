"""No probe has the provider run a tool, and the smallest request keeps no word of the caller's without saying so."""

import json
import re

import pytest

from tests.support.diagnose import diagnose, long_request, params, refusing
from turngate.apis import APIS
from turngate.engine.diagnose import leftovers
from turngate.engine.diagnose.harmless import harmless

GUARDED = {"guardrails": ["secret_guard"], "provider": {"order": ["secret_host"]}}


def saying(text):
    return {"model": "m", "messages": [{"role": "user", "content": text}]}


@pytest.mark.parametrize(
    ("api", "more", "mark"),
    [
        ("chat", {"web_search_options": {}}, "web_search"),
        ("responses", {"prompt": {"id": "pmpt_1"}}, "pmpt_1"),
        ("responses", {"tools": [{"type": "memory_search"}]}, "memory_search"),
        ("gemini", {"cachedContent": "cachedContents/1"}, "cachedContent"),
        ("converse", {"additionalModelRequestFields": {"tools": [{"type": "web_search_20250305"}]}}, "web_search"),
        ("converse", {"additionalModelRequestFields": {"mcp_servers": [{"name": "a"}]}}, "mcp_servers"),
    ],
)
def test_what_may_run_a_tool_is_left_out_and_listed(api, more, mark):
    made = harmless(long_request(api, 2, 1) | more, APIS[api])
    assert mark not in json.dumps(made.body)
    assert [path[0] for path in made.left_out] == list(more)


def test_the_callers_own_memory_tool_stays():
    body = saying("Hi") | {"tools": [{"type": "memory_20250818", "name": "memory"}]}
    assert harmless(body, APIS["messages"]) == (body, [])


@pytest.mark.parametrize("field", ["reasoning", "thinking", "summary"])
def test_reasoning_in_a_refused_field_is_replaced(field):
    body = saying("Hi")
    body["messages"] += [{"role": "assistant", "content": "Hi", field: "secretaa secretbb"}, *body["messages"]]
    diagnosis = diagnose(body, "chat", refusing(f'"{field}"'))
    assert params(diagnosis) == [[f"messages[1].{field}"]]
    assert "secret" not in json.dumps(diagnosis.smallest.smallest)


def with_keyword(keyword, value):
    schema = {"type": "object", "properties": {"one": {"type": "object", keyword: value}}}
    return saying("Hi") | {"tools": [{"type": "function", "function": {"name": "a", "parameters": schema}}]}


@pytest.mark.parametrize(
    ("keyword", "value"), [("pattern", r"^\bsecret[a-zA-Z0-9]"), ("$ref", "#/parts/secret"), ("required", ["secret"])]
)
def test_the_words_of_a_refused_keyword_are_replaced(keyword, value):
    smallest = diagnose(with_keyword(keyword, value), "chat", refusing(f'"{keyword}"')).smallest.smallest
    assert (keyword in json.dumps(smallest), "secret" in json.dumps(smallest)) == (True, False)
    assert leftovers.places(smallest) == []


def test_a_pattern_stays_valid():
    body = with_keyword("pattern", r"^(?!secret)[a-zA-Z0-9\u00e9]{2,64}\d$")
    (tool,) = diagnose(body, "chat", refusing("(?!")).smallest.smallest["tools"]
    (schema,) = tool["function"]["parameters"]["properties"].values()
    assert re.match(schema["pattern"], "é1B2")


def test_a_word_that_the_error_needs_stays_and_is_listed():
    smallest = diagnose(with_keyword("pattern", "secret"), "chat", refusing("secret")).smallest.smallest
    assert [path[-1] for path in leftovers.places(smallest)] == ["pattern"]


@pytest.mark.parametrize(("text", "kept"), [("\x1b", []), ("POISON", list(GUARDED))])
def test_restrictions_go_only_once_no_word_is_left(text, kept):
    probes = []

    def judge(probe):
        probes.append(json.dumps(probe))
        return refusing(json.dumps(text)[1:-1])(probe)

    smallest = diagnose(saying(f"private {text} words") | GUARDED, "chat", judge).smallest.smallest
    assert [path[0] for path in leftovers.places(smallest)] == [key for key in GUARDED if key in smallest] == kept
    assert all("secret_guard" in probe for probe in probes if re.search("private|POISON|words", probe))
