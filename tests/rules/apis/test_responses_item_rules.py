"""The rules on the types and fields of Responses items."""

import pytest

import turngate
from tests.rules.apis.cases import Case, assert_case
from turngate.apis.chat.examples import round_trip
from turngate.apis.responses.examples import FUNCTION, OUTPUT, function_call, responses
from turngate.model.examples import ASK, say

SHELL = {"type": "shell_call", "call_id": "call_1", "action": {"commands": ["date"]}}
SEALED = {"type": "reasoning", "summary": [], "encrypted_content": "gAAAAB"}
SEARCH = {"type": "web_search_call", "action": {"query": "rain"}}
FOUND = {"type": "tool_search_output", "execution": "server", "tools": [{**FUNCTION, "defer_loading": True}]}
CUSTOM = {"type": "custom_tool_call", "id": "ctc_1", "call_id": "call_1", "name": "get_weather", "input": "Oslo"}
SUMMARY = {"type": "compaction", "encrypted_content": "gAAAAB"}
CALLED = responses(ASK, function_call(), OUTPUT)


def between(item, **fields):
    return responses(ASK, item, ASK, **fields)


def parts(kind, **fields):
    return [{"type": kind, "text": "Yes.", **fields}]


def returned(content):
    return responses(ASK, function_call(), say("tool", content, tool_call_id="call_1"))


def output(value):
    return responses(ASK, function_call(), {**OUTPUT, "output": value})


def kimi(*items):
    return responses(ASK, *items, model="kimi-k3")


IN_FULL = between(say("assistant", parts("output_text"), type="message"))

