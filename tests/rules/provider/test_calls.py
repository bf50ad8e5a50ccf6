import pytest

from tests.support.shorthand import (
    VAGUE,
    chat,
    claude,
    found,
    mended,
    responses,
)
from tests.support.sites import Site, assert_site
from turngate.apis.chat.examples import calls, result, round_trip
from turngate.apis.messages.examples import tool_result, tool_use
from turngate.apis.responses.examples import OUTPUT
from turngate.model.examples import ASK, say
from turngate.model.request.call_ids import plain_id

ID = "messages[1].tool_calls[0].id"
NAME = "messages[1].tool_calls[0].function.name"
ARGUMENTS = "messages[1].tool_calls[0].function.arguments"
NINE = "a1B2c3D4e"


def trip(*arguments, **call):
    return chat(*round_trip(*arguments, **call))


def named_result(name):
    return chat(ASK, calls(NINE), {**result(NINE), "name": name})


def used(**fields):
    return claude(ASK, say("assistant", [tool_use(**fields)]), say("user", [tool_result()]))


SITES = [
    Site(
        "tool_call_id_too_long",
        "chat",
        "openai",
        chat(*round_trip("c" * 65), *round_trip()),
        ID,
        "has 65 characters, and this provider takes 64",
        trip("c" * 40),
        chat(*round_trip(plain_id("c" * 65)), *round_trip()),
    ),
    Site(
        "tool_call_id_too_long",
        "chat",
        "openai",
        trip("c" * 41),
        ID,
        "some models take 40",
        trip("c" * 40),
        trip(plain_id("c" * 41)),
        VAGUE,
    ),
    Site(
        "tool_call_id_pattern",
        "chat",
        "anthropic",
        trip("a.b:0"),
        ID,
        'the id "a.b:0" may hold only letters',
        trip("a-b_0"),
        trip(plain_id("a.b:0")),
    ),
    Site(
        "tool_call_id_nine_alnum",
        "chat",
        "mistral",
        chat(*round_trip(), *round_trip("call_2")),
        ID,
        'refuse ids such as "call_1"',
        trip(NINE),
        chat(*round_trip(plain_id("call_1")), *round_trip(plain_id("call_2"))),
        VAGUE,
    ),
    Site(
        "history_tool_name_invalid",
        "chat",
        "openai",
        trip(name="a.b <arg>"),
        NAME,
        'refuses the name "a.b <arg>"',
        trip(name="a-b"),
        trip(name="a_b"),
    ),
    Site(
        "history_tool_name_invalid",
        "chat",
        "openai",
        trip(name=""),
        NAME,
        'refuses the name ""',
        trip(name="a" * 128),
        trip(name="unknown_tool"),
    ),
    Site(
        "history_tool_name_invalid",
        "chat",
        "mistral",
        named_result("a.b"),
        "messages[2].name",
        'may refuse the name "a.b"',
        named_result("a_b"),
        named_result("a_b"),
        VAGUE,
    ),
    Site(
        "arguments_not_string",
        "chat",
        "openai",
        trip(arguments={"a": 1}),
        ARGUMENTS,
        "are an object, not a string",
        trip(),
        trip(arguments='{"a":1}'),
    ),
    Site(
        "arguments_not_string",
        "chat",
        "openai",
        trip(arguments=None),
        ARGUMENTS,
        "are absent or null",
        trip(arguments=""),
        trip(),
    ),
    Site(
        "arguments_not_json",
        "chat",
        "ollama",
        trip(arguments="{"),
        ARGUMENTS,
        'of "call_1" are not JSON',
        trip(arguments="[]"),
        trip(arguments='{"raw_arguments":"{"}'),
    ),
    Site(
        "arguments_not_json",
        "chat",
        "sglang",
        trip(arguments=""),
        ARGUMENTS,
        "are not JSON",
        trip(arguments={}),
        trip(),
    ),
    Site(
        "arguments_not_json",
        "chat",
        "sglang",
        trip(arguments=r'"{\"a\": 0.12345678901234567890123}"'),
        ARGUMENTS,
        "are not a JSON object",
        trip(),
        trip(arguments='{"a":0.12345678901234567890123}'),
    ),
    Site(
        "tool_input_not_object",
        "messages",
        "anthropic",
        used(input='{"a": 1}'),
        "messages[1].content[0].input",
        "is a string, not an object",
        used(),
        used(input={"a": 1}),
    ),
    Site(
        "tool_input_not_object",
        "messages",
        "anthropic",
        used(input=None),
        "messages[1].content[0].input",
        "is absent or null",
        used(),
        used(),
    ),
    Site(
        "tool_input_not_object",
        "messages",
        "anthropic",
        used(input=[1]),
        "messages[1].content[0].input",
        "is a list",
        used(),
        used(input={"raw_arguments": [1]}),
    ),
]


@pytest.mark.parametrize("site", SITES, ids=repr)
def test_site(site):
    assert_site(site)


def test_a_result_whose_call_the_server_holds_keeps_its_id():
    body = responses({**OUTPUT, "call_id": "c" * 65}, previous_response_id="resp_1")
    assert found(body, "responses", "openai") == [("tool_call_id_too_long", "input[0].call_id", "reject")]
    assert mended(body, "responses", "openai") is None


def test_only_the_call_with_a_refused_name_is_reported():
    body = chat(*round_trip(), *round_trip("call_2", name="get weather"))
    assert found(body, profile="openai") == [
        ("history_tool_name_invalid", "messages[4].tool_calls[0].function.name", "reject")
    ]
