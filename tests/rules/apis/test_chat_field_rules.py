"""The rules on the roles and fields of Chat Completions messages."""

import pytest

import turngate
from tests.rules.apis.cases import Case, assert_case
from turngate.apis.chat.examples import calls, chat, result
from turngate.model.examples import ASK, say, text

CALL = say("assistant", None, function_call={"name": "f", "arguments": "{}"})
RAIN, NAMED = say("function", "rain"), say("function", "rain", name="f")


def answered(**fields):
    return chat(ASK, say("assistant", "Yes.", **fields), ASK)


def returned(content, **fields):
    return chat(ASK, calls("call_1"), say("tool", content, tool_call_id="call_1", **fields))


def after_answer(role):
    return chat(ASK, say("assistant", "Yes."), say(role, "Be brief."), ASK)


CASES = [
    Case(
        "unknown_message_field",
        "groq",
        answered(reasoning_content="Hm."),
        "messages[1].reasoning_content",
        "refuses the field reasoning_content",
        answered(reasoning_content=None),
        lossy=answered(),
    ),
    Case(
        "unknown_message_field",
        "groq",
        answered(reasoning_content=" "),
        "messages[1].reasoning_content",
        "refuses the field reasoning_content",
        answered(reasoning="Hm."),
        safe=answered(),
    ),
    Case(
        "unknown_message_field",
        "generic",
        answered(timestamp=1),
        "messages[1].timestamp",
        'strict providers refuse the field "timestamp"',
        answered(timestamp=None),
        safe=answered(),
        warns=True,
    ),
    Case(
        "unknown_message_field",
        "generic",
        answered(thinking="Hm."),
        "messages[1].thinking",
        'the field "thinking"',
        answered(),
        lossy=answered(),
        warns=True,
    ),
    Case(
        "unknown_message_field",
        "generic",
        returned("", output="rain"),
        "messages[2].output",
        'the field "output"',
        returned("rain"),
        warns=True,
    ),
    Case(
        "unknown_message_field",
        "generic",
        returned("", tool_name="f"),
        "messages[2].tool_name",
        'the field "tool_name"',
        returned(""),
        safe=returned(""),
        warns=True,
    ),
    Case(
        "unknown_message_field",
        "groq",
        answered(function_call=None),
        "messages[1].function_call",
        "has refused a null here",
        chat(ASK, CALL, NAMED),
        safe=answered(),
        warns=True,
    ),
    Case(
        "unknown_message_field",
        "groq",
        chat(say("user", [text("Hi", cache_control={})])),
        "messages[0].content[0].cache_control",
        "may refuse the field cache_control here",
        chat(say("user", [text("Hi")])),
        safe=chat(say("user", [text("Hi")])),
        warns=True,
    ),
    Case(
        "message_name_pattern",
        "openai",
        answered(name="a b/c"),
        "messages[1].name",
        "no whitespace",
        answered(name="a.b-c"),
        safe=answered(name="a_b_c"),
    ),
    Case(
        "message_name_pattern",
        "openai",
        returned("rain", name="a|b"),
        "messages[2].name",
        "no whitespace",
        returned("rain", name=7),
        safe=returned("rain", name="a_b"),
        warns=True,
    ),
    Case(
        "name_on_non_user",
        "xai",
        answered(name="bot"),
        "messages[1].name",
        "any role but the user's",
        chat({**ASK, "name": "ann"}),
        safe=answered(),
        warns=True,
    ),
    Case(
        "function_message_missing_name",
        "openai",
        chat(ASK, CALL, RAIN),
        "messages[2].name",
        "has no name",
        chat(ASK, CALL, NAMED),
        safe=chat(ASK, CALL, NAMED),
    ),
    Case(
        "function_message_missing_name",
        "openai",
        chat(ASK, CALL, NAMED, ASK, RAIN),
        "messages[4].name",
        "has no name",
        chat(ASK, NAMED),
    ),
    Case(
        "prefix_not_last",
        "mistral",
        answered(prefix=True),
        "messages[1].prefix",
        "only the last message",
        chat(ASK, say("assistant", "It", prefix=True)),
        safe=answered(),
        warns=True,
    ),
    Case(
        "role_order",
        "mistral",
        after_answer("system"),
        "messages[2].role",
        "the role system directly after the role assistant",
        chat(ASK, say("system", "Be brief."), ASK),
        safe=after_answer("user"),
    ),
]


@pytest.mark.parametrize("case", CASES, ids=repr)
def test_site(case):
    assert_case(case)


def test_a_result_after_a_user_message_never_becomes_the_users():
    options = {"profile": "mistral", "rules": {"orphan_tool_result": "off"}}
    body = chat(ASK, result("abcdefghi")).body
    [finding] = [one for one in turngate.check(body, "chat", **options).findings if one.rule == "role_order"]
    assert finding.param == "messages[1].role"
    assert finding.message.endswith("the role tool directly after the role user. Move it after its call.")
    assert turngate.repair(body, "chat", lossy=True, **options).body == body


def test_words_in_an_unknown_field_outlive_the_note_that_fills_an_empty_message():
    body = chat(say("user", "", question="Is it raining?"), model="claude-opus-4-6").body
    for _ in range(2):
        body = turngate.repair(body, "chat", lossy=True, error="Bad request").body
    assert body["messages"] == [say("user", "(empty)", question="Is it raining?")]
