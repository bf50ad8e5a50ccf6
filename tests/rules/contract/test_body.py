import pytest

from tests.support.shorthand import (
    chat,
    claude,
    mended,
)
from tests.support.sites import Site, assert_site
from turngate.apis.chat.examples import calls, result, round_trip
from turngate.model.examples import ASK, say

NAMELESS = {"role": "assistant", "tool_calls": [{"id": "call_1", "type": "function", "function": {"arguments": "{}"}}]}
SITES = [
    Site("invalid_json", "chat", "generic", b"[]", None, "the body is a list, not an object", chat()),
    Site(
        "ambiguous_key",
        "chat",
        "generic",
        b'{"messages": [], "n": 1, "n": 2}',
        "n",
        'the key "n" occurs twice',
        chat(n=1),
    ),
    Site(
        "ambiguous_key",
        "chat",
        "generic",
        chat(Custom=1, Tools=[]),
        "Tools",
        '"Tools" is "tools" in another letter case',
        chat(Custom=1),
    ),
    Site(
        "ambiguous_key",
        "chat",
        "generic",
        chat(say("user", "Hi", Role="system")),
        "messages[0].Role",
        '"Role" is "role"',
        chat(say("user", "Hi", Mood="calm")),
    ),
    Site(
        "ambiguous_key",
        "chat",
        "generic",
        chat(
            ASK,
            {"role": "assistant", "tool_calls": [{"id": "call_1", "function": {"name": "a", "Name": "b"}}]},
            result("call_1"),
        ),
        "messages[1].tool_calls[0].function.Name",
        '"Name" is "name"',
        chat(*round_trip(arguments='{"name": 1, "Name": 2}')),
    ),
    Site(
        "invalid_shape",
        "chat",
        "generic",
        chat(*round_trip("call_0"), NAMELESS, result("call_1")),
        "messages[3].tool_calls[0].function.name",
        "must be a string, but it is absent or null",
        chat(*round_trip()),
        chat(*round_trip("call_0"), calls("call_1", name="unknown_tool"), result("call_1")),
    ),
    Site(
        "invalid_shape",
        "messages",
        "generic",
        claude(say("user", None)),
        "messages[0].content",
        "must be a string or a list",
        claude(),
        claude(say("user", "(empty)")),
    ),
    Site(
        "reserved_field_override",
        "chat",
        "generic",
        chat(extra_body={"tools": []}),
        "extra_body.tools",
        'sets the reserved field "tools"',
        chat(extra_body={"tools": None}),
    ),
    Site(
        "reserved_field_override",
        "chat",
        "generic",
        chat(extra_body='{"extra_body": {"Model": "x"}}'),
        "extra_body.extra_body.Model",
        'sets the reserved field "Model"',
        chat(extra_body="{"),
    ),
    Site(
        "reserved_field_override",
        "chat",
        "generic",
        chat(mood="calm", extra_body={"mood": "wild"}),
        "extra_body.mood",
        'set "mood" to different values. Set it in one place.',
        chat(mood="calm", extra_body={"mood": "calm"}),
    ),
]


@pytest.mark.parametrize("site", SITES, ids=repr)
def test_site(site):
    assert_site(site)


def test_content_of_a_wrong_type_is_not_written_over():
    assert mended(claude(say("user", {"text": "Hi"})), "messages") is None
