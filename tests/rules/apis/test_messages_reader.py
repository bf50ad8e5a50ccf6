"""The faults that the reader of Messages finds itself."""

import pytest

from tests.rules.apis.cases import Case, assert_case
from turngate.apis.messages.examples import claude, claude_round_trip, tool_result, tool_use
from turngate.model.examples import ASK, say

CASES = [
    Case(
        "misplaced_tool_field",
        "generic",
        claude(say("user", [tool_use()])),
        "messages[0].content[0]",
        'has a tool_use block. Put the block in a message with the role "assistant"',
        claude(*claude_round_trip()),
    ),
    Case(
        "misplaced_tool_field",
        "generic",
        claude(ASK, say("assistant", [tool_use(), tool_result()])),
        "messages[1].content[1]",
        'has a tool_result block. Put the block in a message with the role "user"',
        claude(*claude_round_trip()),
    ),
]


@pytest.mark.parametrize("case", CASES, ids=repr)
def test_site(case):
    assert_case(case)