CASES = [
    Case(
        "other_call_without_output",
        "openai",
        between({**SHELL, "type": "computer_call"}),
        "input[1]",
        'the computer_call "call_1" has no output',
        between(SHELL, previous_response_id="resp_1"),
        warns=True,
    ),
    Case(
        "other_call_without_output",
        "openai",
        between({**SHELL, "type": "program"}),
        "input[1]",
        'the program "call_1" has no output',
        between({**SHELL, "type": "novel_call"}),
        warns=True,
    ),
    Case(
        "other_call_without_output",
        "openai",
        between(SHELL),
        "input[1]",
        'the shell_call "call_1" has no output',
        responses(ASK, SHELL, {"type": "shell_call_output", "call_id": "call_1", "output": []}),
        warns=True,
    ),
    Case(
        "reasoning_status_null",
        "openai",
        between({**SEALED, "status": None}),
        "input[1].status",
        "a null status",
        between({**SEALED, "status": "completed"}),
        safe=between(SEALED),
        warns=True,
    ),
    Case(
        "item_field_missing",
        "generic",
        between({**SEALED, "summary": None}),
        "input[1].summary",
        "has no summary",
        between(SEALED),
        safe=between(SEALED),
        warns=True,
    ),
    Case(
        "item_field_missing",
        "generic",
        between(SEARCH),
        "input[1]",
        "this web_search_call has no id",
        between({**SEARCH, "id": "ws_1"}),
        lossy=between(say("assistant", '(An earlier web_search_call step: {"action":{"query":"rain"}})')),
        warns=True,
    ),
    Case(
        "reasoning_foreign",
        "openai",
        between({**SEALED, "encrypted_content": "EqQBCg"}),
        "input[1]",
        "another provider made this reasoning",
        between(SEALED),
        lossy=responses(ASK, ASK),
        warns=True,
    ),
    Case(
        "reasoning_foreign",
        "openai",
        between({**SEALED, "content": parts("reasoning_text")}),
        "input[1]",
        "another provider made this reasoning",
        between({**SEALED, "content": []}),
        lossy=responses(ASK, ASK),
        warns=True,
    ),
    Case(
        "item_type_unsupported",
        "generic",
        kimi(CUSTOM, {**OUTPUT, "type": "custom_tool_call_output"}),
        "input[1]",
        'an item of type "custom_tool_call"',
        kimi(function_call(), OUTPUT),
        lossy=kimi(function_call(arguments='{"input":"Oslo"}'), OUTPUT),
        warns=True,
    ),
    Case(
        "item_type_unsupported",
        "generic",
        kimi({**FOUND, "tools": []}),
        "input[1]",
        'an item of type "tool_search_output"',
        responses(ASK, FOUND),
        lossy=kimi(say("assistant", '(An earlier tool_search_output step: {"execution":"server"})')),
        warns=True,
    ),
    Case(
        "chat_shaped_message",
        "openai",
        responses(*round_trip()),
        "input[1].tool_calls",
        "has no tool_calls field",
        CALLED,
        safe=CALLED,
    ),
    Case(
        "chat_shaped_message",
        "openai",
        responses(*round_trip(content=parts("text"))),
        "input[1].tool_calls",
        "has no tool_calls field",
        CALLED,
        safe=responses(ASK, say("assistant", parts("output_text")), function_call(), OUTPUT),
    ),
    Case(
        "chat_shaped_message",
        "openai",
        between(say("assistant", "Yes.", tool_calls={"id": "call_1"})),
        "input[1].tool_calls",
        "has no tool_calls field",
        between(say("assistant", "Yes.", tool_calls=[])),
    ),
    Case(
        "chat_shaped_message",
        "openai",
        responses(*round_trip(role="user")),
        "input[1].tool_calls",
        "has no tool_calls field",
        CALLED,
    ),
    Case(
        "chat_shaped_message",
        "openai",
        responses(ASK, say("tool", "rain")),
        "input[1].role",
        'has no role "tool"',
        responses(ASK, function_call(), {**OUTPUT, "role": "tool"}),
    ),
    Case(
        "chat_shaped_message",
        "openai",
        returned(parts("text")),
        "input[2].role",
        'has no role "tool"',
        CALLED,
        safe=output(parts("input_text")),
    ),
    Case(
        "chat_shaped_message",
        "openai",
        returned({"rain": True}),
        "input[2].role",
        'has no role "tool"',
        CALLED,
        safe=output('{"rain":true}'),
    ),
    Case(
        "chat_shaped_message", "openai", returned(None), "input[2].role", 'has no role "tool"', CALLED, safe=output("")
    ),
    Case(
        "content_part_role_mismatch",
        "openai",
        between(say("assistant", parts("input_text"))),
        "input[1].content[0].type",
        'the type "input_text", where "output_text" belongs',
        IN_FULL,
        safe=between(say("assistant", parts("output_text"))),
    ),
    Case(
        "content_part_role_mismatch",
        "openai",
        responses(say("user", parts("output_text", annotations=[]))),
        "input[0].content[0].type",
        'the type "output_text", where "input_text" belongs',
        output(parts("input_text")),
        safe=responses(say("user", parts("input_text"))),
        warns=True,
    ),
    Case(
        "call_missing_namespace",
        "openai",
        responses(ASK, FOUND, function_call(), OUTPUT),
        "input[2].namespace",
        '"get_weather" has lost its namespace',
        responses(ASK, FOUND, function_call(namespace="a"), OUTPUT),
        warns=True,
    ),
    Case(
        "item_type_missing",
        "llamacpp",
        between(say("assistant", "Yes.")),
        "input[1]",
        "in the short form",
        IN_FULL,
        safe=IN_FULL,
        warns=True,
    ),
    Case(
        "item_type_missing",
        "llamacpp",
        between(say("assistant", parts("output_text"))),
        "input[1]",
        "in the short form",
        responses(ASK, function_call(role="assistant", content=""), OUTPUT),
        safe=IN_FULL,
        warns=True,
    ),
    Case(
        "instructions_refused",
        "xai",
        responses(SUMMARY, ASK, instructions="Be brief."),
        "instructions",
        "does not take instructions here",
        responses(),
        safe=responses(say("system", "Be brief."), SUMMARY, ASK),
        error="Argument not supported: instructions",
    ),
]


@pytest.mark.parametrize("case", CASES, ids=repr)
def test_site(case):
    assert_case(case)


def test_a_tool_message_with_its_output_in_another_field_is_not_rewritten():
    stray = {"role": "tool", "tool_call_id": "call_1", "output": "rain"}
    body = responses(ASK, function_call(), stray).body
    assert stray in turngate.repair(body, "responses", profile="openai").body["input"]
