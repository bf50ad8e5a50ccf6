"""The rules on the thinking blocks and the thinking option of a Messages request."""

import json

import pytest

import turngate
from tests.rules.apis.cases import Case, assert_case
from turngate.apis.messages.examples import claude, claude_tool, tool_result, tool_use
from turngate.model.examples import ASK, say, text

THOUGHT = {"type": "thinking", "thinking": "Clouds.", "signature": "c2lnbmVk"}
UNSIGNED = {"type": "thinking", "thinking": "Clouds."}
MANUAL = {"type": "enabled", "budget_tokens": 2000}
BEHIND_A_GATEWAY = {"model": "claude-sonnet-4-5", "thinking": MANUAL}


def answered(*blocks, **fields):
    return claude(ASK, say("assistant", [*blocks, text("Yes.")]), ASK, **fields)


def calling(blocks, *later, **fields):
    return claude(ASK, say("assistant", [*blocks, tool_use()]), say("user", [tool_result()]), *later, **fields)


def budget(tokens, **fields):
    return claude(thinking={"type": "enabled", "budget_tokens": tokens}, **fields)


def asking(model, kind):
    return claude(model=model, thinking={"type": kind})


CASES = [
    Case(
        "thinking_block_missing_field",
        "anthropic",
        answered(UNSIGNED),
        "messages[1].content[0].signature",
        "has no signature",
        answered(THOUGHT),
        lossy=answered(),
    ),
    Case(
        "thinking_block_missing_field",
        "anthropic",
        answered({**THOUGHT, "thinking": None}),
        "messages[1].content[0].thinking",
        "has no thinking",
        answered({**THOUGHT, "thinking": ""}),
        lossy=answered(),
    ),
    Case(
        "thinking_block_missing_field",
        "anthropic",
        calling([UNSIGNED], thinking=MANUAL),
        "messages[1].content[0].signature",
        "has no signature",
        calling([THOUGHT], thinking=MANUAL),
        lossy=calling([]),
    ),
    Case(
        "thinking_block_missing_field",
        "anthropic",
        calling([UNSIGNED], say("assistant", "Yes."), ASK, thinking=MANUAL),
        "messages[1].content[0].signature",
        "has no signature",
        calling([]),
        lossy=calling([], say("assistant", "Yes."), ASK, thinking=MANUAL),
    ),
    Case(
        "thinking_block_foreign",
        "anthropic",
        answered({**THOUGHT, "signature": "gAAAAABpQ1"}),
        "messages[1].content[0].signature",
        "Claude did not sign",
        answered(THOUGHT),
        lossy=answered(),
        warns=True,
    ),
    Case(
        "thinking_block_foreign",
        "anthropic",
        answered({**THOUGHT, "signature": "123e4567-e89b-12d3-a456-426614174000"}),
        "messages[1].content[0].signature",
        "Claude did not sign",
        answered({**THOUGHT, "thinking": ""}, thinking=MANUAL),
        lossy=answered(),
        warns=True,
    ),
    Case(
        "thinking_block_foreign",
        "generic",
        answered({**THOUGHT, "thinking": ""}, **BEHIND_A_GATEWAY),
        "messages[1].content[0].thinking",
        "this thinking block is empty",
        answered(THOUGHT, **BEHIND_A_GATEWAY),
        lossy=answered(**BEHIND_A_GATEWAY),
        warns=True,
    ),
    Case(
        "thinking_block_last",
        "anthropic",
        claude(ASK, say("assistant", [text("Yes."), THOUGHT]), ASK),
        "messages[1].content",
        "ends with a thinking block",
        claude(ASK, say("assistant", [THOUGHT]), say("assistant", "Yes."), ASK),
        lossy=answered(),
        warns=True,
    ),
    Case(
        "thinking_block_last",
        "anthropic",
        claude(ASK, say("assistant", [THOUGHT]), ASK),
        "messages[1].content",
        "ends with a thinking block",
        answered(THOUGHT),
        lossy=claude(ASK, ASK),
        warns=True,
    ),
    Case(
        "thinking_budget_range",
        "anthropic",
        budget(1023),
        "thinking.budget_tokens",
        "too small: the minimum is 1024",
        budget(1024),
        lossy=budget(1024),
    ),
    Case(
        "thinking_budget_range",
        "anthropic",
        budget(4096),
        "thinking.budget_tokens",
        "not below max_tokens",
        budget(4095),
        lossy=budget(2048),
    ),
    Case(
        "thinking_budget_range",
        "anthropic",
        budget(2000, max_tokens=1024),
        "thinking.budget_tokens",
        "not below max_tokens",
        budget(2000, max_tokens=1024, tools=[claude_tool()]),
        lossy=claude(max_tokens=1024),
    ),
    Case(
        "thinking_type_unsupported_model",
        "anthropic",
        asking("claude-haiku-4-5", "adaptive"),
        "thinking.type",
        '"claude-haiku-4-5" refuses thinking of type "adaptive"',
        asking("claude-opus-4-6", "adaptive"),
        lossy=claude(model="claude-haiku-4-5"),
    ),
    Case(
        "thinking_type_unsupported_model",
        "anthropic",
        budget(2000, model="claude-opus-4-8"),
        "thinking.type",
        'refuses thinking of type "enabled"',
        budget(2000, model="claude-opus-4-6"),
        lossy=asking("claude-opus-4-8", "adaptive"),
    ),
]


@pytest.mark.parametrize("case", CASES, ids=repr)
def test_site(case):
    assert_case(case)


def test_a_limit_that_no_float_holds_does_not_break_the_fix():
    body = json.dumps(budget(1).body).replace("4096", "1e999").encode()
    assert "thinking" not in turngate.repair(body, "messages", profile="anthropic", lossy=True).body
