"""Odd replies are legal for the request that they answer."""

import itertools
import json

import jsonschema
import pytest

from tests.support import native
from tests.support.bodies import forcing, request, tool
from turngate.engine.check import Checker
from turngate.mock.answers import answers
from turngate.mock.moves import Asked, Move, endless, reply_for
from turngate.model.reply.writer import Author

MOVES = {move for seed in range(25) for move in itertools.islice(endless(seed), 64)}
JSON_SCHEMA = {"type": "json_schema", "json_schema": {"name": "a", "schema": {"type": "object", "required": ["n"]}}}


def asked(api, streamed=True, profile="generic", **fields):
    if api in native.NATIVE:
        body = {**native.request(api), **native.tools(api, "a", "b"), **fields}
    else:
        body = request(api, **{"tools": [tool(api, "a"), tool(api, "b")], **fields})
    return Asked(Checker().check(json.dumps(body).encode(), api).view, Checker(profile).provider, streamed)


def replies(api, **options):
    one = asked(api, **options)
    return [reply for move in MOVES if not (reply := reply_for(move, one)).status]


def test_a_seed_always_gives_the_same_moves():
    first, again, other = (list(itertools.islice(endless(seed), 64)) for seed in (3, 3, 4))
    assert first == again != other


@pytest.mark.parametrize("api", ["chat", "responses", "messages", "gemini", "converse"])
def test_every_oddity_comes_on_every_api(api):
    made = replies(api)
    assert {len(reply.calls) for reply in made} >= {0, 1, 2, 8}
    assert {call.name for reply in made for call in reply.calls} == {"a", "b"}
    assert any(reply.text and reply.calls for reply in made)
    assert any(reply.text == "" for reply in made)
    assert all(any(getattr(reply, field) for reply in made) for field in ("reasoning", "cut", "dropped"))
    assert {move.status for move in MOVES} == {None, 429, 500}


@pytest.mark.parametrize("api", ["chat", "responses", "messages", "gemini", "converse"])
def test_streamed_reasoning_adds_up_to_the_whole(api):
    view = (one := asked(api)).view
    author = Author(0, "{}x".format, {})
    whole = view.api.writer.whole(view, answers(view, reply_for(Move(1, reasoning=True), one), author), author)
    streamed = view.api.replies.entries_of_bytes(b"".join(view.api.writer.stream(view, whole)), streamed=True)
    for entries in (streamed, view.api.replies.entries(whole)):
        assert "I should think first." in json.dumps(entries)


@pytest.mark.parametrize("api", ["chat", "responses", "messages", "gemini", "converse"])
def test_a_forced_tool_is_called_once_and_alone(api):
    fields = native.forcing(api, "b", "a", "b") if api in native.NATIVE else {"tool_choice": forcing(api, "b")}
    assert {(*(call.name for call in one.calls), one.text) for one in replies(api, **fields)} == {("b", None)}


@pytest.mark.parametrize(
    ("api", "fields", "numbers"),
    [
        ("chat", {"tool_choice": "none"}, {0}),
        ("chat", {"tools": None}, {0}),
        ("chat", {"tool_choice": "required"}, {1, 2, 3, 4, 5, 8}),
        ("chat", {"parallel_tool_calls": False}, {0, 1}),
        ("chat", {"tools": None, "functions": [tool("chat")["function"]]}, {0, 1}),
        ("responses", {"parallel_tool_calls": False}, {0, 1}),
        ("messages", {"tool_choice": {"type": "auto", "disable_parallel_tool_use": True}}, {0, 1}),
    ],
)
def test_the_number_of_calls_is_one_that_the_request_allows(api, fields, numbers):
    assert {len(reply.calls) for reply in replies(api, **fields)} == numbers


@pytest.mark.parametrize(
    ("api", "fields"),
    [
        ("chat", {"response_format": JSON_SCHEMA}),
        ("responses", {"text": {"format": {"type": "json_object"}}}),
        ("gemini", {"generationConfig": {"responseMimeType": "application/json"}}),
    ],
)
def test_structured_output_is_always_json(api, fields):
    (text,) = {reply.text for reply in replies(api, **fields)} - {None}
    assert isinstance(json.loads(text), dict)


@pytest.mark.parametrize(
    ("api", "options", "reasons"),
    [
        ("messages", {"thinking": {"type": "disabled"}}, False),
        ("messages", {"model": "claude-sonnet-4-6"}, False),
        ("messages", {"model": "claude-sonnet-4-6", "thinking": {"type": "adaptive"}}, True),
        ("responses", {"model": "gpt-4o"}, False),
        ("chat", {"profile": "openai"}, False),
        ("chat", {"profile": "deepseek"}, True),
    ],
)
def test_reasoning_comes_only_where_it_could(api, options, reasons):
    assert any(reply.reasoning for reply in replies(api, **options)) == reasons


def test_only_a_stream_is_cut():
    assert not any(reply.cut or reply.dropped for reply in replies("chat", streamed=False))


def test_arguments_vary_and_fit_the_schema():
    properties = {
        "unit": {"enum": ["C", "F"]},
        "days": {"type": "integer", "minimum": 1, "maximum": 3},
        "code": {"type": "string", "minLength": 2, "maxLength": 2},
        "order": {"type": "string", "pattern": r"^ORD-\d{4}[a-f]?(x|yz)$"},
        "tags": {"type": "array", "items": {"type": "string"}, "minItems": 2, "uniqueItems": True},
    }
    schema = {"type": "object", "properties": properties, "additionalProperties": False}
    one = asked("chat", tools=[tool("chat", "a", schema)])
    made = [answers(one.view, reply_for(move, one), Author(0, str, {}))[0] for move in MOVES if move.calls]
    arguments = [json.loads(text) for text in {call.arguments for answer in made for call in answer.calls}]
    assert {value["unit"] for value in arguments} == {"C", "F"}
    for value in arguments:
        jsonschema.validate(value, schema)
