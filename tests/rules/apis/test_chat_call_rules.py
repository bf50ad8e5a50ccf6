"""The rules on the calls that a Chat Completions request replays."""

import pytest

from tests.rules.apis.cases import Case, assert_case
from turngate.apis.chat.examples import calls, chat, result, round_trip
from turngate.model.examples import ASK, say

YES = say("assistant", "Yes.")
SKIP = {"thought_signature": "skip_thought_signature_validator"}


def many(number):
    ids = [f"call_{one}" for one in range(number)]
    return chat(*round_trip("first"), calls(*ids), *map(result, ids))


def with_call(model="my-model", **fields):
    call = {"id": "call_1", "type": "function", "function": {"name": "f", "arguments": "{}"}, **fields}
    return chat(ASK, say("assistant", None, tool_calls=[call]), result("call_1"), model=model)


def gemini(extra):
    return with_call("gemini-3-pro", extra_content=extra)


def kimi(*later, **fields):
    return chat(ASK, YES, *round_trip(**fields), *later, model="kimi-k2.5")


CASES = [
    Case(
        "empty_tool_calls",
        "openai",
        chat(ASK, {**YES, "tool_calls": []}, ASK),
        "messages[1].tool_calls",
        "empty list of calls",
        chat(ASK, {**YES, "tool_calls": None}, ASK),
        safe=chat(ASK, YES, ASK),
    ),
    Case(
        "empty_tool_calls",
        "dashscope",
        chat(ASK, say("assistant", None, tool_calls=[]), ASK),
        "messages[1].tool_calls",
        "empty list of calls",
        chat({**ASK, "tool_calls": []}),
        safe=chat(ASK, ASK),
    ),
    Case(
        "too_many_tool_calls",
        "openai",
        many(129),
        "messages[3].tool_calls",
        "has 129 calls, and the limit is 128",
        many(128),
    ),
    Case(
        "thought_signature_missing",
        "gemini",
        gemini(None),
        "messages[1].tool_calls[0].extra_content",
        '"call_1" has no extra_content.google.thought_signature',
        gemini({"google": {"thought_signature": "c2ln"}}),
        lossy=gemini({"google": SKIP}),
    ),
    Case(
        "thought_signature_missing",
        "gemini",
        gemini({"google": {"a": 1}, "b": 2}),
        "messages[1].tool_calls[0].extra_content",
        "has no extra_content",
        chat(*round_trip(), ASK, model="gemini-3-pro"),
        lossy=gemini({"google": {"a": 1, **SKIP}, "b": 2}),
    ),
    Case(
        "thought_signature_missing",
        "gemini",
        gemini("odd"),
        "messages[1].tool_calls[0].extra_content",
        "has no extra_content",
        with_call("gemini-3-pro-image"),
        lossy=gemini({"google": SKIP}),
    ),
    Case(
        "reasoning_content_missing",
        "moonshot",
        kimi(YES, ASK),
        "messages[3].reasoning_content",
        "has calls but no reasoning_content",
        kimi(reasoning_content="Look."),
        safe=kimi({**YES, "reasoning_content": " "}, ASK, reasoning_content=" "),
    ),
    Case(
        "reasoning_content_missing",
        "moonshot",
        kimi(reasoning="Look."),
        "messages[3].reasoning_content",
        "thinking is on",
        chat(*round_trip(), model="kimi-k2.5", thinking={"type": "disabled"}),
        safe=kimi(reasoning="Look.", reasoning_content="Look."),
    ),
    Case(
        "reasoning_content_missing",
        "moonshot",
        kimi(reasoning_content=""),
        "messages[3].reasoning_content",
        "thinking is on",
        kimi(reasoning_content=" "),
        safe=kimi(reasoning_content=" "),
        warns=True,
    ),
    Case(
        "call_type_missing",
        "generic",
        with_call(type=None),
        "messages[1].tool_calls[0].type",
        "this call has no type",
        with_call(),
        safe=with_call(),
        warns=True,
    ),
]


@pytest.mark.parametrize("case", CASES, ids=repr)
def test_site(case):
    assert_case(case)
