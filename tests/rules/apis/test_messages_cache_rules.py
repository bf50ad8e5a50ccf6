"""The rules on the cache markers of a Messages request."""

import pytest

from tests.rules.apis.cases import Case, assert_case
from turngate.apis.messages.examples import claude, claude_tool
from turngate.model.examples import ASK, say, text

SHORT, LONG = {"type": "ephemeral"}, {"type": "ephemeral", "ttl": "1h"}
FORCED = {"tools": [claude_tool(cache_control=SHORT)], "tool_choice": {"type": "tool", "name": "get_weather"}}


def marked(*markers, **fields):
    return claude(say("user", [text("Hi", cache_control=one) if one else text("Hi") for one in markers]), **fields)


def thought(**fields):
    blocks = [{"type": "redacted_thinking", "data": "c2VhbGVk", **fields}, text("Yes.", cache_control=SHORT)]
    return claude(ASK, say("assistant", blocks), ASK)


FOUR = [SHORT] * 4

CASES = [
    Case(
        "cache_control_count",
        "anthropic",
        marked(SHORT, *FOUR),
        "messages[0].content[4].cache_control",
        "there are 5 cache markers, and the limit is 4",
        marked(*FOUR),
        safe=marked(None, *FOUR),
    ),
    Case(
        "cache_control_count",
        "anthropic",
        marked(*FOUR, None, cache_control=SHORT),
        "cache_control",
        "there are 5 cache markers",
        marked(*FOUR, cache_control=SHORT),
        safe=marked(None, *FOUR[1:], None, cache_control=SHORT),
    ),
    Case(
        "cache_control_count",
        "anthropic",
        marked(*FOUR, **FORCED),
        "messages[0].content[3].cache_control",
        "there are 5 cache markers",
        marked(*FOUR[1:], **FORCED),
        safe=marked(*FOUR, **{**FORCED, "tools": [claude_tool()]}),
    ),
    Case(
        "cache_control_ttl_order",
        "anthropic",
        marked(SHORT, LONG),
        "messages[0].content[1].cache_control.ttl",
        "a 1h cache marker comes after a 5m one",
        marked(LONG, SHORT),
        safe=marked(SHORT, {**LONG, "ttl": "5m"}),
    ),
    Case(
        "cache_control_misplaced",
        "anthropic",
        thought(cache_control=SHORT),
        "messages[1].content[0].cache_control",
        "cannot carry a cache marker",
        thought(),
        safe=thought(),
    ),
]


@pytest.mark.parametrize("case", CASES, ids=repr)
def test_site(case):
    assert_case(case)
