"""The rules on the tools and the `tool_choice` of a Chat Completions request."""

import pytest

from tests.rules.apis.cases import Case, assert_case
from turngate.apis.chat.examples import chat, choose, tool

CLOSED = {"type": "object", "properties": {}, "additionalProperties": False}
ALLOWED = {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": [choose("get_weather")]}}


def choosing(choice):
    return chat(tools=[tool()], tool_choice=choice)


def strict(*values):
    return chat(tools=[tool(f"f{at}", CLOSED, strict=value) for at, value in enumerate(values)])


NAMED = choosing(choose("get_weather"))

CASES = [
    Case(
        "tool_choice_malformed",
        "groq",
        choosing(None),
        "tool_choice",
        "refuses a null tool_choice",
        choosing("anything"),
        safe=chat(tools=[tool()]),
    ),
    Case(
        "tool_choice_malformed",
        "openai",
        choosing("always"),
        "tool_choice",
        '"always" is not a valid tool_choice',
        choosing(None),
    ),
    Case("tool_choice_malformed", "vllm", choosing({"type": "function"}), "tool_choice", "needs function.name", NAMED),
    Case(
        "tool_choice_malformed",
        "openai",
        choosing({"function": {"name": "get_weather"}}),
        "tool_choice",
        "has no type",
        NAMED,
    ),
    Case(
        "tool_choice_malformed",
        "openai",
        choosing({"type": "function", "name": "get_weather"}),
        "tool_choice",
        "has no function.name",
        NAMED,
    ),
    Case(
        "tool_choice_malformed",
        "openai",
        choosing({"type": "allowed_tools", "tools": []}),
        "tool_choice",
        "another API's form",
        choosing(ALLOWED),
    ),
    Case(
        "parallel_tool_calls_without_tools",
        "openai",
        chat(parallel_tool_calls=False),
        "parallel_tool_calls",
        "only together with tools",
        chat(tools=[tool()], parallel_tool_calls=False),
        safe=chat(),
    ),
    Case("empty_tools", "dashscope", chat(tools=[]), "tools", "an empty list of tools", chat(tools=None), safe=chat()),
    Case(
        "mixed_strict_tools",
        "cerebras",
        strict(True, True, False),
        "tools[2].function.strict",
        "strict setting differs",
        strict(False, None),
        lossy=strict(False, False, False),
    ),
]


@pytest.mark.parametrize("case", CASES, ids=repr)
def test_site(case):
    assert_case(case)
