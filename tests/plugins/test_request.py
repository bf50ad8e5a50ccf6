"""What a rule sees of a request."""

import pytest

import turngate
from turngate.apis import APIS, read
from turngate.model.json.decoding import value_at
from turngate.plugins.declaring import _path_of

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
ABOUT, CITY = {"name": "weather", "description": "Tells it."}, {"city": "Oslo"}
BODIES = {
    "chat": {
        "messages": [
            {"role": "developer", "content": "Be brief."},
            {"role": "user", "content": [{"type": "text", "text": "Rain?"}, {"type": "image_url", "image_url": {}}]},
            {
                "role": "assistant",
                "content": "Looking.",
                "reasoning_content": "Hm.",
                "tool_calls": [
                    {"id": "a", "type": "function", "function": {"name": "weather", "arguments": '{"city": "Oslo"}'}}
                ],
            },
            {"role": "tool", "tool_call_id": "a", "content": '{"mm":3}'},
        ],
        "tools": [{"type": "function", "function": {**ABOUT, "parameters": SCHEMA}}],
    },
    "responses": {
        "instructions": "Be brief.",
        "input": [
            {"role": "user", "content": [{"type": "input_text", "text": "Rain?"}]},
            {"type": "reasoning", "summary": [], "content": [{"type": "reasoning_text", "text": "Hm."}]},
            {"role": "assistant", "content": "Looking."},
            {"type": "function_call", "call_id": "a", "name": "weather", "arguments": '{"city": "Oslo"}'},
            {"type": "function_call_output", "call_id": "a", "output": '{"mm":3}'},
        ],
        "tools": [{"type": "function", **ABOUT, "parameters": SCHEMA}],
    },
    "messages": {
        "system": [{"type": "text", "text": "Be brief."}],
        "messages": [
            {"role": "user", "content": "Rain?"},
            {
                "role": "assistant",
                "content": [
                    {"type": "thinking", "thinking": "Hm.", "signature": "s"},
                    {"type": "text", "text": "Looking."},
                    {"type": "tool_use", "id": "a", "name": "weather", "input": CITY},
                ],
            },
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": '{"mm":3}'}]},
        ],
        "tools": [{**ABOUT, "input_schema": SCHEMA}],
    },
    "gemini": {
        "systemInstruction": {"parts": [{"text": "Be brief."}]},
        "contents": [
            {"parts": [{"text": "Rain?"}]},
            {
                "role": "model",
                "parts": [
                    {"text": "Hm.", "thought": True},
                    {"text": "Looking."},
                    {"functionCall": {"id": "a", "name": "weather", "args": CITY}},
                ],
            },
            {"role": "user", "parts": [{"functionResponse": {"id": "a", "name": "weather", "response": {"mm": 3}}}]},
        ],
        "tools": [{"functionDeclarations": [{**ABOUT, "parametersJsonSchema": SCHEMA}]}],
    },
    "converse": {
        "system": [{"text": "Be brief."}],
        "messages": [
            {"role": "user", "content": [{"text": "Rain?"}]},
            {
                "role": "assistant",
                "content": [{"text": "Looking."}, {"toolUse": {"toolUseId": "a", "name": "weather", "input": CITY}}],
            },
            {"role": "user", "content": [{"toolResult": {"toolUseId": "a", "content": [{"json": {"mm": 3}}]}}]},
        ],
        "toolConfig": {"tools": [{"toolSpec": {**ABOUT, "inputSchema": {"json": SCHEMA}}}]},
    },
}


def seen(body, api):
    return turngate.Request(read(body, api), "m")


@pytest.mark.parametrize("api", APIS)
def test_it_is_the_same_for_every_api(api):
    request = seen(BODIES[api], api)
    assert (request.api, request.body) == (api, BODIES[api])
    assert [(one.name, one.description, one.schema) for one in request.tools] == [("weather", "Tells it.", SCHEMA)]
    assert [(one.id, one.name, one.arguments) for one in request.calls] == [("a", "weather", CITY)]
    assert [(one.id, one.text, one.is_error) for one in request.results] == [("a", '{"mm":3}', False)]
    assert [(one.role, one.text) for one in request.texts] == [
        ("system", "Be brief."),
        ("user", "Rain?"),
        ("assistant", "Looking."),
    ]


@pytest.mark.parametrize("api", APIS)
def test_each_param_is_the_place_of_its_thing(api):
    request = seen(BODIES[api], api)
    marks = [(request.tools[0], "Tells it."), (request.calls[0], "Oslo"), (request.results[0], "mm")]
    for thing, mark in (*marks, *((one, one.text) for one in request.texts)):
        assert mark in repr(value_at(BODIES[api], _path_of(thing.param)))


def test_a_plain_input_is_the_users_text_and_a_built_in_tool_has_its_type_as_its_name():
    request = seen({"input": "Hi", "tools": [{"type": "web_search"}]}, "responses")
    assert [(one.param, one.role, one.text) for one in request.texts] == [("input", "user", "Hi")]
    assert [one.name for one in request.tools] == ["web_search"]


def test_tools_that_the_transcript_supplies_are_offered_too():
    supplied = {"type": "additional_tools", "tools": [{"type": "function", "name": "web_fetch"}]}
    assert "web_fetch" in [one.name for one in seen({"input": [supplied]}, "responses").tools]


def test_arguments_that_are_not_json_stay_text():
    call = {"type": "function_call", "call_id": "a", "name": "f", "arguments": '{"a":'}
    assert seen({"input": [call]}, "responses").calls[0].arguments == '{"a":'


@pytest.mark.parametrize("api", APIS)
def test_nothing_that_it_gives_reaches_the_request(api):
    request, before = seen(BODIES[api], api), repr(BODIES[api])
    request.body[APIS[api].transcript_key][0].clear()
    request.tools[0].schema["properties"].clear()
    request.calls[0].arguments.clear()
    for holder, name in ((request, "body"), (request, "tools"), (request.tools[0], "name"), (request.texts[0], "text")):
        with pytest.raises(AttributeError):
            setattr(holder, name, None)
    assert repr(BODIES[api]) == before
