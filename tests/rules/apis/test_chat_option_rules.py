"""The rules on the top-level fields of a Chat Completions request."""

import pytest

from tests.rules.apis.cases import Case, assert_case
from turngate.apis.chat.examples import chat, tool
from turngate.model.examples import ASK, say, text

USAGE, JSON_MODE = {"include_usage": True}, {"type": "json_object"}
THINKING = {"google": {"thinking_config": {}}}


def formatted(**fields):
    schema = {"type": "object", "properties": {}, "additionalProperties": False}
    return chat(response_format={"type": "json_schema", "json_schema": {"name": "a", "schema": schema, **fields}})


def mini(**fields):
    return chat(model="gpt-5.4-mini", tools=[tool()], **fields)


CASES = [
    Case(
        "stream_options_without_stream",
        "openai",
        chat(stream_options=USAGE),
        "stream_options",
        "only when stream is true",
        chat(stream=True, stream_options=USAGE),
        safe=chat(),
    ),
    Case(
        "json_mode_without_keyword",
        "openai",
        chat(response_format=JSON_MODE),
        "messages",
        'needs the word "json"',
        chat(say("user", [text("As Json")]), response_format=JSON_MODE),
        safe=chat(say("system", "Answer in JSON."), ASK, response_format=JSON_MODE),
    ),
    Case(
        "response_format_unsupported",
        "anthropic",
        chat(response_format=JSON_MODE),
        "response_format.type",
        "has no JSON mode",
        chat(response_format={"type": "text"}),
    ),
    Case(
        "response_format_unsupported",
        "anthropic",
        formatted(),
        "response_format.json_schema.strict",
        "only strict schemas",
        formatted(strict=True),
    ),
    Case(
        "response_format_missing_schema",
        "openai",
        chat(response_format={"type": "json_schema"}),
        "response_format.json_schema",
        "names no schema",
        formatted(),
    ),
    Case(
        "both_token_limits",
        "openai",
        chat(max_tokens=5, max_completion_tokens=9),
        "max_tokens",
        "cannot be used together",
        chat(max_tokens=None, max_completion_tokens=9),
        safe=chat(max_completion_tokens=5),
    ),
    Case(
        "both_token_limits",
        "openai",
        chat(max_tokens=9, max_completion_tokens=5),
        "max_tokens",
        "cannot be used together",
        chat(max_tokens=9),
        safe=chat(max_completion_tokens=5),
    ),
    Case(
        "max_tokens_unsupported",
        "openai",
        chat(model="gpt-5", max_tokens=5),
        "max_tokens",
        '"gpt-5" does not take max_tokens',
        chat(model="gpt-5", max_tokens=None),
        safe=chat(model="gpt-5", max_completion_tokens=5),
    ),
    Case(
        "reasoning_option_conflict",
        "gemini",
        chat(reasoning_effort="low", extra_body=THINKING),
        "reasoning_effort",
        "together with thinking_config",
        chat(reasoning_effort="low"),
        lossy=chat(extra_body=THINKING),
        warns=True,
    ),
    Case(
        "reasoning_option_conflict",
        "openai",
        mini(reasoning_effort="low"),
        "reasoning_effort",
        "refuses reasoning_effort together with tools",
        mini(reasoning_effort="none"),
        lossy=mini(),
        warns=True,
    ),
]


@pytest.mark.parametrize("case", CASES, ids=repr)
def test_site(case):
    assert_case(case)
