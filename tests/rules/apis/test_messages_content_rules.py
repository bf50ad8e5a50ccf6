"""The rules on the text and the system messages of a Messages request."""

import pytest

import turngate
from tests.rules.apis.cases import Case, assert_case
from turngate.apis.messages.examples import claude, tool_result, tool_use
from turngate.model.examples import ASK, say, text

YES, BRIEF, KIND = say("assistant", "Yes."), say("system", "Be brief."), say("system", [text("Be kind.")])
BLANK, WAIT = [text("\n")], text("One moment.")
EFFORT = {"output_config": {"effort": "low"}}
FALLBACK = {"type": "fallback", "from": {"model": "one"}, "to": {"model": "other"}}
SUMMARY = say("assistant", [{"type": "compaction", "content": "So far."}])


def haiku(*messages, **fields):
    return claude(*messages, model="claude-haiku-4-5", **fields)


def minimax(*blocks):
    results = [tool_result(tool_use_id=block["id"]) for block in blocks if "id" in block]
    return claude(ASK, say("assistant", list(blocks)), say("user", results), model="minimax-m2")


def taken_over(*blocks, **fields):
    return claude(ASK, say("assistant", [*blocks, text("Yes.")]), ASK, **fields)


CASES = [
    Case(
        "whitespace_only_message",
        "anthropic",
        claude(say("user", BLANK)),
        "messages[0].content",
        "nothing but whitespace",
        claude(say("user", BLANK), ASK),
        safe=claude(say("user", [text("(empty)")])),
    ),
    Case(
        "whitespace_only_message",
        "anthropic",
        claude(ASK, say("assistant", " "), ASK),
        "messages[1].content",
        "nothing but whitespace",
        claude(ASK, YES, ASK),
        safe=claude(ASK, ASK),
        warns=True,
    ),
    Case(
        "prefill_trailing_whitespace",
        "anthropic",
        claude(ASK, say("assistant", "It is ")),
        "messages[1].content",
        "ends in whitespace",
        claude(ASK, say("assistant", "It is "), ASK),
        safe=claude(ASK, say("assistant", "It is")),
    ),
    Case(
        "prefill_trailing_whitespace",
        "anthropic",
        claude(ASK, say("assistant", [text("It "), text("is\n")])),
        "messages[1].content",
        "ends in whitespace",
        claude(say("user", "Hi ")),
        safe=claude(ASK, say("assistant", [text("It "), text("is")])),
    ),
    Case(
        "system_role_unsupported_model",
        "anthropic",
        haiku(ASK, BRIEF),
        "messages[1].role",
        '"claude-haiku-4-5" takes no message with the role "system"',
        claude(ASK, BRIEF, model="claude-opus-4-8"),
        safe=haiku(ASK, say("user", "Be brief.")),
    ),
    Case(
        "system_role_unsupported_model",
        "anthropic",
        haiku(BRIEF, KIND, ASK, system="Help."),
        "messages[0].role",
        "takes no message",
        haiku(system="Help."),
        safe=haiku(system=[text("Help."), text("Be brief."), text("Be kind.")]),
    ),
    Case(
        "system_role_unsupported_model",
        "anthropic",
        haiku(ASK, {**BRIEF, **EFFORT}),
        "messages[1].role",
        "takes no message",
        haiku(**EFFORT),
    ),
    Case(
        "system_message_placement",
        "anthropic",
        claude(BRIEF, ASK),
        "messages[0].role",
        "does not follow a user turn",
        claude(say("system", [], **EFFORT), ASK),
        safe=claude(system=[text("Be brief.")]),
    ),
    Case(
        "system_message_placement",
        "anthropic",
        claude(ASK, BRIEF, ASK),
        "messages[1].role",
        "is not followed by an assistant turn",
        claude(ASK, BRIEF, YES, ASK),
        safe=claude(ASK, say("user", "Be brief."), ASK),
    ),
    Case(
        "system_message_placement",
        "anthropic",
        claude(ASK, SUMMARY, BRIEF, ASK),
        "messages[2].role",
        "is not followed by an assistant turn",
        claude(ASK, SUMMARY, BRIEF),
        safe=claude(ASK, SUMMARY, say("user", "Be brief."), ASK),
        warns=True,
    ),
    Case(
        "text_after_tool_use",
        "generic",
        minimax(tool_use(), WAIT, tool_use(id="b"), text("More.")),
        "messages[1].content",
        "text follows a call",
        minimax(WAIT, tool_use()),
        safe=minimax(WAIT, text("More."), tool_use(), tool_use(id="b")),
        warns=True,
    ),
    Case(
        "fallback_block_replayed",
        "anthropic",
        taken_over(FALLBACK),
        "messages[1].content[0]",
        "a feature that the request does not use",
        taken_over(FALLBACK, fallbacks="default"),
        safe=taken_over(),
        warns=True,
    ),
    Case(
        "fallback_block_replayed",
        "anthropic",
        taken_over(tool_use(), FALLBACK, fallbacks="default"),
        "messages[1].content[0]",
        '"toolu_1" was made before another model took the turn over',
        taken_over(tool_use(), FALLBACK, resumption={"type": "enabled"}),
        safe=taken_over(FALLBACK, fallbacks="default"),
        warns=True,
    ),
]


@pytest.mark.parametrize("case", CASES, ids=repr)
def test_site(case):
    assert_case(case)


def test_two_edits_are_not_claimed_for_one_message():
    body = minimax(tool_use(), WAIT, tool_use(id="b"), WAIT).body
    assert len(turngate.repair(body, "messages", error="Bad request").edits) == 1


def test_a_broken_turn_goes_if_it_is_left_before_a_system_message_that_cannot_move():
    directive = {**BRIEF, **EFFORT}
    body = claude(ASK, say("assistant", [WAIT]), say("user", [tool_result()]), directive).body
    repaired = turngate.repair(body, "messages", profile="anthropic")
    assert repaired.report.ok
    assert repaired.body["messages"] == [ASK, directive]
