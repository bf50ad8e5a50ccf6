"""The rules on the content of Chat Completions messages."""

import pytest

from tests.rules.apis.cases import Case, assert_case
from turngate.apis.chat.examples import calls, chat, round_trip, tool
from turngate.model.examples import ASK, say, text

IMAGE = {"type": "image_url", "image_url": {"url": "https://example.com/sky.png"}}
NOTE = text('(A part of type "image_url" stood here, which this model could not take.)')


def answered(content, **fields):
    return chat(ASK, say("assistant", content, **fields), ASK)


def returned(content, model="my-model"):
    return chat(ASK, calls("call_1"), say("tool", content, tool_call_id="call_1"), model=model)


def for_claude(**fields):
    return chat(*round_trip(**fields), model="claude-sonnet-4-5", tools=[tool()])


CASES = [
    Case(
        "content_null",
        "openai",
        answered(None),
        "messages[1].content",
        "this assistant message has no content",
        answered(None, refusal="No."),
        safe=chat(ASK, ASK),
    ),
    Case(
        "content_null",
        "openai",
        returned(None),
        "messages[2].content",
        "this tool message has no content",
        returned(""),
        safe=returned(""),
    ),
    Case(
        "content_null",
        "openai",
        chat(say("system", None), ASK),
        "messages[0].content",
        "this system message has no content",
        chat({"role": "system", "tools": [tool()]}, ASK),
        safe=chat(say("system", ""), ASK),
    ),
    Case(
        "content_null",
        "ollama",
        answered(None),
        "messages[1].content",
        "has no content",
        answered(None, tool_calls=[]),
        safe=chat(ASK, ASK),
    ),
    Case(
        "content_null",
        "mistral",
        chat(say("user", None)),
        "messages[0].content",
        "this user message has no content",
        answered(None),
        safe=chat(say("user", "")),
        warns=True,
    ),
    Case(
        "content_wrong_type",
        "openai",
        returned({"rain": "på"}),
        "messages[2].content",
        "the content is an object, not a string",
        returned([text("rain")]),
        safe=returned('{"rain":"på"}'),
    ),
    Case(
        "content_wrong_type",
        "openai",
        returned(0),
        "messages[2].content",
        "the content is a number",
        returned("0"),
        safe=returned("0"),
    ),
    Case(
        "content_wrong_type",
        "openai",
        returned(text("a")),
        "messages[2].content",
        "the content is an object",
        returned("a"),
        safe=returned('{"type":"text","text":"a"}'),
    ),
    Case(
        "content_wrong_type",
        "openai",
        chat(say("user", IMAGE)),
        "messages[0].content",
        "the content is an object",
        chat(say("user", [IMAGE])),
        safe=chat(say("user", [IMAGE])),
    ),
    Case(
        "assistant_empty",
        "moonshot",
        answered("", partial=True),
        "messages[1].content",
        "this assistant message is empty",
        chat(ASK, say("assistant", "", partial=True)),
        safe=chat(ASK, ASK),
    ),
    Case(
        "empty_text_beside_calls",
        "generic",
        for_claude(content=""),
        "messages[1].content",
        "is an empty string",
        for_claude(content=None),
        safe=for_claude(),
        warns=True,
    ),
    Case(
        "image_outside_user_message",
        "openai",
        returned([text("Sky:"), IMAGE], "gpt-4o"),
        "messages[2].content[1]",
        "only in user messages",
        chat(say("user", [IMAGE]), model="gpt-4o"),
        lossy=returned([text("Sky:"), NOTE], "gpt-4o"),
    ),
]


@pytest.mark.parametrize("case", CASES, ids=repr)
def test_site(case):
    assert_case(case)
